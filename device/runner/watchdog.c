#include "watchdog.h"

#include "clock.h"

#define TICK_MS 20

struct progress {
  _Atomic int step;
  _Atomic uint32_t timeout_ms;
  _Atomic bool writing;
};

static struct progress *progress; /* Shared between the two processes. */
static int output = STDOUT_FILENO;
static int log_pipe[2];

void *shared_memory(size_t size) {
  void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) _exit(1);
  return memory;
}

void watchdog_start(int step, uint32_t timeout_ms) {
  progress->step = step;
  progress->timeout_ms = timeout_ms;
}

void write_output(const void *data, size_t size) {
  if (progress) progress->writing = true;
  for (const char *next = data; size;) {
    ssize_t written = write(output, next, size);
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) _exit(1);
    next += written;
    size -= written;
  }
  if (progress) progress->writing = false;
}

const char *take_log(size_t *size) {
  static char text[1 << 16], excess[1 << 20];
  fflush(NULL);
  ssize_t count = read(log_pipe[0], text, sizeof text);
  /* A pipe holds 16 pages, and what larger pages add would end up in the next case's log. */
  if (count == sizeof text) (void)!read(log_pipe[0], excess, sizeof excess);
  *size = count > 0 ? count : 0;
  return text;
}

static struct death watch(pid_t child) {
  int step = -1, status = 0;
  int64_t used = 0, then = now_ns();
  for (;;) {
    /* With no events asked for, poll reports only a closed far end: the host's, or the child's. */
    struct pollfd ends[] = {{.fd = output}, {.fd = log_pipe[0]}};
    poll(ends, 2, TICK_MS);
    if (ends[0].revents) _exit(1);
    if (waitpid(child, &status, WNOHANG) == child)
      return (struct death){.step = progress->step, .signal = WTERMSIG(status), .exit_code = WEXITSTATUS(status)};
    if (ends[1].revents) poll(NULL, 0, 1);

    /* The limit is read before the step, so that it is never applied to an earlier step's time. */
    int64_t now = now_ns(), limit = progress->timeout_ms * MILLISECOND;
    if (progress->step != step) {
      step = progress->step;
      used = 0;
    } else if (!progress->writing) {
      used += now - then;
    }
    then = now;
    if (used > limit) {
      /* No waitpid: a child that is stuck in a kernel driver may never die. A tick stops it if it is running. */
      kill(child, SIGKILL);
      poll(ends, 2, TICK_MS);
      return (struct death){.step = step, .timed_out = true};
    }
  }
}

bool watchdog_fork(uint32_t startup_ms, struct death *death) {
  progress = shared_memory(sizeof *progress);
  watchdog_start(-1, startup_ms);
  if (pipe(log_pipe)) _exit(1);
  /* A driver that prints without end loses the excess, rather than blocking or filling the disk. */
  fcntl(log_pipe[0], F_SETFL, O_NONBLOCK);
  fcntl(log_pipe[1], F_SETFL, O_NONBLOCK);

  pid_t child = fork();
  if (child < 0) _exit(1);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    output = dup(STDOUT_FILENO);
    dup2(log_pipe[1], STDOUT_FILENO);
    dup2(log_pipe[1], STDERR_FILENO);
    return true;
  }
  close(log_pipe[1]);
  *death = watch(child);
  return false;
}
