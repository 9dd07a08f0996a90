/* What the keeper holds for whichever supervisor comes next: descriptors, and children. */
#ifndef KEEPER_HOLDINGS_H
#define KEEPER_HOLDINGS_H

#include "base/list.h"
#include "base/table.h"
#include "keeper/exits.h"
#include "keeper/relay.h"
#include "os/proc.h"

struct holdings {
    struct list descriptors; /* oldest first */
    struct table by_number;  /* the same, by what the supervisor calls them */
    struct table children;   /* by pid. Each stays unreaped until it is released. */
    struct table by_main;    /* those of them whose main process is another, by its pid */
    pid_list released;       /* and not dead yet */
    struct exits exits;
    size_t lifelines, own_descriptors, descriptor_limit;
};

void holdings_init(struct holdings *holdings, uint64_t descriptor_limit);
/* Their process groups get SIGKILL. */
void holdings_end_children(struct holdings *holdings);
void holdings_free(struct holdings *holdings);

void holdings_hold(struct holdings *holdings, int fd, const struct relay_message *order);
void holdings_drop(struct holdings *holdings, int number);
void holdings_add_child(struct holdings *holdings, const struct relay_message *order);
/* These two pass over a pid that is not held, which may be anyone's by now. */
void holdings_kill_group(const struct holdings *holdings, int pid);
/* Kills its group, and reaps it now or once it has ended. */
void holdings_release(struct holdings *holdings, int pid);
/* Makes one of its descendants its main process. False if either is gone. */
bool holdings_follow(struct holdings *holdings, int pid, const struct process *main, bool is_named);
/* Answers RELAY_ASK. */
void holdings_ask(struct holdings *holdings, int pid, struct relay *relay);
/* Null if that child is not held. */
const struct main_process *holdings_main(const struct holdings *holdings, int pid);
/* Call it for each orphan that was reaped. */
void holdings_note_reaped(struct holdings *holdings, int pid, int status,
                          const struct rusage *used);
/* Call it after SIGCHLD. */
void holdings_reap(struct holdings *holdings);

/* Queues the list of it all, for a supervisor that has inherited the descriptors. */
void holdings_list(const struct holdings *holdings, struct relay *relay);
/* That supervisor has taken over, so its numbers are the keeper's own. */
void holdings_renumber(struct holdings *holdings);

#endif
