/* Other processes, as /proc shows them. Any of them may vanish at any moment. */
#ifndef OS_PROC_H
#define OS_PROC_H

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

struct process {
    int pid, parent, group, session;
    char state; /* as in ps: R, S, D, T, Z */
    char name[16];
    unsigned threads;
    uint64_t started;         /* in clock ticks since boot; with the pid, it names one process */
    uint64_t cpu_ms;          /* user and system */
    uint64_t children_cpu_ms; /* of the children that it has waited for */
    uint64_t resident_bytes;
};

typedef VEC(struct process) process_list;
typedef VEC(int) pid_list;

/* False if /proc is missing or shows another PID namespace. Then nothing is found below. */
bool proc_is_usable(void);

bool proc_read(int pid, struct process *process);
/* It has ended, in all its threads, and only waits to be reaped. */
bool proc_is_dead(const struct process *process);
/* Resident memory with each shared page split among its users; 0 if that cannot be read. */
uint64_t proc_proportional_bytes(int pid);

/* These three append. */
void proc_list_all(pid_list *pids);
void proc_list_children(const struct process *parent, pid_list *pids);
/* `pid` and all below it, parents first. */
void proc_list_family(int pid, process_list *family);

/* Signals that very process, never a later one with its pid. Returns 0 or a negative errno. */
int proc_signal(const struct process *process, int signal);

#endif
