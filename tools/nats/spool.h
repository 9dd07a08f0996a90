/* Items that wait their turn in a file with no name. A zeroed one is empty, and has no file yet. */
#ifndef NATS_SPOOL_H
#define NATS_SPOOL_H

#include <sys/types.h>

#include "base/bytes.h"

struct spool {
    bool is_open;
    int fd;
    off_t start, end;
};

static inline bool spool_is_empty(const struct spool *spool)
{
    return spool->start == spool->end;
}

/* False, with nothing added, if there is no room on the disk. */
bool spool_put(struct spool *spool, struct bytes item);
/* Appends the oldest item. False if it cannot be read. */
bool spool_take(struct spool *spool, struct buf *out);
void spool_close(struct spool *spool);

#endif
