/* What a person who runs Coppice in the foreground is told about the tree. */
#ifndef DAEMON_LOG_NARRATE_H
#define DAEMON_LOG_NARRATE_H

#include "core/event.h"

void narrate(const struct effect *effect, uint64_t now);

#endif
