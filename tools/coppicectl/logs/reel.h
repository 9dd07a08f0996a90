/* A log's rotated files, and then the log itself, as one text that is read through a window. */
#ifndef COPPICECTL_LOGS_REEL_H
#define COPPICECTL_LOGS_REEL_H

#include <stdint.h>

#include "base/bytes.h"
#include "base/vec.h"

/* A file, or text in memory. */
struct segment {
    int fd;
    const char *text;
    uint64_t start, size; /* on the reel */
    uint64_t identity;    /* of base/file_identity.h */
    int64_t changed_ms;
};

/* How far Coppice had written when it was asked, and what it had yet to write. */
struct edge {
    uint64_t file, offset; /* `file` is 0 if it does not know */
    struct buf unwritten;
};

struct reel {
    VEC(struct segment) segments; /* oldest first */
    uint64_t size;
    size_t rotated;      /* how many files follow the log itself */
    bool has_compressed; /* and older ones, which it cannot read */
    bool is_past_edge;   /* it goes on with what was written since, perhaps by another program */
    bool lacks_edge;     /* the file that Coppice was writing is gone */
    int error;           /* why some of it could not be opened or read, or 0 */
    bool is_broken;      /* a read failed, so what the window holds is not the file */
    size_t read_size;
    struct buf window;
    uint64_t window_at;
};

/*
 * Set `read_size` in a zeroed one first. It holds every file open, so that a rotation changes
 * nothing. `edge` is borrowed. With `stops_at_edge` it leaves out all that was written since.
 */
void reel_open(struct reel *reel, const char *path, const struct edge *edge, bool stops_at_edge);
void reel_close(struct reel *reel);

/* What these two give lasts until either is called again. Each stays between `from` and `to`. */

/* Some whole lines from `from` on, each with its newline if it has one. */
struct bytes reel_lines(struct reel *reel, uint64_t from, uint64_t to);
/* The last line, with its newline if it has one. */
struct bytes reel_last_line(struct reel *reel, uint64_t from, uint64_t to);

/* Where that offset of that file is. False if the file is not here, or is shorter. */
bool reel_find(const struct reel *reel, uint64_t file, uint64_t offset, uint64_t *position);
/* The start of the first file that has changed since that time. */
uint64_t reel_start_since(const struct reel *reel, int64_t ms);

#endif
