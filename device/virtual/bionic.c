/* Android's libc, libm, libdl, liblog and libandroid on top of glibc: enough for the runner, TFLite and its GPU delegate.
 *
 * Android binaries ask for NAME@LIBC. Those are defined here as non-default versions, so that a plain call to NAME in
 * this file still reaches glibc. */
#define _GNU_SOURCE
#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define AS_BIONIC(name) __asm__(".symver bionic_" #name ", " #name "@LIBC");
#define REDIRECT(name, target)                                                                   \
    __asm__(".text\n.globl bionic_" #name "\n.type bionic_" #name ", @function\nbionic_" #name ":\n" \
            "jmp *" #target "@GOTPCREL(%rip)");                                                  \
    AS_BIONIC(name)
#define SAME(name) REDIRECT(name, name)

/* These have the same arguments and structure layouts in both libraries on x86-64. */
SAME(__cxa_atexit) SAME(__cxa_finalize) SAME(__stack_chk_fail) SAME(abort) SAME(exit) SAME(getenv) SAME(getuid)
SAME(__memmove_chk) SAME(__open_2) SAME(__read_chk) SAME(__vsnprintf_chk)
SAME(calloc) SAME(free) SAME(malloc) SAME(memalign) SAME(posix_memalign) SAME(realloc)
SAME(getpagesize) SAME(madvise) SAME(mmap) SAME(mprotect) SAME(mremap) SAME(munmap) SAME(syscall)
SAME(memchr) SAME(memcmp) SAME(memcpy) SAME(memmove) SAME(memset) SAME(bsearch) SAME(qsort)
SAME(strcmp) SAME(strerror) SAME(strlen) SAME(strncmp) SAME(strncpy) SAME(freelocale)
SAME(strtod) SAME(strtol) SAME(strtoll_l) SAME(strtoull_l) SAME(snprintf) SAME(vasprintf) SAME(vsnprintf)
SAME(close) SAME(flock) SAME(fopen) SAME(fstat) SAME(fsync) SAME(open) SAME(read) SAME(rename) SAME(write)
SAME(clock_gettime) SAME(nanosleep) SAME(time) SAME(closelog) SAME(openlog) SAME(syslog)
SAME(dl_iterate_phdr) SAME(dlclose) SAME(dlerror) SAME(dlopen) SAME(dlsym)
SAME(atan2) SAME(atan2f) SAME(cos) SAME(cosf) SAME(sincos) SAME(sincosf) SAME(sinf) SAME(tanhf) SAME(erfcf)
SAME(exp) SAME(expf) SAME(expm1f) SAME(log) SAME(log1p) SAME(logf) SAME(pow) SAME(powf)
SAME(fmodf) SAME(frexp) SAME(hypot) SAME(hypotf) SAME(ldexp) SAME(nanf)
SAME(pthread_create) SAME(pthread_equal) SAME(pthread_join) SAME(pthread_once) SAME(pthread_self)
SAME(pthread_cond_broadcast) SAME(pthread_cond_destroy) SAME(pthread_cond_init) SAME(pthread_cond_signal)
SAME(pthread_cond_wait) SAME(pthread_getspecific) SAME(pthread_key_create) SAME(pthread_key_delete)
SAME(pthread_setspecific) SAME(pthread_mutex_destroy) SAME(pthread_mutex_init) SAME(pthread_mutex_lock)
SAME(pthread_mutex_unlock) SAME(pthread_rwlock_rdlock) SAME(pthread_rwlock_unlock) SAME(pthread_rwlock_wrlock)
SAME(dup) SAME(poll) SAME(prctl) SAME(pthread_getschedparam) SAME(sched_yield)
SAME(sscanf) SAME(vsscanf) SAME(strstr) SAME(strtof) SAME(strftime_l) SAME(uselocale) SAME(__ctype_get_mb_cur_max)
SAME(isdigit_l) SAME(islower_l) SAME(isupper_l) SAME(iswlower_l) SAME(isxdigit_l)
SAME(mbrlen) SAME(mbrtowc) SAME(mbsnrtowcs) SAME(mbsrtowcs) SAME(mbtowc) SAME(wcrtomb) SAME(wcslen) SAME(wcsnrtombs)
SAME(wmemcpy) SAME(wmemmove) SAME(wmemset)
/* For the TFLite of other releases, which `--runtime` names. */
SAME(__register_atfork) SAME(acos) SAME(aligned_alloc) SAME(asin) SAME(atan) SAME(atoi) SAME(btowc) SAME(ceil)
SAME(ceilf) SAME(erff) SAME(exp2) SAME(exp2f) SAME(floor) SAME(floorf) SAME(fmod) SAME(fseek) SAME(fseeko) SAME(ftello)
SAME(ftruncate) SAME(getauxval) SAME(getpid) SAME(isalpha) SAME(islower) SAME(isspace) SAME(isupper) SAME(iswalpha)
SAME(iswalpha_l) SAME(iswblank) SAME(iswblank_l) SAME(iswcntrl) SAME(iswcntrl_l) SAME(iswdigit) SAME(iswdigit_l)
SAME(iswlower) SAME(iswprint) SAME(iswprint_l) SAME(iswpunct) SAME(iswpunct_l) SAME(iswspace) SAME(iswspace_l)
SAME(iswupper) SAME(iswupper_l) SAME(iswxdigit) SAME(iswxdigit_l) SAME(isxdigit) SAME(ldexpf) SAME(llround)
SAME(localeconv) SAME(log1pf) SAME(log2) SAME(log2f) SAME(lrint) SAME(lrintf) SAME(lround) SAME(lroundf) SAME(lseek)
SAME(mkdir) SAME(nextafterf) SAME(pread) SAME(printf) SAME(pthread_cond_timedwait) SAME(pthread_detach)
SAME(pthread_mutex_trylock) SAME(pthread_mutexattr_destroy) SAME(pthread_mutexattr_init) SAME(pthread_mutexattr_settype)
SAME(putchar) SAME(puts) SAME(realpath) SAME(round) SAME(roundf) SAME(setlocale) SAME(sin) SAME(sqrt) SAME(sqrtf)
SAME(stat) SAME(strchr) SAME(strcoll) SAME(strcoll_l) SAME(strcpy) SAME(strftime) SAME(strpbrk) SAME(strrchr)
SAME(strtoll) SAME(strtoul) SAME(strtoull) SAME(strxfrm) SAME(strxfrm_l) SAME(swprintf) SAME(tan) SAME(tanh)
SAME(tolower) SAME(tolower_l) SAME(toupper) SAME(toupper_l) SAME(towlower) SAME(towlower_l) SAME(towupper)
SAME(towupper_l) SAME(unlink) SAME(wcscoll) SAME(wcscoll_l) SAME(wcstod) SAME(wcstof) SAME(wcstol) SAME(wcstoll)
SAME(wcstoul) SAME(wcstoull) SAME(wcsxfrm) SAME(wcsxfrm_l) SAME(wctob) SAME(wmemchr) SAME(wmemcmp)
REDIRECT(strtold, strtof128)
REDIRECT(wcstold, wcstof128)

REDIRECT(strtold_l, strtof128_l) /* Android's long double has 128 bits. */
REDIRECT(__errno, __errno_location)
REDIRECT(__strlen_chk, strlen)
REDIRECT(strerror_r, __xpg_strerror_r)

/* Android 8 added these two under a version of its own. */
double bionic_strtod_l(const char *text, char **end, locale_t locale) { return strtod(text, end); }
float bionic_strtof_l(const char *text, char **end, locale_t locale) { return strtof(text, end); }
__asm__(".symver bionic_strtod_l, strtod_l@LIBC_O\n.symver bionic_strtof_l, strtof_l@LIBC_O");

/* Android's stdin, stdout and stderr are the addresses of these three. */
char __sF[3][152];
void *bionic_stderr = __sF[2];
AS_BIONIC(stderr)

static FILE *stream(void *file) {
    return file == __sF[0] ? stdin : file == __sF[1] ? stdout : file == __sF[2] ? stderr : file;
}

int bionic_fclose(void *file) { return fclose(stream(file)); }
int bionic_fflush(void *file) { return fflush(stream(file)); }
int bionic_fileno(void *file) { return fileno(stream(file)); }
int bionic_fputc(int c, void *file) { return fputc(c, stream(file)); }
size_t bionic_fread(void *to, size_t size, size_t n, void *file) { return fread(to, size, n, stream(file)); }
size_t bionic_fwrite(void *from, size_t size, size_t n, void *file) { return fwrite(from, size, n, stream(file)); }
int bionic_vfprintf(void *file, const char *format, va_list values) { return vfprintf(stream(file), format, values); }

int bionic_fprintf(void *file, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int written = vfprintf(stream(file), format, values);
    va_end(values);
    return written;
}

long bionic_sysconf(int name) {
    switch (name) {
    case 0x27:
    case 0x28: return sysconf(_SC_PAGESIZE);
    case 0x60: return sysconf(_SC_NPROCESSORS_CONF);
    case 0x61: return sysconf(_SC_NPROCESSORS_ONLN);
    default: errno = EINVAL; return -1;
    }
}

/* The category masks differ, and Android has only the C locale. */
locale_t bionic_newlocale(int mask, const char *name, locale_t base) { return newlocale(LC_ALL_MASK, "C", base); }

/* Android's set of signals is 8 bytes: the start of glibc's. */
int bionic_sigfillset(unsigned long *set) {
    *set = ~0UL;
    return 0;
}

int bionic_pthread_sigmask(int how, const unsigned long *set, unsigned long *old) {
    sigset_t wide = {0}, wide_old = {0};
    if (set) memcpy(&wide, set, sizeof *set);
    int error = pthread_sigmask(how, set ? &wide : NULL, &wide_old);
    if (old) memcpy(old, &wide_old, sizeof *old);
    return error;
}

AS_BIONIC(sigfillset) AS_BIONIC(pthread_sigmask)
AS_BIONIC(fclose) AS_BIONIC(fflush) AS_BIONIC(fileno) AS_BIONIC(fputc) AS_BIONIC(fread) AS_BIONIC(fwrite)
AS_BIONIC(vfprintf) AS_BIONIC(fprintf) AS_BIONIC(sysconf) AS_BIONIC(newlocale)

/* glibc's loader has already run every constructor. */
void __libc_init(long *stack, void (*on_exit)(void), int (*main)(int, char **, char **), void *constructors) {
    exit(main((int)stack[0], (char **)(stack + 1), environ));
}

/* The property a.b is the environment variable ANDROID_PROPERTY_a_b, as a shell drops names with dots. */
int __system_property_get(const char *name, char *value) {
    enum { PROP_VALUE_MAX = 92 };
    char variable[256];
    snprintf(variable, sizeof variable, "ANDROID_PROPERTY_%s", name);
    for (char *dot = variable; (dot = strchr(dot, '.'));) *dot = '_';
    const char *found = getenv(variable);
    snprintf(value, PROP_VALUE_MAX, "%s", found ? found : "");
    return (int)strlen(value);
}

/* TFLite and the C++ library also write these messages to stderr. */
int __android_log_vprint(int priority, const char *tag, const char *format, va_list values) { return 0; }
void android_set_abort_message(const char *message) {}

int ASharedMemory_create(const char *name, size_t size) {
    if (size == 0) return -1;
    int fd = memfd_create("ashmem", MFD_CLOEXEC);
    if (fd >= 0 && ftruncate(fd, (off_t)size) != 0) {
        close(fd);
        return -1;
    }
    return fd;
}
