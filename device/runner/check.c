#include "check.h"

#include "console.h"
#include "text.h"

#define NODES_NAMED 8

static const char *const OUTCOME_NAMES[] = {
    [PASS] = "pass",   [PARTIAL] = "partial", [UNSUPPORTED] = "unsupported", [MISMATCH] = "mismatch",
    [ERROR] = "error", [CRASH] = "crash",     [TIMEOUT] = "timeout",         [INVALID] = "invalid",
};

struct finding {
  enum outcome outcome;
  uint32_t on_cpu;
  char message[1024], log[LOG_BYTES];
};

static void adopt(struct finding *finding, const char *node, const struct report *report) {
  finding->outcome = report->outcome;
  snprintf(finding->message, sizeof finding->message, "%s%s%s", node, *node ? " alone: " : "", report->message);
  snprintf(finding->log, sizeof finding->log, "%s", worker_log());
}

static void name_cpu_nodes(const struct payload *payload, struct finding *finding) {
  int named = 0;
  struct reader graphs = payload->whole.graphs;
  APPEND(finding->message, "%u of %u nodes on the CPU", finding->on_cpu, payload->nodes);
  for (struct subgraph graph; read_subgraph(&graphs, &graph);)
    for (uint32_t node = 0; node < graph.nodes && named < NODES_NAMED; node++) {
      const char *op = read_text(&graph.ops);
      if (node_places()[graph.first_node + node] == ON_ACCELERATOR) continue;
      APPEND(finding->message, "%s %s #%u", named++ ? "," : ":", op, node);
      if (graph.index) APPEND(finding->message, " of subgraph %u", graph.index);
    }
}

/* A node that cannot run alone says nothing about the model. */
static bool run_cuts(const struct module *module, struct reader cuts, struct target *target, struct finding *finding) {
  struct report report;
  for (struct cut cut; read_cut(&cuts, &cut);) {
    if (node_places()[cut.node] != ON_ACCELERATOR) continue;
    if (!run_trial(module, target, &cut.trial, 0, &report)) return false;
    if (report.outcome == MISMATCH && report.partitioned) {
      adopt(finding, cut.name, &report);
      break;
    }
  }
  return true;
}

/* False if the target is lost. */
static bool find_outcome(const struct module *module, const struct payload *payload, struct target *target,
                         struct finding *finding) {
  struct report report;
  if (!run_trial(module, target, &payload->whole, payload->nodes, &report)) return false;
  adopt(finding, "", &report);
  for (uint32_t node = 0; node < payload->nodes; node++) finding->on_cpu += node_places()[node] != ON_ACCELERATOR;
  bool delegated = finding->on_cpu < payload->nodes;
  target->active |= delegated;
  if (report.outcome != PASS && report.outcome != MISMATCH) return true;
  if (!delegated) {
    adopt(finding, "", &(struct report){UNSUPPORTED, .message = "nothing was delegated"});
    return true;
  }
  if (!run_cuts(module, payload->cuts, target, finding)) return false;
  if (finding->outcome == PASS && finding->on_cpu) {
    finding->outcome = PARTIAL;
    name_cpu_nodes(payload, finding);
  }
  return true;
}

static enum status conclude(enum status status, const struct target *target, const char *what, const char *why) {
  remark(target->name, ": ", what, ": ", why, NULL);
  return status;
}

enum status check_test(const struct module *module, const struct test *test, struct target *target) {
  static const char DAMAGED[] = "The test's data is not what was exported. Push or export the module again.";
  struct allowance allowance;
  struct payload payload;
  if (!read_allowance(test, target->allowance, &allowance)) return conclude(NOT_PASSED, target, "not run", DAMAGED);
  if (allowance.skip) return conclude(SKIPPED, target, "known failure", allowance.reason);
  if (*test->problem) return conclude(NOT_PASSED, target, OUTCOME_NAMES[INVALID], test->problem);
  if (!read_payload(test, &payload)) return conclude(NOT_PASSED, target, "not run", DAMAGED);

  struct finding finding = {.outcome = PASS};
  if (!find_outcome(module, &payload, target, &finding))
    return conclude(NOT_PASSED, target, "not run", "Its driver has not come back. Reboot the device.");
  if (finding.outcome == PASS) return PASSED;
  bool allowed = (int32_t)finding.on_cpu <= allowance.most_on_cpu[finding.outcome];
  conclude(NOT_PASSED, target, OUTCOME_NAMES[finding.outcome], finding.message);
  if (*allowance.reason) remark(allowed ? "expected: " : "not expected, though ", allowance.reason, NULL);
  if (!allowed && *finding.log) remark("log: ", finding.log, NULL);
  return allowed ? SKIPPED : NOT_PASSED;
}
