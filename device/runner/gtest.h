/* Runs the exported module that lies beside the program, with no host, as Tradefed's GTest expects. */
#pragma once

int run_module(int argc, char **argv);
