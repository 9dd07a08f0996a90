/* The supervisor process: opens each module, runs the tree to its end, and closes them. */
#ifndef DAEMON_RUN_H
#define DAEMON_RUN_H

#include "daemon/journal.h"
#include "daemon/kept.h"
#include "os/spawn.h"

struct run_setup {
    const struct welcome *welcome;
    bool is_in_background;
    struct spawner spawner;
    struct settings settings;
    struct journal journal;
    struct legacy legacy; /* its tree is taken over */
};

/* Returns Coppice's exit status. */
int run_tree(struct run_setup *setup);

#endif
