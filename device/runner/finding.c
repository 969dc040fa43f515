#include "finding.h"

#include "text.h"

#define NODES_NAMED 8

static void describe(struct finding *finding, const char *cut_name) {
  const struct report *report = &finding->report;
  *finding->message = 0;
  if (cut_name) APPEND(finding->message, "%s alone: ", cut_name);
  if (report->ending != FINISHED && *report->phase) APPEND(finding->message, "in %s: ", report->phase);
  APPEND(finding->message, "%s", report->message);
  snprintf(finding->log, sizeof finding->log, "%s", worker_log());
}

static void name_cpu_nodes(const struct payload *payload, struct finding *finding) {
  int named = 0;
  struct reader graphs = payload->whole.graphs;
  APPEND(finding->message, "%s%u of %u nodes on the CPU", *finding->message ? "; " : "", finding->on_cpu,
         payload->nodes);
  for (struct subgraph graph; read_subgraph(&graphs, &graph);)
    for (uint32_t node = 0; node < graph.nodes && named < NODES_NAMED; node++) {
      const char *op = read_text(&graph.ops);
      if (node_places()[graph.first_node + node] == ON_ACCELERATOR) continue;
      APPEND(finding->message, "%s %s #%u", named++ ? "," : ":", op, node);
      if (graph.index) APPEND(finding->message, " of subgraph %u", graph.index);
    }
}

static int outcome_of(const struct module *module, const struct report *report, enum delegation delegation) {
  return module->outcomes[report->ending][delegation][report->outputs];
}

void judge_cut(const struct module *module, const struct cut *cut, struct target *target, struct finding *finding) {
  struct report *report = &finding->report;
  if (!run_trial(module, target, &cut->trial, 0, report)) *report = (struct report){.ending = CRASHED};
  finding->outcome = outcome_of(module, report, report->partitioned ? EVERY_NODE : NO_NODE);
  finding->on_cpu = 0;
  describe(finding, cut->name);
}

/* A node that cannot run alone says nothing about the model. */
static bool find_wrong_node(const struct module *module, struct reader cuts, struct target *target,
                            struct finding *alone) {
  for (struct cut cut; read_cut(&cuts, &cut);) {
    if (cut.node == FOR_CAUSES || node_places()[cut.node] != ON_ACCELERATOR) continue;
    judge_cut(module, &cut, target, alone);
    if (alone->report.ending == FINISHED && alone->report.partitioned && alone->report.outputs == WRONG) return true;
  }
  return false;
}

bool judge_model(const struct module *module, const struct payload *payload, struct target *target,
                 struct finding *finding) {
  const struct report *report = &finding->report;
  if (!run_trial(module, target, &payload->whole, payload->nodes, &finding->report)) return false;
  describe(finding, NULL);
  struct finding alone;
  if (report->ending == FINISHED && report->outputs != MISSING &&
      find_wrong_node(module, payload->cuts, target, &alone))
    *finding = alone;

  uint32_t on_cpu = 0;
  for (uint32_t node = 0; node < payload->nodes; node++) on_cpu += node_places()[node] != ON_ACCELERATOR;
  enum delegation delegation = on_cpu == payload->nodes ? NO_NODE : on_cpu ? SOME_NODES : EVERY_NODE;
  finding->outcome = outcome_of(module, report, delegation);
  finding->on_cpu = on_cpu;
  if (report->ending == FINISHED && delegation != EVERY_NODE) name_cpu_nodes(payload, finding);
  target->active |= delegation != NO_NODE;
  return !target->lost;
}

bool is_faulty(const struct module *module, const struct finding *finding) {
  return module->faulty >> finding->outcome & 1;
}

bool line_allows(const struct line *line, const struct finding *finding) {
  const struct limits *limits = line->limits;
  return (int32_t)finding->on_cpu <= limits->most_on_cpu[finding->outcome] &&
         finding->report.error <= limits->most_error;
}
