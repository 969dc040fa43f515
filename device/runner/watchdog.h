/* Runs the work in a child process, so that no crash or blocked driver can stop the report of it. */
#pragma once

#include "libc.h"

struct death {
  int step; /* The last one given to watchdog_start, or -1. */
  bool timed_out;
  int signal, exit_code;
};

/* Zeroed, and the same in each process that is forked later. */
void *shared_memory(size_t size);

/* Call it once. It returns true in the child, whose stdout and stderr then go to the log. In the parent it returns
 * false once the child has ended or been killed for its time. Both exit as soon as nobody reads the output. */
bool watchdog_fork(uint32_t startup_ms, struct death *death);

/* In the child: gives a new step this long. */
void watchdog_start(int step, uint32_t timeout_ms);

/* Writes to the real stdout. Waiting for a slow reader does not count against the step's time. */
void write_output(const void *data, size_t size);

/* What the child has printed since the last call, up to 64 KiB. */
const char *take_log(size_t *size);
