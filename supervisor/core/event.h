/* What the core hears and what it answers. A launch is one run of one worker, with a number. */
#ifndef CORE_EVENT_H
#define CORE_EVENT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"
#include "spec/spec.h"

struct node;
struct end;

/* A signal if `signal` is not 0, else an exit code. */
struct exit_status {
    int code, signal;
    uint64_t cpu_us; /* of the process and the children that it waited for; only passed on */
    bool is_unknown; /* its own parent reaped it, and the kernel kept no record */
};

/* Why Coppice declared a launch crashed. */
enum failure {
    FAILURE_SPAWN,
    FAILURE_READY_TIMEOUT,
    FAILURE_RUN_TIMEOUT,
    FAILURE_HEALTH,
    FAILURE_WATCHDOG,
    FAILURE_LINK_PIPE,
    FAILURE_PROTOCOL,
    FAILURE_HUNG,
};

enum command_verb {
    COMMAND_START,
    COMMAND_STOP,
    COMMAND_RESTART,
    COMMAND_ROLL,
    COMMAND_SCALE,
    COMMAND_RELOAD,
    COMMAND_REFRESH, /* each worker's reload_command or reload_signal */
    COMMAND_TAKE_UP, /* one name, for which the file in the event's `text` has changed */
};

/* It sets its goals at once, and from then on only waits for them. */
static inline bool command_only_waits(enum command_verb verb)
{
    return verb == COMMAND_START || verb == COMMAND_STOP || verb == COMMAND_RESTART ||
           verb == COMMAND_SCALE;
}

/* How far such a command has come. Its names are those to stop, then those to get ready. */
struct headway {
    uint64_t began_step; /* not 0 */
    size_t stopping;
};

struct command {
    enum command_verb verb;
    uint64_t id;              /* comes back in one EFFECT_OUTCOME; 0 asks for none */
    const char *const *names; /* exact; the root's is "" */
    size_t name_count;
    uint64_t size;          /* COMMAND_SCALE */
    struct spec *spec;      /* COMMAND_RELOAD; the tree takes its own reference */
    bool skips_canary;      /* COMMAND_ROLL */
    struct headway resumed; /* if set, an earlier supervisor gave it, and only the wait is left */
    uint64_t changed_at;    /* COMMAND_TAKE_UP */
};

/* An event about a launch that is gone, or past the stage it belongs to, is ignored. */
enum event_kind {
    EVENT_BOOT,     /* for a restored tree, ms: how long it went unsupervised */
    EVENT_TICK,     /* tree_deadline() has come */
    EVENT_SHUTDOWN, /* text, or null: why. Stop everything in order, then EFFECT_EXIT. */
    EVENT_ABORT,    /* the same, with SIGKILL for all at once */
    EVENT_COMMAND,
    EVENT_LATE, /* ms: Coppice lost that much time, which counts against no launch */

    EVENT_SPAWNED,   /* launch, pid, release: exec succeeded */
    EVENT_READY,     /* launch: by notify, log or probe; the core sees to the other kinds */
    EVENT_REMARK,    /* launch, text: why it is not ready yet, such as what its probe answered */
    EVENT_FAILED,    /* launch, failure, text. FAILURE_SPAWN is the launch's last event. */
    EVENT_OVERGROWN, /* launch, text: restart it in order, as no crash */
    EVENT_CUT_OFF, /* launch: the same, as the last supervisor died in the middle of its messages */
    EVENT_ANSWERED,    /* launch: it has answered a message, and so can start well */
    EVENT_INTERRUPTED, /* launch: it had answered, and its coming exit is in mid-message */
    EVENT_HELD_UP,     /* launch, text: the requests that keep it from being drained */
    EVENT_DRAINED,     /* launch: answers EFFECT_DRAIN */
    EVENT_SIGNALLED,   /* launch, status.signal: an operator sent it that */
    EVENT_EXITED,      /* launch, status: the main process ended; text, or null: what hindered it */
    EVENT_GONE,       /* launch: so has all that it left, of which `text` may name one. Its last. */
    EVENT_LINK,       /* launch, name: link it to that worker for as long as it lives */
    EVENT_UNLINK,     /* launch, name */
    EVENT_TRAP_EXITS, /* launch: from now on it survives its links, and is told of them */
    EVENT_PROBED,     /* launch, text: how its health probe failed, or null */
    EVENT_UNWATCHED,  /* launch, ms: for so long Coppice could not tell whether it was ready */
    EVENT_ALIVE,      /* launch: WATCHDOG=1; ms, unless 0: its new period, which may be UNLIMITED */
    EVENT_EXTEND,     /* launch, ms: it asks that no deadline come sooner than this */
    EVENT_STOPPING,   /* launch: it has begun to end by itself. EVENT_READY takes that back. */
    EVENT_ATTENDED,   /* launch: someone is attached, and may hold it in a debugger */
    EVENT_UNATTENDED, /* launch: no longer */
    EVENT_MOVED,      /* launch, pid: that is now its main process */

    EVENT_DEMAND, /* name: an idle worker or pool is needed */
    EVENT_IDLE,   /* name: an on-demand worker or pool is needed no longer */

    EVENT_LOG_BEHIND, /* name: its next periodic run or lone restart waits for its log */
    EVENT_LOG_CLEAR,  /* name */
};

struct event {
    enum event_kind kind;
    uint64_t launch;
    uint64_t ms;
    uint64_t wall_ms; /* of any event: the wall clock at its step; 0 if that has just run on */
    int pid;
    uint64_t release;
    const char *links; /* of spec/release.h; with EVENT_SPAWNED, and FAILURE_SPAWN if known */
    struct exit_status status;
    enum failure failure;
    bool is_shortage; /* FAILURE_SPAWN: Coppice lacked the means, so the worker is not to blame */
    const char *name, *text; /* copied where they are kept */
    struct command command;
};

enum effect_kind {
    /* Orders. Each has `node` and `launch`. */
    EFFECT_SPAWN,     /* run node->section; answer EVENT_SPAWNED or FAILURE_SPAWN */
    EFFECT_RUN,       /* the same, for an errand; see tree_launch() */
    EFFECT_SIGNAL,    /* an errand: `signal` to its patron; answer FAILURE_SPAWN if that fails */
    EFFECT_ADOPT,     /* at a restored tree's boot: take it up; with no pid, as EFFECT_SPAWN */
    EFFECT_DRAIN,     /* let it finish its messages or requests; answer EVENT_DRAINED */
    EFFECT_TERMINATE, /* `signal` to the main process, or a shell's group; 0 under stop_command */
    EFFECT_SWEEP,     /* after every EVENT_EXITED: `signal` to all it left; answer EVENT_GONE */
    EFFECT_KILL,      /* SIGKILL to all of it, now and later; `text` if its time ran out */
    EFFECT_ABANDON,   /* it survived SIGKILL: report it; the core has forgotten it */
    EFFECT_TELL_EXIT, /* `text` is "NAME REASON", for a launch that traps exits */

    /* News. */
    EFFECT_ADDED,   /* node; a parent comes before its members */
    EFFECT_UPDATED, /* node: a reload or a rollback gave it another section */
    EFFECT_REMOVED, /* node, with no launch left; it is freed at the next step */
    EFFECT_STATE,   /* node: node->state changed, from `old_state` */
    EFFECT_SPAWNED, /* node, launch: it has its pid, or another main process */
    EFFECT_PROVING, /* node, launch: it is ready, and on probation beside the current launch */
    EFFECT_SERVING, /* node, launch: it is ready, and is the node's current launch */
    EFFECT_OUTLOOK, /* node: node_is_stuck() may have changed */
    EFFECT_AWAITED, /* node, launch, text: a long wait for it goes on, or is given up */
    EFFECT_ENDED,   /* node, end: a launch's main process ended, or a group gave up */
    EFFECT_LEFT,    /* node, end: it exited as if all were well, and what it left has been ended */
    EFFECT_SKIPPED, /* node, text: a job's turn came before it had finished with the last */
    EFFECT_ERRAND,  /* node, text: how its stop_command or its reload went */
    EFFECT_OUTCOME, /* command, ok, text; on failure also the node and launch at fault, if any */
    EFFECT_EXIT,    /* exit_code, text: nothing runs any more */
};

enum state {
    STATE_WAITING,
    STATE_STARTING,
    STATE_RUNNING,
    STATE_STOPPING,
    STATE_BACKOFF,
    STATE_STOPPED,
    STATE_DONE,
    STATE_FAILED,
    STATE_IDLE,
};

/* What an effect points to lasts until the next step. */
struct effect {
    enum effect_kind kind;
    struct node *node;
    uint64_t launch;
    int signal;
    bool is_reminder; /* after EFFECT_ADOPT: the last supervisor did this already */
    enum state old_state;
    const struct end *end;
    uint64_t command;
    bool ok;
    int exit_code;
    const char *text;
};

typedef VEC(struct effect) effect_list;

#endif
