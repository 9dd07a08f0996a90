#include "os/pid_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/fd.h"
#include "os/logfile.h"

int pid_file_write(const char *path, int pid)
{
    struct stat status;
    int fd = logpath_open_path(path, (struct file_access){0644, (uid_t)-1, (gid_t)-1}, &status);
    if (fd < 0)
        return -fd;
    bool is_written =
        (!S_ISREG(status.st_mode) || ftruncate(fd, 0) == 0) && dprintf(fd, "%d\n", pid) > 0;
    int error = is_written ? 0 : errno;
    fd_close(&fd);
    return error;
}

void pid_file_remove(const char *path, int pid)
{
    char text[16] = "";
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0 && pread(fd, text, sizeof text - 1, 0) > 0 && strtol(text, NULL, 10) == pid)
        unlink(path);
    fd_close(&fd);
}
