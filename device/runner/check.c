#include "check.h"

#include "causes.h"
#include "console.h"

static enum status conclude(enum status status, const struct target *target, const char *what, const char *why) {
  remark(target->name, ": ", what, ": ", why, NULL);
  return status;
}

/* As PatternLines.uncovered on the host: nodes that unpack weights count only if no other node is on the CPU. */
static bool rules_cover(const struct rules *rules, uint32_t nodes, const struct finding *finding) {
  if (rules->nodes.size != nodes || !finding->on_cpu) return false;
  if (finding->report.ending == DECLINED) return rules->allow_refusal;
  bool any_other = false, unpacking_covered = true;
  for (uint32_t node = 0; node < nodes; node++) {
    uint8_t cover = rules->nodes.data[node];
    if (node_places()[node] == ON_ACCELERATOR) continue;
    if (!cover) return false;
    any_other |= cover == COVERED;
    unpacking_covered &= cover != UNPACKS_WEIGHTS;
  }
  return any_other || unpacking_covered;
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
  if (allowed) return SKIPPED;
  const struct rules *rules = &allowance.rules;
  bool covered = rules_cover(rules, payload.nodes, &finding);
  if (covered && module->declined >> finding.outcome & 1) {
    remark("expected: declined by rule", NULL);
    return SKIPPED;
  }
  if (covered) finding.on_cpu = 0;
  bool is_placed = finding.report.ending == FINISHED && finding.report.outputs != MISSING;
  if (rules->nodes.size && is_placed && finding.on_cpu > rules->most_on_cpu)
    remark("no rule covers some of its nodes on the CPU", NULL);
  else if (is_excused(module, &payload, &allowance, target, &finding))
    return SKIPPED;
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
  return target->active ? PASSED : conclude(SKIPPED, target, "it ran nothing", "No case was delegated to it.");
}
