/*
 * What a client needs to read on from the recent lines into the files, as the items of `logs` in
 * docs/contributing/clients.md. No file is touched here.
 */
#ifndef DAEMON_LOG_SURVEY_H
#define DAEMON_LOG_SURVEY_H

#include "base/table.h"
#include "daemon/json.h"
#include "daemon/log/marks.h"
#include "daemon/log/source.h"

/* Set all but `paths`. */
struct survey {
    void (*send)(void *context, json_t *item); /* takes the reference */
    void *context;
    struct sources *sources; /* null if the tree is not running */
    const char *own_log;     /* the file that is Coppice's stdout, or null */
    struct table paths;      /* those that have been told of */
};

struct sources *logs_sources(struct logs *logs);

json_t *survey_mark(const struct mark *mark);
/* The last `limit` marks of those workers together, oldest first. */
void survey_marks(struct survey *survey, const char *const *names, size_t name_count, size_t limit);
/* Where a worker's streams go, and what has yet to get there. */
void survey_worker(struct survey *survey, const char *name, const struct section *section,
                   unsigned instance);
/* For a worker that was not asked about: says so if it writes to a file that has been told of. */
void survey_other(struct survey *survey, const char *name, const struct section *section,
                  unsigned instance);
void survey_end(struct survey *survey);

#endif
