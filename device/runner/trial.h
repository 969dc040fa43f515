/* Executes one trial in this process, and notes where its nodes ran and whether its outputs are within bounds. */
#pragma once

#include "module.h"

enum place { UNPLACED, ON_ACCELERATOR, ON_CPU };

struct report {
  int ending;
  enum outputs outputs;
  double error;        /* The largest of any wrong output. */
  struct error_size size;
  bool partitioned;    /* The delegate took part of the main graph. */
  bool driver_suspect; /* The driver's service may be dead or stuck. */
  char phase[8];       /* The last that it began. */
  char message[640];
};

/* `places` has an `enum place` for each node of the trial's subgraphs, and is only ever raised. */
void execute_trial(const struct trial *trial, const struct backend *backend, uint8_t *places, struct report *report);
