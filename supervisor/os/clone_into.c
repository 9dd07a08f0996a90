#include "os/clone_into.h"

#include <errno.h>
#include <linux/sched.h>
#include <stdint.h>
#include <sys/syscall.h>

int clone_into(int cgroup, const struct clone_order *order)
{
    long result = -ENOSYS;
#if defined(__x86_64__) && defined(CLONE_INTO_CGROUP)
    struct clone_args arguments = {.flags = (unsigned)order->flags | CLONE_INTO_CGROUP,
                                   .stack = (uintptr_t)order->stack,
                                   .stack_size = order->stack_size,
                                   .cgroup = (unsigned)cgroup};
    /* The child wakes on an empty stack, so it must not return to compiled code. */
    __asm__ volatile("syscall\n"
                     "test %%rax, %%rax\n"
                     "jnz 1f\n"
                     "xor %%ebp, %%ebp\n"
                     "mov %%rdx, %%rdi\n"
                     "call *%%rbx\n"
                     "mov %%eax, %%edi\n"
                     "mov %[exit], %%eax\n"
                     "syscall\n"
                     "1:"
                     : "=a"(result)
                     : "0"((long)SYS_clone3), "D"(&arguments), "S"(sizeof arguments),
                       "b"(order->run), "d"(order->argument), [exit] "i"(SYS_exit)
                     : "rcx", "r11", "cc", "memory");
#else
    (void)cgroup, (void)order;
#endif
    if (result < 0)
        errno = (int)-result;
    return result < 0 ? -1 : (int)result;
}
