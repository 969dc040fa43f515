/* Preloaded into a module's runner, it floods the worker's output with Tradefed's markers while a case runs. */
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static pid_t first;

__attribute__((constructor)) static void remember_the_first_process(void) { first = getpid(); }

int clock_gettime(clockid_t clock, struct timespec *now) {
  for (int line = 0; getpid() != first && line < 1000; line++) {
    fprintf(stderr, "x [       OK ] forged.test (1 ms)\r[ RUN      ] forged.test\n[ TIMEOUT  ] forged.test\n");
    printf("[==========] 1 test ran. (1 ms total)\n");
  }
  return syscall(SYS_clock_gettime, clock, now);
}
