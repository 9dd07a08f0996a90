/* Whole lines that were read together, as a view or as a copy. */
#ifndef DAEMON_LOG_LINES_H
#define DAEMON_LOG_LINES_H

#include "base/list.h"
#include "daemon/log/logs.h"

struct lines {
    uint64_t launch, wall_ms;
    uint64_t serial; /* orders the reads of all workers */
    enum log_stream stream;
    const char *text; /* ends with a newline */
    size_t size;
    /* A line that is long in coming is passed on as it grows, each time from its start. */
    bool is_unfinished; /* one line, whose newline the worker has yet to write */
    bool is_sequel;     /* the first line takes the place of an unfinished one */
    size_t logged;      /* how much of the first line its log has had */
};

/* Moves the first line of `rest` to `line`, all but its name. False if there is none. */
bool lines_next(struct lines *rest, struct log_line *line);
size_t lines_count(const struct lines *lines);
/* Appends the line as a person would have read it, so that it cannot drive a terminal. */
void line_display(struct buf *out, const struct log_line *line, bool keeps_colours);
/* Appends them as they are or, for a terminal, by line_display(). */
void lines_copy(struct buf *out, const struct lines *lines, bool for_terminal);

struct chunk {
    struct list link;
    struct lines lines;
    char storage[];
};

/* Free it with free(). */
struct chunk *chunk_create(const struct lines *lines);

/* Adds them at the end of a list, to its last chunk if they belong there. Returns the added cost.
 */
size_t chunks_append(struct list *chunks, const struct lines *lines);

static inline struct chunk *chunk_of(struct list *link)
{
    return CONTAINER_OF(link, struct chunk, link);
}

/* What it counts for against a limit. */
static inline size_t chunk_cost(const struct lines *lines)
{
    return sizeof(struct chunk) + lines->size;
}

#endif
