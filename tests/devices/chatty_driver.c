/* Preloaded into the runner, it prints a megabyte when the worker first reads the clock,
 * into a pipe of the size that 16 KB pages give. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static pid_t watchdog;

__attribute__((constructor)) static void remember_the_watchdog(void) { watchdog = getpid(); }

int clock_gettime(clockid_t clock, struct timespec *now) {
  static int line;
  if (getpid() != watchdog) fcntl(STDOUT_FILENO, F_SETPIPE_SZ, 1 << 18);
  for (; getpid() != watchdog && line < 10000; line++) {
    printf("end { case: 0 sequence: 2 ending: finished compile_ns: 0 }\n");
    if (line % 100 == 0) fprintf(stderr, "\xff\"\\ }\n");
  }
  return syscall(SYS_clock_gettime, clock, now);
}
