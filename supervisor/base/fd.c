#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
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

ssize_t read_some(int fd, size_t size, struct buf *out)
{
    ssize_t count = read(fd, buf_reserve(out, size), size);
    if (count > 0)
        buf_commit(out, (size_t)count);
    return count;
}

int read_up_to(int fd, size_t most, struct buf *out)
{
    enum { READ_SIZE = 16 << 10 };
    while (out->length < most) {
        size_t wanted = most - out->length < READ_SIZE ? most - out->length : READ_SIZE;
        ssize_t size = read_some(fd, wanted, out);
        if (size <= 0)
            return size ? errno : 0;
    }
    return 0;
}

int read_file_up_to(const char *path, int flags, size_t most, struct buf *out)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | flags);
    int error = fd < 0 ? errno : read_up_to(fd, most, out);
    fd_close(&fd);
    return error;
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
