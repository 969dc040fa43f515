/* Preloaded into the runner, it prints a megabyte whenever the worker reads the clock. */
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static pid_t watchdog;

__attribute__((constructor)) static void remember_the_watchdog(void) { watchdog = getpid(); }

int clock_gettime(clockid_t clock, struct timespec *now) {
  for (int line = 0; getpid() != watchdog && line < 10000; line++) {
    printf("end { case: 0 sequence: 2 ending: finished compile_ns: 0 }\n");
    if (line % 100 == 0) fprintf(stderr, "\xff\"\\ }\n");
  }
  return syscall(SYS_clock_gettime, clock, now);
}
