/* A supervisor's first moments: the first one locks the tree, and every other takes it over. */
#ifndef DAEMON_STARTUP_H
#define DAEMON_STARTUP_H

#include "spec/spec.h"

#define BACKGROUND_LOG "coppice.log" /* in the state directory */

struct start_options {
    const char *file, *socket; /* either may be null */
    char *log, *pid_file;      /* absolute, or null */
    struct dialect dialect;
    bool is_in_background;
    /* Either may be null. The transcript takes the place of `file`, and is emptied. */
    struct buf *transcript;
    void (*on_locked)(const struct spec *spec);
};

/*
 * Runs as the keeper, or as a supervisor if a keeper has started this program again with the same
 * `argv`. Returns the exit status.
 */
int run_coppice(char **argv, struct start_options options);
/* For `coppice status` and the like. */
void hint_at_use(const char *given);

#endif
