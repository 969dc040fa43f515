/* Compares an output with its bounds, as harness/judge/comparison.py does on the host. */
#pragma once

#include "batch.h"
#include "sizes.h"

#define MAX_RANK 64

struct output {
  const char *type;
  int rank;
  int32_t shape[MAX_RANK];
  struct reader bytes;
  bool repeats; /* It holds what it did in the invocation before. */
};

struct deviation {
  double error; /* Orders the deviations of a model's outputs. */
  struct error_size size;
  char text[400];
};

/* Reads one output's bounds. False, with the worst element, unless the output lies within them. Either way it sets
 * the size of the output's errors. `earlier` is the size of the errors in the nodes that made it. */
bool within_bounds(struct reader *all_bounds, const struct output *output, struct error_size earlier,
                   struct deviation *deviation);
