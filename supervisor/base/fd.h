/* Descriptors. One that is absent is written -1. */
#ifndef BASE_FD_H
#define BASE_FD_H

#include <unistd.h>

#include "base/bytes.h"

static inline void fd_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* After a call that failed: closes it, and returns that call's errno, negated. */
int fd_give_up(int fd);

struct fd_path {
    char text[sizeof "/proc/self/fd/-2147483648"];
};

/* A name for the very file that is open, wherever its own name leads by now. */
struct fd_path fd_path(int fd);

/* One read() of up to `size` bytes, which are appended. Returns what that does. */
ssize_t read_some(int fd, size_t size, struct buf *out);

/* These append until the input ends or `out` has `most` bytes. They give 0 or the errno. */
int read_up_to(int fd, size_t most, struct buf *out);
/* `flags` are open()'s, beyond those for reading. */
int read_file_up_to(const char *path, int flags, size_t most, struct buf *out);

/* Returns 0, or the errno. It does not wait for room in a non-blocking descriptor. */
int write_all(int fd, struct bytes bytes);

#endif
