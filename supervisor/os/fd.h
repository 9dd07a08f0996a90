/* Descriptors that may be absent, which is written -1. */
#ifndef OS_FD_H
#define OS_FD_H

#include <unistd.h>

static inline void fd_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

#endif
