/* The conductor: the agent that keeps time, for timers, the heartbeat and the end of a stop. */
#ifndef LIB_CONDUCTOR_H
#define LIB_CONDUCTOR_H

#include "runtime.h"

struct conductor *conductor_new(struct coppice *runtime);
int conductor_open(struct conductor *conductor);
void conductor_free(struct conductor *conductor);

int conductor_step(struct coppice *runtime, bool nudged);

#endif
