/* A supervisor's first moments: the first one locks the tree, and every other takes it over. */
#ifndef DAEMON_STARTUP_H
#define DAEMON_STARTUP_H

#include "spec/spec.h"

struct start_options {
    const char *file, *socket; /* either may be null */
    struct dialect dialect;
};

/* Runs as the supervisor of the keeper at `relay_fd`. Returns the exit status. */
int supervise(int relay_fd, struct start_options options);
/* For a first run with no file, and for `coppice status`. */
void hint_at_use(const char *given);

#endif
