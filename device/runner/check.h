/* Runs one test of an exported module on one target, and looks its outcome up in what the lists allow. */
#pragma once

#include "target.h"

/* A test's status is the last of these that any target gave it. */
enum status { SKIPPED, PASSED, NOT_PASSED };

/* Says why, unless it passed. */
enum status check_test(const struct module *module, const struct test *test, struct target *target);
