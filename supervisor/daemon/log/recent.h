/* What is remembered of one worker's output. `share` is how many bytes it may take. */
#ifndef DAEMON_LOG_RECENT_H
#define DAEMON_LOG_RECENT_H

#include "base/bytes.h"
#include "daemon/log/lines.h"

struct last_words {
    struct list link;
    uint64_t launch;
    size_t size; /* of the lines in `text`; the headline follows them, as a string */
    char text[];
};

/* Free it with free(). */
struct last_words *last_words_create(uint64_t launch, struct bytes lines, struct bytes headline);

struct recent {
    const char *name;
    struct list latest;     /* chunks, oldest first */
    struct list last_words; /* of ended launches, so that the next launch cannot push them out */
    bool has_forgotten; /* `latest` no longer begins with the first line of this run of Coppice */
    size_t cost;        /* of `latest` */
};

void recent_init(struct recent *recent, const char *name);
void recent_free(struct recent *recent);

void recent_add(struct recent *recent, const struct lines *lines, size_t share);
/* Sets aside the last lines of a launch that ended, in place of any set aside before. */
void recent_keep_last_words(struct recent *recent, uint64_t launch, size_t share);

/* The last `limit` lines of them all, in the order in which they were read. */
void recent_replay(struct recent *const *recents, size_t count, size_t limit,
                   log_line_handler *handler, void *context);
/* The launch's last lines. If its error is above them, that comes first, and a line marks the gap.
 */
void recent_replay_launch(struct recent *recent, uint64_t launch, size_t limit,
                          log_line_handler *handler, void *context);
/* Appends the line that names the launch's error, as headline_tell() gives it. */
void recent_headline(struct recent *recent, uint64_t launch, struct buf *out);

#endif
