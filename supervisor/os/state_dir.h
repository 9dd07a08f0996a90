/*
 * The private directory that holds what a tree keeps between runs. It is made when first needed,
 * and one Coppice at a time has it. Its file `tree` gives the format's version and names the
 * config. Any thread may call these, and each may wait for the disk.
 */
#ifndef OS_STATE_DIR_H
#define OS_STATE_DIR_H

#include <stdbool.h>

#include "base/buf.h"

/* Root's, or that of a service whose user systemd's StateDirectory has given it to. */
#define SYSTEM_STATE_DIRECTORY "/var/lib/coppice"

struct state_dir;

/*
 * `chosen` is the `state_dir` key, or null. `config` is absolute, with the symbolic links that it
 * was named by, so that it outlasts a release. Nothing is written.
 */
NEVER_NULL struct state_dir *state_dir_find(const char *chosen, const char *config);
/* For a thread that may outlast the first holder. */
struct state_dir *state_dir_retain(struct state_dir *dir);
/* The last holder's call lets another Coppice have it. */
void state_dir_free(struct state_dir *dir);

/* Where it is, or will be. Null if the user has no home. */
const char *state_dir_path(const struct state_dir *dir);
/* Whether an earlier run may have left this file. It makes and locks nothing. */
bool state_dir_has(const struct state_dir *dir, const char *name);
/*
 * Makes and locks the directory if that has yet to be done, and returns the real path for a file in
 * it, which the caller frees. Null, with the reason; a later call tries again.
 */
char *state_dir_file(struct state_dir *dir, const char *name, struct buf *error);
/* Makes the names of new files outlast a power cut. Call it after state_dir_file(). */
void state_dir_sync(const struct state_dir *dir);

#endif
