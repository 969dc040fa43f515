#include "stream.h"

#include "accelerators.h"
#include "delegate.h"
#include "execute.h"
#include "message.h"
#include "watchdog.h"

#define STARTUP_MS 30000
#define CHUNK_BYTES (3 << 16)

static const char *const ENDINGS[] = {
    [FINISHED] = "finished", [DECLINED] = "declined", [UNLOADABLE] = "unloadable",
    [FAILED] = "failed",     [DRIVER_DIED] = "crashed",
};

static int current_case, sequence;
static bool plan_open;

static void begin(const char *kind) { put("%s { case: %d sequence: %d", kind, current_case, sequence++); }

static void put_log(void) {
  size_t size;
  const char *log = take_log(&size);
  if (size) put_text("log", log, size);
}

static void on_phase(const char *name) {
  begin("phase");
  put(" name: %s", name);
  end_message();
  /* One write a case, as each wakes adbd, the adb server and the host. This is the one to keep: should the whole
   * device go down, the host has all the earlier results and knows which case was running. */
  if (sequence == 1) flush_messages();
}

static void open_plan(void) {
  if (plan_open) return;
  begin("plan");
  put(" cpu: \"");
  plan_open = true;
}

static void on_cpu_node(int node) {
  open_plan();
  put("%d ", node);
}

static void on_plan(int subgraph, int partitions) {
  open_plan();
  put("\" subgraph: %d partitions: %d", subgraph, partitions);
  end_message();
  plan_open = false;
}

static void on_output(const TfLiteTensor *tensor) {
  const uint8_t *bytes = tflite.TensorData(tensor);
  size_t size = bytes ? tflite.TensorByteSize(tensor) : 0;
  for (; size > CHUNK_BYTES; bytes += CHUNK_BYTES, size -= CHUNK_BYTES) {
    begin("chunk");
    put_base64("data", bytes, CHUNK_BYTES);
    end_message();
  }
  begin("output");
  put(" type: %s shape: \"", tflite.TypeGetName(tflite.TensorType(tensor)));
  for (int axis = 0; axis < tflite.TensorNumDims(tensor); axis++) put("%d ", tflite.TensorDim(tensor, axis));
  put("\"");
  put_base64("data", bytes, size);
  end_message();
}

static void on_invoked(int64_t nanoseconds) {
  begin("invoked");
  put(" ns: %lld", (long long)nanoseconds);
  end_message();
}

static enum ending run(const struct test_case *test, const struct backend *backend, const char *cache_folder) {
  static const struct listener LISTENER = {on_phase, on_cpu_node, on_plan, on_output, on_invoked};
  struct result result;
  sequence = 0;
  execute_case(test, backend, cache_folder, &LISTENER, &result);
  begin("end");
  put(" ending: %s compile_ns: %lld", ENDINGS[result.ending], (long long)result.compile_ns);
  if (result.ending != FINISHED) put_string("message", result.message);
  put_log();
  end_message();
  return result.ending;
}

static void put_ready(bool with_nnapi) {
  put("ready {");
  put_string("runtime", tflite.Version());
  put(" nnapi: %d", with_nnapi && load_nnapi());
  struct accelerator accelerator;
  for (uint32_t index = 0; get_accelerator(index, &accelerator); index++) {
    put(" accelerator { type: %d feature_level: %lld", accelerator.type, (long long)accelerator.feature_level);
    put_string("name", accelerator.name);
    put_string("version", accelerator.version);
    put(" }");
  }
  put_log();
  end_message();
}

/* Returns NULL, or why the job cannot be done. */
static const char *work(const struct job *job) {
  struct batch batch = {.backend.delegate = NNAPI_DELEGATE};
  if (job->batch) {
    struct reader file = map_file(job->batch);
    if (!read_batch(&file, &batch)) return "the batch file is missing or damaged";
  }
  const char *problem = load_tflite(job->tflite_library);
  if (problem || (problem = load_delegate(batch.backend.delegate, job->delegate_library))) return problem;
  if (job->batch && job->first == job->end) {
    TfLiteDelegate *delegate = create_delegate(&batch.backend, NULL, NULL);
    if (!delegate) return "the delegate cannot be created with these options";
    delete_delegate(delegate);
  }
  put_ready(uses(&batch.backend, NNAPI_DELEGATE));

  for (current_case = 0; current_case < job->end; current_case++) {
    struct test_case test;
    if (!read_case(&batch.cases, &test)) return "the batch file is damaged";
    if (current_case < job->first) continue;
    watchdog_start(current_case, batch.backend.timeout_ms);
    enum ending ending = run(&test, &batch.backend, job->cache_folder);
    if (ending == FINISHED && *test.cache_token) ending = run(&test, &batch.backend, job->cache_folder);
    /* This process's handle on the service is dead for good. */
    if (ending == DRIVER_DIED) break;
  }
  return NULL;
}

int stream_job(const struct job *job) {
  cancel_line();
  put("hello { version: %d", PROTOCOL_VERSION);
  end_message();
  share_messages();
  struct death death;
  if (watchdog_fork(STARTUP_MS, &death)) {
    const char *problem = work(job);
    if (problem) {
      put("fatal {");
      put_string("message", problem);
      put_log();
      end_message();
    }
    flush_messages();
    /* Drivers crash and hang in their exit handlers too. */
    _exit(problem != NULL);
  }
  cancel_line();
  put("stopped { case: %d timed_out: %d signal: %d exit_code: %d", death.step, death.timed_out, death.signal,
      death.exit_code);
  put_log();
  end_message();
  flush_messages();
  return 0;
}
