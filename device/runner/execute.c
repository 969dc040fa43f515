#include "execute.h"

#include "accelerators.h"
#include "clock.h"
#include "delegate.h"
#include "graph.h"

#define MAX_COUNTED_SUBGRAPHS 256
#define MAX_LOG_LINE 8192

struct execution {
  const struct listener *listener;
  struct result *result;
  TfLiteModel *model;
  struct graph graph;
  TfLiteDelegate *delegate, *observer;
  bool delegated, saw_xnnpack, driver_died;
  TfLiteContext *subgraphs[MAX_COUNTED_SUBGRAPHS];
};

/* The delegate goes on after these, so they are never why a case ends. */
static bool is_warning(const char *line) {
  static const char *const WARNINGS[] = {
      "Following operations are not supported", "Can not open OpenCL library", "OpenCL is not supported",
      "Falling back to OpenGL",                 "refused by NNAPI delegate",
  };
  for (size_t index = 0; index < sizeof WARNINGS / sizeof *WARNINGS; index++)
    if (strstr(line, WARNINGS[index])) return true;
  return false;
}

/* The first error is the cause, and the later ones follow from it. All of them go to the log, whole. */
static void report_error(void *data, const char *format, va_list arguments) {
  struct execution *execution = data;
  char *message = execution->result->message, line[MAX_LOG_LINE];
  vsnprintf(line, sizeof line, format, arguments);
  bool died = strstr(line, "ANEURALNETWORKS_DEAD_OBJECT");
  if (died || (!*message && !is_warning(line))) snprintf(message, MESSAGE_BYTES, "%.*s", MESSAGE_BYTES - 1, line);
  execution->driver_died |= died;
  size_t length = strlen(line);
  line[length] = '\n';
  (void)!write(STDERR_FILENO, line, length + 1);
}

static void enter(struct execution *execution, const char *phase) {
  *execution->result->message = 0;
  execution->listener->phase(phase);
}

/* TFLite's own first error says more than `reason`, where there is one. */
static bool stop(struct execution *execution, enum ending ending, const char *reason) {
  struct result *result = execution->result;
  result->ending = ending;
  if (!*result->message) snprintf(result->message, sizeof result->message, "%s", reason);
  return false;
}

/* TFLite 2.13 cannot say which subgraph a context is, but applies a delegate to them in order. */
static int count_subgraph(struct execution *execution, TfLiteContext *context) {
  for (int index = 0; index < MAX_COUNTED_SUBGRAPHS; index++) {
    if (!execution->subgraphs[index]) execution->subgraphs[index] = context;
    if (execution->subgraphs[index] == context) return index;
  }
  return -1;
}

static int subgraph_index(struct execution *execution, TfLiteContext *context) {
  if (!tflite.OpaqueContextAcquireSubgraphContext) return count_subgraph(execution, context);
  for (int index = 0;; index++) {
    TfLiteContext *other;
    if (tflite.OpaqueContextAcquireSubgraphContext(context, index, &other) != kTfLiteOk) return -1;
    if (other == context) return index;
    tflite.OpaqueContextReleaseSubgraphContext(context, index);
  }
}

static bool is_partition(struct execution *execution, TfLiteContext *context, int index) {
  void *node, *registration;
  if (tflite.OpaqueContextGetNodeAndRegistration(context, index, &node, &registration) != kTfLiteOk ||
      tflite.OperatorGetBuiltInCode(registration) != kTfLiteBuiltinDelegate)
    return false;
  const char *name = tflite.OperatorGetCustomName ? tflite.OperatorGetCustomName(registration) : NULL;
  execution->saw_xnnpack |= name && !strcmp(name, "TfLiteXNNPackDelegate");
  return true;
}

/* The Prepare of a delegate that claims nothing. It sees the plan that the real delegate left. */
static int observe_plan(TfLiteContext *context, TfLiteDelegate *observer, void *data) {
  (void)observer;
  struct execution *execution = data;
  TfLiteIntArray *plan;
  int partitions = 0, subgraph = subgraph_index(execution, context);
  /* A subgraph with no plan counts as not delegated. */
  if (subgraph < 0 || tflite.OpaqueContextGetExecutionPlan(context, &plan) != kTfLiteOk) return kTfLiteOk;
  for (int step = 0; step < plan->size; step++) {
    if (is_partition(execution, context, plan->data[step]))
      partitions++;
    else
      execution->listener->cpu_node(plan->data[step]);
  }
  execution->delegated |= partitions > 0;
  execution->listener->plan(subgraph, partitions);
  return kTfLiteOk;
}

static bool load(struct execution *execution, const struct test_case *test) {
  struct graph *graph = &execution->graph;
  enter(execution, "load");
  execution->model = tflite.ModelCreateWithErrorReporter(test->model.data, test->model.size, report_error, execution);
  if (!execution->model) return stop(execution, UNLOADABLE, "not a TFLite model");

  TfLiteInterpreterOptions *options = tflite.InterpreterOptionsCreate();
  tflite.InterpreterOptionsSetErrorReporter(options, report_error, execution);
  tflite.InterpreterOptionsSetNumThreads(options, 1);
  graph->interpreter = tflite.InterpreterCreate(execution->model, options);
  tflite.InterpreterOptionsDelete(options);
  if (!graph->interpreter) return stop(execution, UNLOADABLE, "TFLite cannot build the model");

  graph->output_names = test->output_names;
  if (*test->signature) {
    graph->signature = tflite.InterpreterGetSignatureRunner(graph->interpreter, test->signature);
    if (!graph->signature) return stop(execution, UNLOADABLE, "the model has no such signature");
  }
  /* What fails here, before any delegate, is not the delegate's fault. */
  struct reader invocations = test->invocations;
  return graph_resize(graph, read_blob(&invocations)) == kTfLiteOk ||
         stop(execution, UNLOADABLE, "TFLite cannot prepare the model");
}

static bool is_refusal(int status) { return status == kTfLiteApplicationError || status == kTfLiteUnresolvedOps; }

/* TFLite prints its own warning about this only once a process, and not through the error reporter. */
static bool decline(struct execution *execution) {
  return stop(execution, DECLINED, "the delegate takes only static shapes, and the model has a dynamic tensor");
}

static int observe(struct execution *execution) {
  /* Without this flag the observer itself would be refused, or would freeze the graph. */
  TfLiteOpaqueDelegateBuilder builder = {
      .data = execution, .prepare = observe_plan, .flags = kTfLiteDelegateFlagsAllowDynamicTensors};
  execution->observer = tflite.OpaqueDelegateCreate(&builder);
  return tflite.InterpreterModifyGraphWithDelegate(execution->graph.interpreter, execution->observer);
}

static void release(struct execution *execution);
static void ignore_phase(const char *name) { (void)name; }
static void ignore_node(int node) { (void)node; }
static void ignore_plan(int subgraph, int partitions) { (void)subgraph, (void)partitions; }

/* Loads the model again with no delegate, since an external delegate may itself be built on XNNPACK. */
static bool tflite_applies_xnnpack(const struct test_case *test) {
  static const struct listener SILENT = {.phase = ignore_phase, .cpu_node = ignore_node, .plan = ignore_plan};
  struct result result;
  struct execution plain = {.listener = &SILENT, .result = &result};
  if (load(&plain, test)) observe(&plain);
  release(&plain);
  return plain.saw_xnnpack;
}

static bool compile(struct execution *execution, const struct test_case *test, const struct backend *backend,
                    const char *cache_folder) {
  TfLiteInterpreter *interpreter = execution->graph.interpreter;
  if (uses(backend, NO_DELEGATE)) return true;
  enter(execution, "compile");
  if (uses(backend, NNAPI_DELEGATE)) watch_accelerator(backend->accelerator);
  int64_t start = now_ns();
  execution->delegate = create_delegate(backend, cache_folder, *test->cache_token ? test->cache_token : NULL);
  if (!execution->delegate) return stop(execution, FAILED, "the delegate cannot be created with these options");
  int status = tflite.InterpreterModifyGraphWithDelegate(interpreter, execution->delegate);
  if (status != kTfLiteOk && !is_refusal(status)) return stop(execution, FAILED, "the delegate failed");
  if (status == kTfLiteOk) execution->result->compile_ns = now_ns() - start;

  int observed = observe(execution);
  /* Its partitions would pass for the accelerator's. */
  if (execution->saw_xnnpack && !uses(backend, "xnnpack") && tflite_applies_xnnpack(test))
    return stop(execution, UNLOADABLE, "this TFLite applies XNNPACK by itself: give --runtime one that does not");
  /* A refusal of one subgraph leaves those before it delegated. */
  if (status != kTfLiteOk && (!execution->delegated || observed != kTfLiteOk)) return decline(execution);
  return observed == kTfLiteOk || stop(execution, FAILED, "the delegated model cannot be prepared again");
}

static bool invoke(struct execution *execution, struct reader invocation) {
  const struct graph *graph = &execution->graph;
  if (!graph_fits(graph, invocation)) {
    enter(execution, "compile");
    int status = graph_resize(graph, invocation);
    if (is_refusal(status)) return decline(execution);
    if (status != kTfLiteOk) return stop(execution, execution->delegated ? FAILED : UNLOADABLE, "cannot resize");
    enter(execution, "invoke");
  }
  if (!graph_fill(graph, invocation))
    return stop(execution, UNLOADABLE, "the case's inputs differ from the model's in number or size");
  int64_t start = now_ns();
  int status = graph_invoke(graph);
  int64_t elapsed = now_ns() - start;
  if (status != kTfLiteOk) return stop(execution, execution->delegated ? FAILED : UNLOADABLE, "cannot invoke");
  graph_each_output(graph, execution->listener->output);
  execution->listener->invoked(elapsed);
  return true;
}

static void release(struct execution *execution) {
  if (execution->graph.signature) tflite.SignatureRunnerDelete(execution->graph.signature);
  if (execution->graph.interpreter) tflite.InterpreterDelete(execution->graph.interpreter);
  if (execution->observer) tflite.OpaqueDelegateDelete(execution->observer);
  if (execution->delegate) delete_delegate(execution->delegate);
  if (execution->model) tflite.ModelDelete(execution->model);
}

void execute_case(const struct test_case *test, const struct backend *backend, const char *cache_folder,
                  const struct listener *listener, struct result *result) {
  struct execution execution = {.listener = listener, .result = result};
  *result = (struct result){.ending = FINISHED};
  if (load(&execution, test) && compile(&execution, test, backend, cache_folder)) {
    enter(&execution, "invoke");
    struct reader invocations = test->invocations;
    while (invocations.size && invoke(&execution, read_blob(&invocations))) continue;
  }
  release(&execution);
  /* NNAPI answers for a dead driver that it supports nothing, or that the operation failed. */
  bool suspect = uses(backend, NNAPI_DELEGATE) && (result->ending == FAILED || !execution.delegated);
  if (execution.driver_died || (suspect && !accelerator_is_alive(backend->accelerator)))
    stop(&execution, DRIVER_DIED, "the driver's service died");
}
