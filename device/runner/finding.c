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

/* For each node: the size of its errors alone, and the worst of that and of a wrong window that ends in it. */
static struct error_size alone[MAX_NODES], in_windows[MAX_NODES];

static struct error_size errors_in(const uint32_t *nodes, uint32_t count, const struct error_size *sizes) {
  struct error_size worst = {0};
  double bias_squares = 0;
  for (uint32_t at = 0; at < count; at++) {
    worst = worst_of(worst, sizes[nodes[at]]);
    bias_squares += sizes[nodes[at]].bias * sizes[nodes[at]].bias;
  }
  worst.bias = count ? __builtin_sqrt(bias_squares / count) : 0;
  return worst;
}

void judge_cut(const struct module *module, const struct cut *cut, struct target *target, struct finding *finding) {
  struct report *report = &finding->report;
  struct trial trial = cut->trial;
  if (cut->count > 1)
    trial.earlier = errors_in(cut->nodes, cut->count, cut->count > 2 && !cut->for_causes ? in_windows : alone);
  if (!run_trial(module, target, &trial, 0, report)) *report = (struct report){.ending = CRASHED};
  finding->outcome = outcome_of(module, report, report->partitioned ? EVERY_NODE : NO_NODE);
  finding->on_cpu = 0;
  describe(finding, cut->name);
}

static bool was_delegated(const struct cut *cut) {
  for (uint32_t at = 0; at < cut->count; at++)
    if (node_places()[cut->nodes[at]] != ON_ACCELERATOR) return false;
  return true;
}

static bool gave_outputs(const struct report *report) { return report->ending == FINISHED && report->outputs != MISSING; }

/* Keeps the first wrong part, with the largest error of all. */
static void note_wrong_part(const struct finding *part, struct finding *first) {
  if (first->report.outputs != WRONG) *first = *part;
  first->report.error = larger(first->report.error, part->report.error);
}

/* Runs each delegated node alone, then each window. A cut that cannot run says nothing about the model.
 * Returns the size of the errors in all nodes. */
static struct error_size judge_cuts(const struct module *module, const struct payload *payload, struct target *target,
                                    struct finding *first_wrong) {
  static uint32_t nodes[MAX_NODES];
  uint32_t count = 0;
  struct reader cuts = payload->cuts;
  for (struct cut cut; read_cut(&cuts, &cut) && !cut.for_causes;) {
    uint32_t last = cut.nodes[cut.count - 1];
    if (cut.count == 1 && count < MAX_NODES) nodes[count++] = last;
    if (!was_delegated(&cut)) {
      if (cut.count == 1) alone[last] = in_windows[last] = (struct error_size){0};
      continue;
    }
    struct finding part;
    judge_cut(module, &cut, target, &part);
    if (!gave_outputs(&part.report) || !part.report.partitioned) continue;
    if (cut.count == 1) alone[last] = in_windows[last] = part.report.size;
    if (part.report.outputs != WRONG) continue;
    in_windows[last] = worst_of(in_windows[last], part.report.size);
    note_wrong_part(&part, first_wrong);
  }
  struct error_size size = errors_in(nodes, count, in_windows);
  return payload->has_control_flow ? worst_of(size, UNMEASURED) : size;
}

bool judge_model(const struct module *module, const struct payload *payload, struct target *target,
                 struct finding *finding) {
  const struct report *report = &finding->report;
  struct trial whole = payload->whole;
  struct finding first_wrong = {.report.outputs = RIGHT};
  for (uint32_t node = 0; node < payload->nodes; node++) alone[node] = in_windows[node] = UNMEASURED;
  if (!run_trial(module, target, &whole, payload->nodes, &finding->report)) return false;
  describe(finding, NULL);
  if (gave_outputs(report) && payload->nodes > 1) {
    whole.earlier = judge_cuts(module, payload, target, &first_wrong);
    /* So far the whole had the limits for a device with the smallest errors. Its outputs are gone, so it runs again. */
    struct report again;
    if (report->outputs == WRONG && run_trial(module, target, &whole, 0, &again) && gave_outputs(&again)) {
      finding->report = again;
      describe(finding, NULL);
    }
  }
  if (report->outputs == WRONG) note_wrong_part(finding, &first_wrong);
  if (first_wrong.report.outputs == WRONG) *finding = first_wrong;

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
