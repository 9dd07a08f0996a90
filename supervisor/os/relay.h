/* The stream between the keeper and the supervisor. Neither ever waits for the other. */
#ifndef OS_RELAY_H
#define OS_RELAY_H

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "os/proc.h"

/* `pid` is always that of a worker's main process. */
enum relay_kind {
    /* To the keeper. */
    RELAY_CLAIM,         /* pid, value: that process is its descendant; a sweep will follow */
    RELAY_SWEEP,         /* pid, value: that signal to all it left; answered by RELAY_GONE */
    RELAY_SWEEP_OUTSIDE, /* the same, but its process group has had the signal already */
    RELAY_KILL,          /* pid: turn its sweep, if that still goes on, to SIGKILL */
    RELAY_ANNOUNCE,      /* value: an `enum announcement` for the supervisor above us */
    /* From the keeper. */
    RELAY_GONE,   /* pid, name */
    RELAY_SIGNAL, /* value: the user sent it */
    RELAY_HANGUP, /* the terminal is lost */
};

enum announcement { ANNOUNCE_READY, ANNOUNCE_RELOADING, ANNOUNCE_STOPPING, ANNOUNCE_ALIVE };

struct relay_message {
    enum relay_kind kind;
    int pid, value;
    /* For a sweep. */
    uint32_t pipe;              /* the inode of its stderr */
    uint64_t clean_up_began;    /* a proc_moment(), or 0: what is born later gets only SIGKILL */
    bool stays_down;            /* no replacement waits for the answer */
    char name[PROC_NAME_BYTES]; /* of the first process that it had left; or empty */
};

struct relay {
    int fd;
    struct buf in, out; /* while `out` holds anything, flush when the descriptor is writable */
};

void relay_queue(struct relay *relay, struct relay_message message);
void relay_flush(struct relay *relay);
/* Reads what has come. False once the other side has gone. */
bool relay_fill(struct relay *relay);
bool relay_next(struct relay *relay, struct relay_message *message);
void relay_close(struct relay *relay);

#endif
