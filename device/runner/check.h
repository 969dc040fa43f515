/* Runs one test of an exported module on one target, and sets its outcome against what the lists allow. */
#pragma once

#include "target.h"

/* A test's status is the last of these that any target gave it. */
enum status { SKIPPED, PASSED, NOT_PASSED };

/* Says why, unless it passed. */
enum status check_test(const struct module *module, const struct test *test, struct target *target);

/* Passes if some test of the module is delegated to the target, and else is skipped. If none has been yet, it tries
 * them all, unless they were `all_run`. */
enum status check_delegation(const struct module *module, struct target *target, bool all_run);
