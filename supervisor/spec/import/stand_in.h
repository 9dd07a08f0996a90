/* What is read differently when Coppice was started as `supervisord`. */
#ifndef SPEC_IMPORT_STAND_IN_H
#define SPEC_IMPORT_STAND_IN_H

#include "spec/import/options.h"

/*
 * Adds to the dialect's `overrides`. Each takes the place of that key of [supervisord]. Besides
 * those, LOG_SECRET_KEY gives what makes the names of this run's AUTO logs hard to guess.
 */
void overrides_add(struct buf *overrides, const char *key, const char *value);
#define LOG_SECRET_KEY "log secret"
void overrides_apply(struct conversion *conversion);

/* supervisord says nothing of what it ignores, so other tools keep their own keys in its files. */
static inline bool tells_of_ignored(const struct import *import)
{
    return !import->dialect->is_stand_in;
}

/* The file of an AUTO log, in the conversion's `log_directory`. It lasts as the reading does. */
NEVER_NULL const char *auto_log_path(struct reading *reading, const char *process,
                                     const char *stream);
/* A glob for the names of such files from any run of this config, to free. */
NEVER_NULL char *auto_log_pattern(const char *config);

#endif
