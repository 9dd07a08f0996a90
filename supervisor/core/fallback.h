/*
 * What a section returns to if its roll fails: the config and the release that its old processes
 * run. A pool or a worker has one from the start of a roll. Success drops it. Failure puts it in
 * force: the section's nodes then have the old config, whatever the tree's spec says, and keep only
 * their place and their edges from that. It stays in force until the next roll tries again.
 *
 * What a reload restarts outright has one too. But to go back costs it another gap in service, so
 * it does so only if it is down anyway, or runs a new release, which goes back whole.
 */
#ifndef CORE_FALLBACK_H
#define CORE_FALLBACK_H

#include "core/internal.h"

struct roll;

struct fallback {
    const struct section *section; /* holds a reference */
    uint64_t release;              /* these two as in a launch */
    char *links;
    uint64_t since;    /* launches up to this number are older than the roll */
    struct roll *roll; /* the one that decides its fate; null once it is in force */
    bool is_in_force;
    bool is_of_reload;
    bool is_of_restart;
    bool has_moved; /* a new process has found that a link leads elsewhere */
};

/* That of its section, or null. */
static inline struct fallback *fallback_of(const struct unit *unit)
{
    return (unit->node.instance ? unit_parent(unit) : unit)->fallback;
}

static inline bool fallback_is_in_force(const struct unit *unit)
{
    return fallback_of(unit) && fallback_of(unit)->is_in_force;
}

/* That the new version gave up says nothing of the old. */
static inline bool fallback_would_start(const struct unit *worker)
{
    return unit_is_coming(worker) || (unit_fate(worker) == GOAL_FAILED && !worker->leaving);
}

/* Gives the pool or worker one, if it has none, and sets its section. */
struct fallback *fallback_set(struct tree *tree, struct unit *unit, const struct section *section);
void fallback_free(struct tree *tree, struct unit *unit);

/* The roll will replace this worker's process. */
void fallback_keep(struct tree *tree, struct roll *roll, struct unit *worker);
/* The reload that owns the roll has just marked this worker to go down, for a new version. */
void fallback_keep_for_restart(struct tree *tree, struct roll *roll, struct unit *worker);
/* After those, for a reload: sees to the fallbacks of the sections that its roll leaves out. */
void fallback_follow_reload(struct tree *tree, struct roll *roll);
/* Gives a new launch the old version, if that starts and a roll has yet to trust the new one. */
void fallback_hold_back(const struct tree *tree, struct launch *launch);
/* Whether the launch goes by the fallback's release. */
bool fallback_pins(const struct launch *launch);
/* The launch has been spawned, or has failed to be, with these links. */
void fallback_note_links(struct tree *tree, struct launch *launch, const char *links);

/* The roll has succeeded. */
void fallbacks_drop(struct tree *tree, const struct roll *roll);
/* After a restore, it decides on all whose roll or rollback was cut short. */
void fallbacks_inherit(struct tree *tree, struct roll *roll);
/*
 * It has failed. Appends the pools and workers that go back to `sections`. Those that its reload
 * restarted go to `awaited`, whether they go back or may yet have to.
 */
void fallbacks_enforce(struct tree *tree, const struct roll *roll, unit_list *sections,
                       unit_list *awaited);
/* Whether one of the latter has to now. */
bool fallbacks_are_due(const struct tree *tree, const struct roll *roll);
/* Whether the roll's reload restarted its section, and may yet undo that. */
bool fallback_is_for_restart(const struct roll *roll, const struct unit *unit);
/* Whether it is a new process of such a section. */
bool fallback_watches(const struct roll *roll, const struct launch *launch);
/* Whether the launch runs the version that a fallback in force has put aside. */
bool fallback_rejects(const struct launch *launch);

#endif
