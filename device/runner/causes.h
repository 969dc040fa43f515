/* Whether a model fails for known causes and for no other, by the cuts that harness/export/causes.py chose. */
#pragma once

#include "finding.h"

/* Says why, or why not. */
bool is_excused(const struct module *module, const struct payload *payload, const struct allowance *allowance,
                struct target *target, const struct finding *model);
