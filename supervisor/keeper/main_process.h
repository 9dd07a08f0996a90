/*
 * The process whose end is a child's end. At first that is the child itself. A daemon, or a master
 * that replaces itself, hands the part on to a descendant, which need not be the keeper's child.
 */
#ifndef KEEPER_MAIN_PROCESS_H
#define KEEPER_MAIN_PROCESS_H

#include <sys/resource.h>

#include "base/list.h"
#include "keeper/relay.h"
#include "os/proc.h"

struct main_process {
    int child, pid;
    uint64_t started; /* 0 for the child itself, which stays unreaped */
    int pidfd;        /* or -1; it keeps the status of one that its own parent reaps */
    bool is_named;    /* as opposed to being the oldest that was left */
    bool is_reaped;   /* by the keeper, which then has these two */
    int status;
    uint64_t cpu_us;
    struct list entry; /* see keeper/exits.h, which also closes the pidfd */
};

struct main_process main_process_first(int child);
/* False if that is a thread, or is gone. */
bool main_process_open(struct main_process *main, int child, const struct process *process,
                       bool is_named);
void main_process_note_reaped(struct main_process *main, int status, const struct rusage *used);
/* Fills in a RELAY_STATUS. False while there is none to be had yet. */
bool main_process_read_end(const struct main_process *main, struct relay_message *end);

#endif
