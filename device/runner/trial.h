/* Executes one trial in this process, and notes where its nodes ran and whether its outputs are within bounds. */
#pragma once

#include "module.h"

enum place { UNPLACED, ON_ACCELERATOR, ON_CPU };

struct report {
  enum outcome outcome; /* From its ending and outputs alone: PASS and MISMATCH say nothing about delegation. */
  bool partitioned;     /* The delegate took part of the main graph. */
  bool driver_suspect;  /* The driver's service may be dead or stuck. */
  char message[640];
};

/* `places` has an `enum place` for each node of the trial's subgraphs, and is only ever raised. */
void execute_trial(const struct trial *trial, const struct backend *backend, uint8_t *places, struct report *report);
