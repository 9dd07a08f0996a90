/*
 * What this Linux refuses. Emulators, sandboxes, seccomp filters and older kernels each lack
 * something. Until platform_probe() has run, nothing counts as refused.
 */
#ifndef OS_PLATFORM_H
#define OS_PLATFORM_H

#include <stdbool.h>

#include "base/buf.h"

struct refusals {
    bool subreaper;      /* orphans go to an init above us, and are sought by their marks */
    bool children_lists; /* children are sought among all processes */
    bool pidfd_signals;  /* a process is checked, and then signalled by its number */
};

extern struct refusals refused;

/* In the keeper, this also makes it adopt orphans. */
void platform_probe(int keeper_pid);
/* One line on which promises are weaker here; nothing if all hold. */
void platform_explain(struct buf *out);

/* Closes `lowest` and all above it. It allocates nothing. */
void close_from(int lowest);

#endif
