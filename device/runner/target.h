/* The accelerators that an exported module tests, and how a trial reaches one that has just died. */
#pragma once

#include "worker.h"

struct target {
  char name[MAX_NAME];
  int allowance; /* Its position among each test's allowances. */
  bool suspect, lost;
  bool active; /* It took a node. */
};

struct targets {
  int count;
  struct target each[MAX_ACCELERATORS];
};

/* Returns NULL, or why no test can run on this device. */
const char *choose_targets(const struct module *module, struct targets *targets);

/* False if the target's driver is gone and has not come back. The first `nodes` of node_places() start unplaced. */
bool run_trial(const struct module *module, struct target *target, const struct trial *trial, uint32_t nodes,
               struct report *report);
