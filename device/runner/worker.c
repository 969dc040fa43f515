#include "worker.h"

#include "accelerators.h"
#include "console.h"
#include "delegate.h"
#include "text.h"
#include "watchdog.h"

#define STARTUP_MS 30000
#define TICK_MS 20
#define PROPERTY_BYTES 92

static struct {
  /* The worker is a fork, so pointers into the mapped data hold there too. */
  struct trial trial;
  char accelerator[MAX_NAME];
  struct report report;
  struct accelerator_names offered;
  uint8_t places[MAX_NODES];
} *shared;

static const struct module *module;
static const char *library;
static pid_t worker;
static int requests[2], replies[2], logs[2];
static char log_text[LOG_BYTES];
static size_t log_size;

void prepare_workers(const struct module *data, const char *tflite_library) {
  module = data;
  library = tflite_library;
  shared = shared_memory(sizeof *shared);
}

uint8_t *node_places(void) { return shared->places; }

const char *worker_log(void) { return log_text; }

static void check_properties(struct report *report) {
  int (*get)(const char *, char *) = dlsym(tflite.library, "__system_property_get");
  char value[PROPERTY_BYTES];
  if (!get) return;
  if (get("ro.product.device", value) && *module->device && strcmp(value, module->device))
    APPEND(report->message, "The module has the lists of %s, and this is %s. Export it for this device.\n",
           module->device, value);
  for (struct reader settings = module->settings; settings.size;) {
    const char *name = read_text(&settings);
    bool harmless = false;
    get(name, value);
    for (struct reader values = read_blob(&settings); values.size;) harmless |= !strcmp(read_text(&values), value);
    if (!harmless) APPEND(report->message, "%s=%s changes what NNAPI runs. Clear it with setprop.\n", name, value);
  }
}

static void look_around(struct report *report) {
  const char *problem = load_tflite(library);
  if (problem || (problem = load_delegate(NNAPI_DELEGATE, NULL))) {
    APPEND(report->message, "TFLite does not load: %s. Push the whole module, or export another --runtime.", problem);
    return;
  }
  if (!load_nnapi()) APPEND(report->message, "The device has no NNAPI: libneuralnetworks.so does not load.\n");
  check_properties(report);
  struct accelerator_names *offered = &shared->offered;
  struct accelerator found;
  for (offered->count = 0; offered->count < MAX_ACCELERATORS && get_accelerator(offered->count, &found);)
    snprintf(offered->names[offered->count++], MAX_NAME, "%s", found.name);
}

_Noreturn static void serve(void) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  close(requests[1]);
  dup2(logs[1], STDOUT_FILENO);
  dup2(logs[1], STDERR_FILENO);
  look_around(&shared->report);
  for (char byte = 0;;) {
    fflush(NULL);
    if (write(replies[1], &byte, 1) != 1) _exit(0);
    for (ssize_t count; (count = read(requests[0], &byte, 1)) != 1;)
      if (count == 0 || errno != EINTR) _exit(0);
    struct backend backend = module->probes.backend;
    backend.accelerator = shared->accelerator;
    execute_trial(&shared->trial, &backend, shared->places, &shared->report);
  }
}

static void forget_worker(void) {
  int descriptors[] = {requests[0], requests[1], replies[0], logs[0]};
  for (int index = 0; index < 4; index++) close(descriptors[index]);
  worker = 0;
}

void stop_worker(void) {
  if (!worker) return;
  /* No waitpid: a child that is stuck in a kernel driver may never die. */
  kill(worker, SIGKILL);
  forget_worker();
}

static void drain_log(void) {
  static char chunk[1 << 16];
  ssize_t count = read(logs[0], chunk, sizeof chunk);
  for (ssize_t at = 0; at < count && log_size < LOG_BYTES - 1; at++)
    if (chunk[at]) log_text[log_size++] = chunk[at];
  log_text[log_size] = 0;
}

/* Only the phase is the worker's own word. */
static void report_no_answer(int ending, bool driver_suspect, struct report *report) {
  *report = (struct report){.ending = ending, .outputs = MISSING, .driver_suspect = driver_suspect};
  memcpy(report->phase, shared->report.phase, sizeof report->phase - 1);
}

static void report_death(int status, struct report *report) {
  /* A signal means that the fault was in the worker's own process, and died with it. */
  report_no_answer(CRASHED, !WTERMSIG(status), report);
  if (WTERMSIG(status))
    APPEND(report->message, "the runner was killed by signal %d", WTERMSIG(status));
  else
    APPEND(report->message, "the runner exited with code %d", WEXITSTATUS(status));
}

/* Returns the signal that killed the worker, or 0. */
static int await_reply(uint32_t timeout_ms, struct report *report) {
  log_size = 0;
  for (uint32_t start = now_ms();; keep_alive(module->quiet_ms)) {
    struct pollfd ends[] = {{.fd = replies[0], .events = POLLIN}, {.fd = logs[0], .events = POLLIN}};
    poll(ends, 2, TICK_MS);
    char byte;
    int status;
    bool replied = ends[0].revents && read(replies[0], &byte, 1) == 1;
    bool died = !replied && waitpid(worker, &status, WNOHANG) == worker;
    drain_log();
    if (replied) {
      *report = shared->report;
      /* A driver can write anywhere in the worker. */
      report->message[sizeof report->message - 1] = report->phase[sizeof report->phase - 1] = 0;
      if ((unsigned)report->ending >= ENDINGS || (unsigned)report->outputs >= OUTPUT_STATES)
        report_no_answer(CRASHED, true, report);
      return 0;
    }
    if (died) {
      forget_worker();
      report_death(status, report);
      return WTERMSIG(status);
    }
    if (now_ms() - start > timeout_ms) {
      stop_worker();
      report_no_answer(TIMED_OUT, true, report);
      APPEND(report->message, "no answer within the time limit");
      return 0;
    }
    if (ends[0].revents) poll(NULL, 0, 1);
  }
}

const char *start_worker(struct accelerator_names *offered) {
  static struct accelerator_names names;
  static char problem[sizeof shared->report.message + 64];
  for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) > 0;)
    if (ended == worker) forget_worker();
  if (!worker) {
    struct report report = shared->report = (struct report){.ending = FINISHED};
    if (pipe(requests) || pipe(replies) || pipe(logs) || (worker = fork()) < 0) _exit(1);
    if (!worker) serve();
    /* The reading end of `requests` stays open, so that writing to a dead worker raises no SIGPIPE. */
    close(replies[1]);
    close(logs[1]);
    fcntl(logs[0], F_SETFL, O_NONBLOCK);
    await_reply(STARTUP_MS, &report);
    if (*report.message) {
      stop_worker();
      const char *subject = report.ending == FINISHED ? "" : "NNAPI does not start: ";
      snprintf(problem, sizeof problem, "%s%s", subject, report.message);
      return problem;
    }
    names = shared->offered;
  }
  *offered = names;
  return NULL;
}

bool run_in_worker(const struct trial *trial, const char *accelerator, struct report *report) {
  shared->trial = *trial;
  snprintf(shared->accelerator, MAX_NAME, "%s", accelerator);
  if (write(requests[1], "", 1) != 1) _exit(1);
  int signal = await_reply(module->probes.backend.timeout_ms, report);
  /* Its handle on the service is dead for good. */
  if (report->driver_suspect) stop_worker();
  return signal == SIGKILL || signal == SIGTERM;
}
