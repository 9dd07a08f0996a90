/* Moving a process to a cgroup waits out an RCU grace period. Starting it there does not. */
#ifndef OS_CLONE_INTO_H
#define OS_CLONE_INTO_H

#include <stddef.h>

struct clone_order {
    int (*run)(void *argument);
    void *argument;
    char *stack; /* its lowest address; aligned to 16 bytes, as its size is */
    size_t stack_size;
    int flags; /* with CLONE_PARENT, which also settles the exit signal */
};

/*
 * As clone(), into that cgroup. It fails where a seccomp filter forbids clone3, as Docker's does,
 * and on any processor but x86-64: the C library has no wrapper that switches stacks.
 */
int clone_into(int cgroup, const struct clone_order *order);

#endif
