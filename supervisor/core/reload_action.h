/* What a new config means for one unit. A reload and its plan both go by this, and so agree. */
#ifndef CORE_RELOAD_ACTION_H
#define CORE_RELOAD_ACTION_H

#include "core/internal.h"
#include "core/reload.h"

/* What a process was started from. */
struct edition {
    const struct section *section;
    uint64_t release;
    const char *links; /* null: those with which the section was loaded */
};

static inline struct edition edition_of(const struct launch *launch)
{
    return (struct edition){launch->section, launch->release, launch->links};
}

/* Remembers its last answer, because a pool's routees all ask the same. */
struct comparer {
    struct edition old;
    bool differs;
};

/* The section that carries on where `old` leaves off, or null. */
const struct section *reload_successor(const struct spec *spec, const struct section *old);
/* After a roll that failed, a process may run an older section than its worker has. */
struct edition reload_running_edition(const struct unit *unit);
bool reload_needs_new_process(struct comparer *comparer, struct edition old,
                              const struct section *new);
/*
 * Whether a restarted section could run as before, with the rest of the new config in place. A
 * one-shot cannot: what it has half done is not undone by running the old one again.
 */
bool reload_can_undo(const struct section *old, const struct section *new);
/* What happens to the unit itself, leaving its members aside. */
enum reload_action reload_action_for(struct comparer *comparer, const struct unit *unit,
                                     const struct section *new);

#endif
