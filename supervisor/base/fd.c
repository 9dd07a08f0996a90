#include "base/fd.h"

#include <errno.h>
#include <stdio.h>

int fd_give_up(int fd)
{
    int error = errno;
    fd_close(&fd);
    return -error;
}

struct fd_path fd_path(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

int write_all(int fd, struct bytes bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t size = write(fd, bytes.data + done, bytes.size - done);
        if (size < 0 && errno != EINTR)
            return errno;
        done += size > 0 ? (size_t)size : 0;
    }
    return 0;
}
