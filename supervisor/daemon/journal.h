/*
 * What a supervisor leaves to the next: records of base/record.h, in memory that the keeper holds.
 *
 *     coppice format=1 generation=3 ...    what was settled at the start
 *     config transcript:...                each config that something runs under
 *     step records:...                     the core's: all of it, then each step's changes
 *     parting records:...                  before an upgrade: what the shell has in its buffers
 *
 * A record that a crash cut short does not count. A long journal is written anew into a second
 * file, and the two take turns.
 */
#ifndef DAEMON_JOURNAL_H
#define DAEMON_JOURNAL_H

#include "core/save.h"

/* What the first supervisor settles, for as long as the tree runs. Any string may be null. */
struct settings {
    uint64_t identity;           /* for os/mark.h */
    uint64_t began_ms;           /* since 1970. It names the run; with 0, none is remembered. */
    char *config, *given_config; /* the spec's `path` and `given_path` */
    char *socket, *runtime_directory, *lock_file, *state_dir;
    char *log; /* the file that has become Coppice's stdout and stderr */
};

void settings_free(struct settings *settings);

struct journal {
    const struct settings *settings;
    int files[2];
    uint64_t generation; /* its parity picks the file */
    size_t size, whole_size;
    uint64_t retry_at; /* not 0 while it cannot be written */
    struct buf records, out;
};

/* What the last supervisor left. */
struct legacy {
    struct tree *tree;
    uint64_t written_at; /* on the core's clock */
    struct buf parting;
};

/* For the first supervisor. Gives 0 or a negative errno; close it either way. */
int journal_create(struct journal *journal, const struct settings *settings);
/* For every other. It changes nothing that is kept. False, with the reason, if it is of no use. */
bool journal_read(struct journal *journal, struct settings *settings, struct legacy *legacy,
                  struct buf *error);
void journal_close(struct journal *journal);

/* Between a step and its effects, and after those. */
void journal_note_step(struct journal *journal, struct tree *tree, uint64_t now);
void journal_note_done(struct journal *journal, struct tree *tree, uint64_t now);
/* Between steps: writes it anew, with `parting` unless that is empty. Gives 0 or a negative errno.
 */
int journal_rewrite(struct journal *journal, struct tree *tree, uint64_t now, struct bytes parting);

#endif
