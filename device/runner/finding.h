/* Runs a model or a cut of it, and looks up the outcome that the host gives to what happened. */
#pragma once

#include "target.h"

struct finding {
  int outcome;
  uint32_t on_cpu;
  struct report report;
  char message[1024], log[LOG_BYTES];
};

/* The whole model, each delegated node alone, and each window. False if the target is lost. */
bool judge_model(const struct module *module, const struct payload *payload, struct target *target,
                 struct finding *finding);

/* On a lost target it is a crash. */
void judge_cut(const struct module *module, const struct cut *cut, struct target *target, struct finding *finding);

bool is_faulty(const struct module *module, const struct finding *finding);
bool line_allows(const struct line *line, const struct finding *finding);
