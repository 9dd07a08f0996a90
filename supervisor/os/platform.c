#include "os/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "base/libc.h"
#include "os/proc.h"

struct refusals refused;

void platform_probe(int keeper_pid)
{
    unsigned long is_keeper = keeper_pid == getpid();
    refused.subreaper = keeper_pid != 1 && prctl(PR_SET_CHILD_SUBREAPER, is_keeper, 0, 0, 0) < 0;
    refused.children_lists = access("/proc/thread-self/children", R_OK) < 0;
    refused.pidfd_signals = syscall(SYS_pidfd_send_signal, -1, 0, NULL, 0) < 0 && errno != EBADF;
}

void platform_explain(struct buf *out)
{
    if (!proc_is_usable()) {
        buf_puts(out, "/proc does not show this PID namespace's children, so a process that "
                      "leaves its worker's process group cannot be found; mount /proc");
        return;
    }
    if (refused.subreaper)
        buf_puts(out, "this system refuses a subreaper, so a process that leaves its worker's "
                      "process group can outlive the worker if it clears its mark or keeps forking "
                      "(run Coppice as PID 1 to prevent that)");
    if (refused.pidfd_signals)
        buf_printf(out,
                   "%s refuses pidfd_send_signal, so a signal for what a worker left can reach "
                   "another process that takes its pid at that instant",
                   refused.subreaper ? "; it also" : "this system");
}

/* As getdents64 gives it. */
struct entry {
    uint64_t inode, offset;
    uint16_t size;
    uint8_t type;
    char name[];
};

static bool close_listed(int lowest)
{
    int directory = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return false;
    _Alignas(struct entry) char entries[4096];
    long size;
    while ((size = syscall(SYS_getdents64, directory, entries, sizeof entries)) > 0) {
        for (long at = 0; at < size;) {
            const struct entry *entry = (const void *)(entries + at);
            int fd = (int)strtol(entry->name, NULL, 10);
            if (fd >= lowest && fd != directory)
                close(fd);
            at += entry->size;
        }
    }
    close(directory);
    return size == 0;
}

void close_from(int lowest)
{
    if (syscall(SYS_close_range, lowest, ~0U, 0) == 0)
        return;
    close(lowest); /* to make room for the directory */
    if (close_listed(lowest))
        return;
    for (long fd = sysconf(_SC_OPEN_MAX); fd-- > lowest;)
        close((int)fd);
}
