/* The C library. The ziglang package has no bionic headers, so a freestanding build declares the little it calls. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if __STDC_HOSTED__

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#else

#define errno (*__errno())
#define CLOCK_MONOTONIC 1
#define EINTR 4
#define F_SETFL 4
#define MAP_ANONYMOUS 0x20
#define MAP_FAILED ((void *)-1)
#define MAP_PRIVATE 2
#define MAP_SHARED 1
#define O_NONBLOCK 04000
#define O_RDONLY 0
#define POLLIN 1
#define PR_SET_PDEATHSIG 1
#define PROT_READ 1
#define PROT_WRITE 2
#define RTLD_LAZY 1
#define RTLD_NOW (sizeof(void *) == 8 ? 2 : 0)
#define SEEK_END 2
#define SIGKILL 9
#define SIGTERM 15
#define STDERR_FILENO 2
#define STDOUT_FILENO 1
#define WEXITSTATUS(status) (((status) >> 8) & 0xff)
#define WNOHANG 1
#define WTERMSIG(status) ((status) & 0x7f)

typedef int pid_t;
typedef long off_t;
typedef long ssize_t;
struct pollfd { int fd; short events, revents; };
struct timespec { long tv_sec, tv_nsec; };

int *__errno(void);
_Noreturn void _exit(int code);
int atoi(const char *text);
void *bsearch(const void *key, const void *all, size_t count, size_t size, int (*order)(const void *, const void *));
void *calloc(size_t count, size_t size);
int clock_gettime(int clock, struct timespec *now);
int close(int fd);
char *dlerror(void);
void *dlopen(const char *path, int flags);
void *dlsym(void *library, const char *name);
int dup(int fd);
int dup2(int fd, int copy);
int fcntl(int fd, int command, ...);
int fflush(void *stream);
pid_t fork(void);
void free(void *memory);
char *getenv(const char *name);
int kill(pid_t pid, int signal);
off_t lseek(int fd, off_t offset, int whence);
int memcmp(const void *a, const void *b, size_t size);
void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
int open(const char *path, int flags, ...);
int pipe(int fds[2]);
int poll(struct pollfd *fds, unsigned count, int timeout_ms);
int prctl(int option, ...);
void qsort(void *all, size_t count, size_t size, int (*order)(const void *, const void *));
ssize_t read(int fd, void *to, size_t size);
char *realpath(const char *path, char *resolved);
int snprintf(char *to, size_t size, const char *format, ...) __attribute__((format(printf, 3, 4)));
char *strchr(const char *text, int character);
int strcmp(const char *a, const char *b);
size_t strlen(const char *text);
char *strrchr(const char *text, int character);
char *strstr(const char *text, const char *part);
int vsnprintf(char *to, size_t size, const char *format, va_list arguments);
pid_t waitpid(pid_t pid, int *status, int options);
ssize_t write(int fd, const void *from, size_t size);

#endif
