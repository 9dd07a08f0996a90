/* The supervisor process: opens each module, runs the tree to its end, and closes them. */
#ifndef DAEMON_RUN_H
#define DAEMON_RUN_H

#include "os/keeper.h"
#include "spec/spec.h"

/* For a bad config or usage, and for anything else that keeps the tree from starting. */
enum { EXIT_NOT_STARTED = 2 };

struct run_setup {
    struct spec *spec; /* its reference is taken over */
    struct keeper *keeper;
    const char *socket, *runtime_directory; /* either may be null */
};

/* Returns Coppice's exit status. */
int run_tree(const struct run_setup *setup);

#endif
