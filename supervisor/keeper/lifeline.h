/*
 * A pair of sockets that only we hold. When they close, for whatever reason, the kernel sends
 * SIGKILL to a process group. It works when no process of Coppice's is left to do that.
 */
#ifndef KEEPER_LIFELINE_H
#define KEEPER_LIFELINE_H

#include <stdbool.h>

struct lifeline {
    int ends[2];
};

#define NO_LIFELINE ((struct lifeline){{-1, -1}})

bool lifeline_tie(struct lifeline *lifeline, int group);
/* To another group, or to the one that a process may yet found. It spares the old. */
void lifeline_move(struct lifeline *lifeline, int group);
/* Spares the group. Returns false if it was not tied. */
bool lifeline_untie(struct lifeline *lifeline);
/* Kills the group. Returns false if it was not tied. */
bool lifeline_cut(struct lifeline *lifeline);

#endif
