/* What the NDK's crtbegin does. A hosted build has the real one. */
#include "libc.h"

#if !__STDC_HOSTED__

int main(int argc, char **argv);
_Noreturn void __libc_init(void *stack, void (*on_exit)(void), int (*main)(int, char **), const void *lists);

__attribute__((used)) static void start_main(void *stack) {
  static intptr_t no_constructors[] = {-1, 0};
  static const void *lists[] = {no_constructors, no_constructors, no_constructors};
  __libc_init(stack, NULL, main, lists);
}

#if defined(__aarch64__)
__asm__(".text; .globl _start; _start: mov x0, sp; b start_main");
#elif defined(__arm__)
__asm__(".text; .globl _start; .type _start, %function; _start: mov r0, sp; b start_main");
#elif defined(__x86_64__)
__asm__(".text; .globl _start; _start: mov %rsp, %rdi; and $-16, %rsp; call start_main");
#endif

#endif
