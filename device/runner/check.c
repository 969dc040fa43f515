#include "check.h"

#include "causes.h"
#include "console.h"

static enum status conclude(enum status status, const struct target *target, const char *what, const char *why) {
  remark(target->name, ": ", what, ": ", why, NULL);
  return status;
}

enum status check_test(const struct module *module, const struct test *test, struct target *target) {
  static const char DAMAGED[] = "The test's data is not what was exported. Push or export the module again.";
  struct allowance allowance;
  struct payload payload;
  if (!read_allowance(test, target->allowance, &allowance)) return conclude(NOT_PASSED, target, "not run", DAMAGED);
  if (allowance.skip) return conclude(SKIPPED, target, "known failure", allowance.own.reason);
  if (*test->problem) return conclude(NOT_PASSED, target, "invalid", test->problem);
  if (!read_payload(test, &payload)) return conclude(NOT_PASSED, target, "not run", DAMAGED);

  struct finding finding;
  if (!judge_model(module, &payload, target, &finding))
    return conclude(NOT_PASSED, target, "not run", "Its driver has not come back. Reboot the device.");
  if (finding.outcome == PASS) return PASSED;
  remark(target->name, ": ", module->outcome_names[finding.outcome], ": ", finding.message, NULL);
  bool allowed = line_allows(&allowance.own, &finding);
  if (*allowance.own.reason) remark(allowed ? "expected: " : "not expected, though ", allowance.own.reason, NULL);
  if (allowed || is_excused(module, &payload, &allowance, target, &finding)) return SKIPPED;
  if (*finding.log) remark("log: ", finding.log, NULL);
  return NOT_PASSED;
}

enum status check_delegation(const struct module *module, struct target *target, bool all_run) {
  struct module rest = *module;
  for (struct test test; !all_run && !target->active && !target->lost && read_test(&rest, &test);) {
    struct allowance allowance;
    struct payload payload;
    struct finding finding;
    if (read_allowance(&test, target->allowance, &allowance) && !allowance.skip && read_payload(&test, &payload))
      judge_model(module, &payload, target, &finding);
    keep_alive(module->quiet_ms);
  }
  return target->active ? PASSED : conclude(NOT_PASSED, target, "it ran nothing", "No case was delegated to it.");
}
