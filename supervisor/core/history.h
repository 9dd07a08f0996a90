/* What happened to a node and why, as records and as sentences. */
#ifndef CORE_HISTORY_H
#define CORE_HISTORY_H

#include "core/tree.h"

enum {
    ENDS_KEPT = 5,
    /* A worker with this many setbacks in this time is flapping. */
    FLAP_COUNT = 3,
    FLAP_PERIOD_MS = 5 * 60 * 1000,
};

enum cause_kind {
    CAUSE_EXIT,     /* subject ended by itself */
    CAUSE_FAILURE,  /* Coppice declared subject crashed */
    CAUSE_LINK,     /* subject went down with a worker linked to it */
    CAUSE_STRATEGY, /* the group `subject` restarted its members */
    CAUSE_GAVE_UP,  /* subject passed its restart limit */
    CAUSE_REQUIRES, /* subject lost something that it requires */
    CAUSE_CRITICAL, /* the tree stopped because subject is critical */
    CAUSE_OPERATOR,
    CAUSE_SHUTDOWN,
    CAUSE_RELOAD,
    CAUSE_SCALE,
    CAUSE_MEMORY,
    CAUSE_CUT_OFF, /* the supervisor died while subject had messages open */
    CAUSE_WATCH,   /* a file that subject watches changed */
    CAUSE_IDLE,
};

extern const char *const cause_kind_names[CAUSE_IDLE + 1];

/* One step of an incident. Following `because` leads to what began it. */
struct cause {
    enum cause_kind kind;
    unsigned references;
    const char *subject; /* a node's name */
    const char *text;    /* a whole clause, such as "itchy was killed by SIGKILL" */
    uint64_t launch;     /* the subject's, where it ended by itself or failed; else 0 */
    uint64_t incident;   /* the same along the whole chain */
    uint64_t at;
    uint64_t serial;      /* for core/save.h */
    bool is_housekeeping; /* nothing has failed, and nobody asked for a stop: jobs may finish */
    struct cause *because;
};

struct end {
    uint64_t launch; /* 0 for a group */
    int pid;         /* 0 if it never ran */
    uint64_t started_at, ended_at;
    bool has_status; /* false for a group, a failed spawn and an abandoned process */
    struct exit_status status;
    bool abnormal;
    bool was_overdue; /* it outlasted its stop_timeout */
    bool is_setback;  /* it counts toward flapping */
    bool began_flapping;
    bool is_failed_start; /* it ended by itself before it had come up */
    char left[16];        /* after a successful exit of its own: a program that it left; or empty */
    struct cause *cause;
};

/* What a job remembers, in ms since 1970. Each is 0 until there is such a time. */
struct turns {
    uint64_t counted_to;   /* no turn of its schedule up to here is owed */
    uint64_t last_at;      /* its last turn */
    uint64_t succeeded_at; /* of any one-shot */
};

const struct turns *node_turns(const struct node *node);
/* Before the first boot: what an earlier run of Coppice remembered. */
void node_recall_turns(struct node *node, struct turns turns);

struct next_run {
    uint64_t at;      /* or NO_DEADLINE */
    uint64_t wall_ms; /* for a schedule; else 0 */
};

struct next_run node_next_run(const struct node *node);
/* A job that has had to skip a turn, and has still not finished. */
bool node_is_overdue(const struct node *node);

/* The node's `age`th last end, from 0; null past the oldest that is kept. */
const struct end *node_end(const struct node *node, size_t age);

/* How its last such errand went, or null. The kind is CAUSE_FAILURE, if it failed. */
const struct cause *node_outcome(const struct node *node, enum errand kind);

const char *state_name(enum state state);
const char *cause_kind_name(enum cause_kind kind);

/* "exit 1", "killed by SIGKILL", "could not start" or "gave up". */
void explain_end(const struct end *end, struct buf *out);
/* "left nginx in the background", with the cure; or nothing. */
void explain_left(const struct end *end, struct buf *out);
/* For a worker that has given up: "more than 3 restarts in 1m". */
void explain_limit(const struct node *node, struct buf *out);
/* The NOTE column: "requires mailer", "exit 1, retry in 4s", or nothing. */
void explain_state(const struct node *node, uint64_t now, struct buf *out);
/* A sentence on what happens to it next. */
void explain_next(const struct node *node, uint64_t now, struct buf *out);
/* What a waiting node waits for, or null. Following it leads to what is really wrong. */
const struct node *node_blocker(const struct node *node);
/* It waits for something that has ended for good. */
bool node_is_stuck(const struct node *node);
/* It counts as ready only because it runs, and has yet to last its min_uptime. */
bool node_is_on_trial(const struct node *node, uint64_t now);
/* A worker that is down because it passed its own max_restarts. */
bool node_has_given_up(const struct node *node);
/* It keeps crashing, passing max_memory or ending at once, and is to run again. */
bool node_is_flapping(const struct node *node, uint64_t now);

#endif
