/*
 * The stream between the keeper and a supervisor. A keeper outlives upgrades, so every later
 * supervisor must speak this: add to it only at the end, and raise RELAY_VERSION when you do.
 */
#ifndef KEEPER_RELAY_H
#define KEEPER_RELAY_H

#include <stdint.h>

#include "base/bytes.h"
#include "base/vec.h"

enum { RELAY_VERSION = 1 };

/* Makes `coppice` a supervisor. It holds the number of the relay's descriptor. */
#define RELAY_VARIABLE "COPPICE_RELAY_FD"

/* `pid` is always that of a child. For `main`, see keeper/main_process.h. */
enum relay_kind {
    /* From the keeper, first of all and in this order. */
    RELAY_HELLO,   /* value: RELAY_VERSION; number: the soft limit on descriptors, as given */
    RELAY_HELD,    /* as RELAY_HOLD gave it, but value: its number as it is inherited */
    RELAY_RUNS,    /* as RELAY_CHILD gave it, with main and main_started; value: it was named */
    RELAY_ARRIVAL, /* value: an `enum arrival`; text: how the last supervisor ended */

    /* From the keeper. */
    RELAY_SIGNAL,    /* value: what the user sent, or TERMINAL_LOST */
    RELAY_STATUS,    /* pid, main, value: as from waitpid(), or STATUS_UNKNOWN; number: CPU in us */
    RELAY_FOLLOWING, /* pid, value: an `enum following`; main and main_started */
    RELAY_GONE,      /* pid: it is swept and reaped; text: the first process that it had left */
    RELAY_GO_ON,     /* ends a wait; after RELAY_UPGRADE, text: why the sender stays */

    /* To the keeper. */
    RELAY_LOCK,    /* descriptor: a lock of os/lock.h, to hold and to answer for */
    RELAY_BEGIN,   /* descriptor: its program; number: the tree's identity; awaits RELAY_GO_ON */
    RELAY_HOLD,    /* descriptor, value: its number there; text: a name; number: a note */
    RELAY_DROP,    /* value: as in RELAY_HOLD */
    RELAY_CHILD,   /* pid, pipe, number: its launch, or 0. The child sends this itself. */
    RELAY_ASK,     /* pid: repeat any RELAY_STATUS of it, which an earlier supervisor had */
    RELAY_FOLLOW,  /* pid, pipe, main: a pid or an `enum nominee`; answered by RELAY_FOLLOWING */
    RELAY_RELEASE, /* pid: reap it, since it never got as far as its exec */
    RELAY_CLAIM,   /* pid, value: that process is its descendant; a sweep will follow */
    RELAY_SWEEP,   /* pid, pipe, value: that signal to all it left; see keeper/sweeper.h */
    RELAY_SWEEP_OUTSIDE, /* the same, but its process group has had the signal already */
    RELAY_KILL,          /* pid: SIGKILL to its group and in its sweep, if that still goes on */
    RELAY_HEARD,         /* value: that RELAY_SIGNAL need not be repeated to a successor */
    RELAY_ANNOUNCE,      /* text: for the supervisor above us, in sd_notify's words */
    RELAY_UPGRADE,   /* start the installed program; the sender waits for RELAY_GO_ON or its end */
    RELAY_TAKE_OVER, /* descriptor: the sender's program; RELAY_GO_ON once the old is gone */
    RELAY_DECLINE,   /* text: why the sender cannot take over */
    RELAY_FINISH,    /* the tree is over, and the sender's exit status is Coppice's */
    RELAY_OUTPUT,    /* descriptor: the keeper's stdout and stderr from now on */
    RELAY_VOICE,     /* value: whether its messages are JSON */
    RELAY_DEBUT,     /* value: an `enum debut_verdict`; text: for the user of `coppice -d` */
    RELAY_FORK,      /* as RELAY_CHILD with no pid; descriptor: for spawn_from_socket() */
};

enum debut_verdict { DEBUT_READY, DEBUT_TROUBLED, DEBUT_STOPPED };
enum arrival { ARRIVAL_FIRST, ARRIVAL_AFTER_CRASH, ARRIVAL_FOR_UPGRADE };
enum { TERMINAL_LOST = 0, STATUS_UNKNOWN = -1 };

/* In place of a pid. Nobody is always refused, which tells whether anything is left. */
enum nominee { NOMINEE_NOBODY = 0, NOMINEE_OLDEST_LEFT = -1 };
enum following { FOLLOWING_ACCEPTED, FOLLOWING_REFUSED, FOLLOWING_NOTHING_LEFT };

struct relay_message {
    enum relay_kind kind;
    int pid, value;
    uint32_t pipe;   /* the inode of a child's stderr */
    bool stays_down; /* no replacement waits for this sweep */
    uint64_t number;
    struct bytes text; /* of one that was received: it lasts until the next relay_fill() */
    int main;
    uint64_t main_started; /* see struct process */
};

struct relay {
    int fd;
    struct buf in, out;
    VEC(int) descriptors; /* received, and not yet taken */
    size_t descriptors_taken;
};

void relay_queue(struct relay *relay, struct relay_message message);
/* So that queueing one message with no text will not allocate. */
void relay_make_room(struct relay *relay);
/* Sends as much of `out` as there is room for. The keeper never waits. */
void relay_flush(struct relay *relay);
/* Sends all of `out`, and `descriptor` unless that is -1. It allocates nothing. */
void relay_send(struct relay *relay, int descriptor);

/* Reads what has come. False once the other side has gone. */
bool relay_fill(struct relay *relay);
bool relay_next(struct relay *relay, struct relay_message *message);
/* The one that came with the last message. It is -1 if the receiver had no room for it. */
int relay_take_descriptor(struct relay *relay);

void relay_close(struct relay *relay);

#endif
