#include "os/activity.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/proc.h"

enum { MOST_THREADS = 64, LINK_SIZE = 64 };

static bool read_link(int tasks, long thread, unsigned long fd, char link[LINK_SIZE])
{
    char path[64];
    snprintf(path, sizeof path, "%ld/fd/%lu", thread, fd);
    return readlinkat(tasks, path, link, LINK_SIZE - 1) > 0;
}

/* A program may read a copy of descriptor 0, or open /dev/stdin. A pipe's link names its inode. */
static bool is_stdin(int tasks, long thread, unsigned long fd)
{
    char input[LINK_SIZE] = "", other[LINK_SIZE] = "";
    return fd == STDIN_FILENO || (read_link(tasks, thread, STDIN_FILENO, input) &&
                                  read_link(tasks, thread, fd, other) && strcmp(input, other) == 0);
}

static enum activity of_system_call(int tasks, long thread, long number,
                                    unsigned long first_argument)
{
    switch (number) {
    case SYS_read:
    case SYS_readv:
    case SYS_splice:
        return is_stdin(tasks, thread, first_argument) ? ACTIVITY_READING : ACTIVITY_UNKNOWN;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        return ACTIVITY_SLEEPING;
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:
        return first_argument == 0 ? ACTIVITY_SLEEPING : ACTIVITY_POLLING;
#ifdef SYS_poll
    case SYS_poll:
    case SYS_epoll_wait:
#endif
    case SYS_ppoll:
    case SYS_epoll_pwait:
        return ACTIVITY_POLLING;
    default:
        return ACTIVITY_UNKNOWN;
    }
}

/* The file holds "running", or the number of a system call and its arguments in hex. */
static enum activity of_thread(int tasks, long thread)
{
    char path[48], text[64] = "";
    snprintf(path, sizeof path, "%ld/syscall", thread);
    int fd = openat(tasks, path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    bool is_hidden = size < 0 && (errno == EACCES || errno == EPERM);
    if (fd >= 0)
        close(fd);
    if (size <= 0)
        return is_hidden ? ACTIVITY_HIDDEN : ACTIVITY_UNKNOWN;
    if (text[0] == 'r')
        return ACTIVITY_RUNNING;
    char *arguments;
    long number = strtol(text, &arguments, 10);
    return of_system_call(tasks, thread, number, strtoul(arguments, NULL, 16));
}

static enum activity of_process(const struct process *process)
{
    if (process->state == 'R' || process->state == 'D')
        return ACTIVITY_RUNNING;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", process->pid);
    DIR *tasks = opendir(path);
    if (!tasks)
        return ACTIVITY_UNKNOWN;

    enum activity most = ACTIVITY_UNKNOWN;
    const struct dirent *entry;
    for (int seen = 0; seen < MOST_THREADS && (entry = readdir(tasks)); seen++) {
        long thread = strtol(entry->d_name, NULL, 10);
        enum activity activity = thread > 0 ? of_thread(dirfd(tasks), thread) : ACTIVITY_UNKNOWN;
        /* Runtimes keep helper threads that sleep for ever. */
        if (activity > most && (activity != ACTIVITY_SLEEPING || thread == process->pid))
            most = activity;
    }
    closedir(tasks);
    return most;
}

enum activity family_activity(int pid)
{
    process_list family = {0};
    proc_list_family(pid, &family);
    enum activity most = ACTIVITY_UNKNOWN;
    VEC_EACH (process, &family) {
        enum activity activity = most == ACTIVITY_RUNNING ? most : of_process(process);
        if (activity > most)
            most = activity;
    }
    VEC_FREE(&family);
    return most;
}
