/* Sets an output against the bounds that harness/export/data.py wrote for it. */
#pragma once

#include "batch.h"

#define MAX_RANK 64

struct output {
  const char *type;
  int rank;
  int32_t shape[MAX_RANK];
  struct reader bytes;
};

struct deviation {
  double error; /* Orders the deviations of a model's outputs. */
  char text[400];
};

/* Reads one output's bounds. False, with the worst element, unless the output lies within them. */
bool within_bounds(struct reader *all_bounds, const struct output *output, struct deviation *deviation);
