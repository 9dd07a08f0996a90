/* Where each of a worker's last runs began and ended, among its recent lines and in its files. */
#ifndef DAEMON_LOG_MARKS_H
#define DAEMON_LOG_MARKS_H

#include "daemon/log/sink.h"

struct source;

struct mark {
    struct list link;
    const char *name;         /* the worker's */
    uint64_t serial, wall_ms; /* as of lines */
    bool is_start;
    struct sink_place out, err;
    char text[];
};

/* Appends one that is nowhere yet, and forgets the oldest if there are too many. */
struct mark *marks_add(struct source *source, const char *text);
/* Marks this moment, and tells the listener. */
void marks_note(struct source *source, bool is_start, const char *text);
void marks_free(struct source *source);

static inline struct mark *mark_of(struct list *link)
{
    return CONTAINER_OF(link, struct mark, link);
}

#endif
