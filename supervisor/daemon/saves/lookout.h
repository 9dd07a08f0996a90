/*
 * A thread that watches files with inotify, and tells of each burst of changes. It is alone in
 * touching the disk, so neither a large tree nor a flood of changes holds up the loop.
 */
#ifndef DAEMON_SAVES_LOOKOUT_H
#define DAEMON_SAVES_LOOKOUT_H

#include <limits.h>
#include <stdint.h>

#include "base/glob.h"
#include "base/vec.h"
#include "daemon/saves/own_files.h"

/* What one section watches. */
struct interest {
    struct glob_list watched, ignored;
    uint64_t since; /* a file that is found to have changed from then on is news; monotonic ms */
};

/* The thread reads this until it has ended. */
struct lookout_orders {
    VEC(struct interest) interests;
    struct own_files *own_files;
    int socket; /* for sightings. The thread closes it, and ends once its peer has. */
};

enum sighting_kind {
    SIGHTING_CHANGE,  /* at `at`, `text` changed */
    SIGHTING_NOTHING, /* the first search found no file for it */
    SIGHTING_TROUBLE, /* `text` is not watched, because of `error` */
};

/* One packet, which ends with the NUL of its text. */
struct sighting {
    enum sighting_kind kind;
    int error;
    size_t interest;
    uint64_t at;
    char text[PATH_MAX];
};

/* For thread_start(), with a struct lookout_orders. */
void *lookout_run(void *orders);

#endif
