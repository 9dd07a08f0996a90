/* A rolling restart: one worker at a time, and never the next before the last has proved itself. */
#ifndef CORE_ROLL_H
#define CORE_ROLL_H

#include "core/internal.h"

/* Names, because units come and go while a command waits. */
typedef VEC(char *) name_list;

enum roll_purpose {
    ROLL_FOR_OPERATOR,
    ROLL_FOR_RELOAD,  /* only outdated processes are replaced */
    ROLL_FOR_FAILURE, /* only those of a version that has been rolled back */
    ROLL_FOR_CHANGE,  /* to a watched file, of which no older version is left to return to */
};

struct roll {
    name_list workers;
    size_t done;
    enum roll_purpose purpose;
    bool skips_canary;
    char *file;                    /* ROLL_FOR_CHANGE */
    const struct section *proven;  /* the last to have had a process pass; holds a reference */
    const struct table *restarted; /* ROLL_FOR_RELOAD: names that start new before it begins */
    bool has_begun;                /* on the worker whose turn it is */
    uint64_t launches_before;      /* those up to this number are older than the whole roll */
    uint64_t old_launches;         /* its launches up to this number are the old ones */
    uint64_t passed;               /* the last launch to have proved itself */
    uint64_t lingerer;             /* the last launch whose end it has waited for */
    uint64_t tell_at;              /* when it announces that wait; 0 once it has */
    struct timer probation;
};

enum roll_status { ROLL_WAITING, ROLL_ACTED, ROLL_DONE, ROLL_STUCK, ROLL_OVERTAKEN };

/* Rolls the running workers within `named`, or if that is null, every outdated one. */
void roll_plan(struct tree *tree, struct roll *roll, enum roll_purpose purpose,
               const unit_list *named);
/* Leaves it empty. */
void roll_free(struct tree *tree, struct roll *roll);
enum roll_status roll_advance(struct tree *tree, struct roll *roll);
/* The worker whose turn it is, or null. */
struct unit *roll_current(const struct tree *tree, const struct roll *roll);
/* Whether the launch is one that this roll has yet to see stay up. */
bool roll_is_trying(const struct tree *tree, const struct roll *roll, const struct launch *launch);
/* Whether it is a new process of a worker that has had its turn. */
bool roll_has_put_in(const struct roll *roll, const struct launch *launch);
/*
 * Whether the worker must start in the old version, since no new process of its section has proved
 * itself. If so it has a turn to come, which a routee that the roll did not know of gets here.
 */
bool roll_hold_back(const struct tree *tree, struct roll *roll, const struct unit *worker);
/* The roll has failed, so a newcomer that is still on probation goes. */
void roll_abandon(struct tree *tree, const struct roll *roll);

#endif
