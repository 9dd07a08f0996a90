#include "nats/spool.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

/* Not in /tmp, which is often memory. */
static void open_file(struct spool *spool)
{
    const char *directory = getenv("TMPDIR");
    char *path = xasprintf("%s/coppice-XXXXXX", directory && *directory ? directory : "/var/tmp");
    spool->fd = mkostemp(path, O_CLOEXEC);
    spool->is_open = spool->fd >= 0;
    if (spool->is_open)
        unlink(path);
    free(path);
}

bool spool_put(struct spool *spool, struct bytes item)
{
    if (!spool->is_open)
        open_file(spool);
    struct iovec parts[] = {{&item.size, sizeof item.size}, {(void *)item.data, item.size}};
    ssize_t size = (ssize_t)(sizeof item.size + item.size);
    if (!spool->is_open || pwritev(spool->fd, parts, COUNT_OF(parts), spool->end) != size)
        return false;
    spool->end += size;
    return true;
}

bool spool_take(struct spool *spool, struct buf *out)
{
    size_t size = 0;
    off_t at = spool->start + (off_t)sizeof size;
    if (pread(spool->fd, &size, sizeof size, spool->start) != sizeof size ||
        pread(spool->fd, buf_reserve(out, size), size, at) != (ssize_t)size)
        return false;
    buf_commit(out, size);
    spool->start = at + (off_t)size;
    if (spool_is_empty(spool))
        spool_close(spool);
    return true;
}

void spool_close(struct spool *spool)
{
    if (spool->is_open)
        close(spool->fd);
    *spool = (struct spool){0};
}
