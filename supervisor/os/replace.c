#include "os/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/fd.h"

int replace_file(const char *path, struct bytes text, bool syncs)
{
    char *draft = xasprintf("%s.new", path);
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    int error = fd < 0 ? errno : write_all(fd, text);
    if (!error && ((syncs && fsync(fd) < 0) || rename(draft, path) < 0))
        error = errno;
    if (error)
        unlink(draft);
    fd_close(&fd);
    free(draft);
    return error;
}
