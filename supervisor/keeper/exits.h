/*
 * Tells the supervisor when main processes end. A pidfd shows which one has. One that has no pidfd,
 * because the kernel refuses or descriptors are short, is looked at after each SIGCHLD instead.
 */
#ifndef KEEPER_EXITS_H
#define KEEPER_EXITS_H

#include "keeper/main_process.h"

/* A main process is in one of these lists until its end has been told. */
struct exits {
    struct list watched;   /* by `fd`; oldest first */
    struct list due;       /* to be looked at in each turn */
    struct list unwatched; /* to be looked at after a SIGCHLD */
    int fd;                /* readable when one that is watched has ended */
    size_t pidfds;
};

void exits_open(struct exits *exits);
void exits_close(struct exits *exits);

/* It must not move until it is forgotten, which also closes its pidfd. */
void exits_watch(struct exits *exits, struct main_process *main);
void exits_forget(struct exits *exits, struct main_process *main);
/* If its end has been told, it is told once more. */
void exits_repeat(struct exits *exits, struct main_process *main);
/* False if there is no pidfd to do without. */
bool exits_spare_descriptor(struct exits *exits);

/* Call one when `fd` is readable, and the other after SIGCHLD. */
void exits_read(struct exits *exits);
void exits_note_sigchld(struct exits *exits);
/* Queues RELAY_STATUS for each that has ended. */
void exits_tell(struct exits *exits, struct relay *relay);
/* For poll(): when to call that again, even if nothing happens. */
int exits_timeout(const struct exits *exits);

#endif
