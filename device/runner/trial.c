#include "trial.h"

#include "compare.h"
#include "crc.h"

static struct {
  const struct trial *trial;
  uint8_t *places;
  struct report *report;
  bool main_graph_left; /* Some plan of the main graph had no partition. */
  uint32_t plan_end;    /* One more than the last node in `in_plan`. */
  struct reader invocations, bounds;
  int invocation, output;
  bool incomplete;
} current;

static bool in_plan[MAX_NODES];
static uint32_t last_checksums[MAX_NODES]; /* Of each output, in the invocation before. */

static void on_phase(const char *name) { snprintf(current.report->phase, sizeof current.report->phase, "%s", name); }

static void on_cpu_node(int node) {
  uint32_t index = node >= 0 && node < MAX_NODES ? node : MAX_NODES - 1;
  in_plan[index] = true;
  if (index >= current.plan_end) current.plan_end = index + 1;
}

/* A resize delegates again. A node counts as delegated only if it was each time. */
static void on_plan(int index, int partitions) {
  struct reader graphs = current.trial->graphs;
  for (struct subgraph graph; read_subgraph(&graphs, &graph);) {
    if (graph.index != (uint32_t)index) continue;
    bool believable = partitions && current.plan_end <= graph.nodes;
    for (uint32_t node = 0; node < graph.nodes; node++) {
      uint8_t *place = &current.places[graph.first_node + node];
      *place = believable && !in_plan[node] && *place != ON_CPU ? ON_ACCELERATOR : ON_CPU;
    }
  }
  memset(in_plan, 0, current.plan_end);
  current.plan_end = 0;
  if (index == 0) {
    current.main_graph_left |= !partitions;
    current.report->partitioned = !current.main_graph_left;
  }
}

static void on_output(const TfLiteTensor *tensor) {
  if (!current.bounds.size) {
    current.incomplete = true;
    return;
  }
  struct output output = {.type = tflite.TypeGetName(tflite.TensorType(tensor))};
  for (; output.rank < tflite.TensorNumDims(tensor) && output.rank < MAX_RANK; output.rank++)
    output.shape[output.rank] = tflite.TensorDim(tensor, output.rank);
  output.bytes.data = tflite.TensorData(tensor);
  output.bytes.size = output.bytes.data ? tflite.TensorByteSize(tensor) : 0;
  if (current.output < MAX_NODES) {
    uint32_t checksum = extend_crc(0, output.bytes.data, output.bytes.size);
    output.repeats = current.invocation && checksum == last_checksums[current.output];
    last_checksums[current.output] = checksum;
  }
  struct deviation deviation;
  struct report *report = current.report;
  bool right = within_bounds(&current.bounds, &output, current.trial->earlier, &deviation);
  report->size = worst_of(report->size, deviation.size);
  if (!right && (report->outputs == RIGHT || deviation.error > report->error)) {
    report->outputs = WRONG;
    report->error = deviation.error;
    snprintf(report->message, sizeof report->message, "output %d of invocation %d: %s", current.output,
             current.invocation, deviation.text);
  }
  current.output++;
}

static void on_invoked(int64_t nanoseconds) {
  (void)nanoseconds;
  current.incomplete |= current.bounds.size > 0;
  current.bounds = read_blob(&current.invocations);
  current.invocation++;
  current.output = 0;
}

void execute_trial(const struct trial *trial, const struct backend *backend, uint8_t *places, struct report *report) {
  static const struct listener LISTENER = {on_phase, on_cpu_node, on_plan, on_output, on_invoked};
  memset(&current, 0, sizeof current);
  current.trial = trial;
  current.places = places;
  current.report = report;
  current.invocations = trial->bounds;
  current.bounds = read_blob(&current.invocations);
  *report = (struct report){.outputs = RIGHT};

  struct result result;
  execute_case(&trial->test, backend, "", &LISTENER, &result);
  report->ending = result.ending;
  report->driver_suspect = result.ending == DRIVER_DIED;
  /* A probe has no bounds. */
  bool complete = !trial->bounds.size || (!current.incomplete && !current.bounds.size);
  if (result.ending == FINISHED && complete) return;
  report->outputs = MISSING;
  report->error = 0;
  snprintf(report->message, sizeof report->message, "%s",
           result.ending == FINISHED ? "the device did not return every output" : result.message);
}
