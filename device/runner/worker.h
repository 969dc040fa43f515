/* The child process that holds TFLite and NNAPI for an exported module, and executes one trial at a time. */
#pragma once

#include "trial.h"

#define MAX_ACCELERATORS 32
#define MAX_NAME 256

struct accelerator_names {
  uint32_t count;
  char names[MAX_ACCELERATORS][MAX_NAME];
};

/* Call it once, first. `library` is TFLite's absolute path. */
void prepare_workers(const struct module *module, const char *library);

/* Starts a worker unless one is running. Returns NULL with what NNAPI offers it, or why this device cannot be used. */
const char *start_worker(struct accelerator_names *offered);
void stop_worker(void);

/* After start_worker. The worker is stopped if it crashes, hangs or loses its driver. True if it was someone else
 * who killed it. An empty `accelerator` leaves the choice to NNAPI. */
bool run_in_worker(const struct trial *trial, const char *accelerator, struct report *report);

/* The `enum place` of MAX_NODES nodes, which outlasts a worker. */
uint8_t *node_places(void);

/* The start of what the worker printed during its last trial. */
#define LOG_BYTES 4096
const char *worker_log(void);
