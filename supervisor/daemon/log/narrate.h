/* What a person who runs Coppice in the foreground is told about the tree. */
#ifndef DAEMON_LOG_NARRATE_H
#define DAEMON_LOG_NARRATE_H

#include "core/tree.h"

struct narrator {
    const struct tree *tree;
    bool has_announced_stop;
};

void narrate(struct narrator *narrator, const struct effect *effect, uint64_t now);

#endif
