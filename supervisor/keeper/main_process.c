#include "keeper/main_process.h"

#include <errno.h>
#include <linux/types.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/libc.h"

/* Linux 6.15's struct pidfd_info, which older headers lack. */
struct exit_query {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t status;
};

/* The kernel's struct rusage. With a 64-bit time_t on a 32-bit system, the C library's differs. */
struct raw_usage {
    struct {
        __kernel_long_t seconds;
        __kernel_suseconds_t microseconds;
    } user, system;
    __kernel_long_t counts[14];
};

#define QUERY_PIDFD _IOWR(0xFF, 11, struct exit_query)

enum {
    QUERY_EXIT = 1 << 3,
    /* Numbered as in proc(5). */
    STAT_STATE = 3,
    STAT_WAIT_CHANNEL = 35,
    STAT_EXIT_STATUS = 52,
};

struct main_process main_process_first(int child)
{
    return (struct main_process){child, child, .pidfd = open_pidfd(child)};
}

bool main_process_open(struct main_process *main, int child, const struct process *process,
                       bool is_named)
{
    int pidfd = open_pidfd(process->pid);
    if (pidfd < 0 && (errno == EINVAL || errno == ENOENT || errno == ESRCH))
        return false;
    /* Its parent may have reaped it just now, and the pid be a stranger's. */
    struct process now;
    if (!proc_read(process->pid, &now) || now.started != process->started)
        fd_close(&pidfd);
    *main =
        (struct main_process){child, process->pid, process->started, pidfd, .is_named = is_named};
    return true;
}

static uint64_t microseconds(int64_t seconds, int64_t more)
{
    return (uint64_t)(seconds * 1000000 + more);
}

void main_process_note_reaped(struct main_process *main, int status, const struct rusage *used)
{
    main->is_reaped = true;
    main->status = status;
    main->cpu_us = microseconds(used->ru_utime.tv_sec + used->ru_stime.tv_sec,
                                used->ru_utime.tv_usec + used->ru_stime.tv_usec);
}

/* While a debugger holds a dead process it has no status for us; a SIGCHLD follows. */
static bool read_end_of_child(int pid, struct relay_message *end)
{
    siginfo_t info = {0};
    struct raw_usage used = {0};
    /* Only the raw call reports on a child without reaping it. */
    if (syscall(SYS_waitid, P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT, &used) == 0 &&
        !info.si_pid)
        return false;
    end->value = info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : info.si_status;
    end->number = microseconds(used.user.seconds + used.system.seconds,
                               used.user.microseconds + used.system.microseconds);
    return true;
}

/* One who may not trace the process is shown 0 for both its status and its wait channel. */
static int status_of_zombie(int pid)
{
    char text[1024];
    const char *at = proc_read_text(pid, "stat", text, sizeof text) ? strrchr(text, ')') : NULL;
    bool may_see = false;
    for (int field = STAT_STATE; at && (at = strchr(at + 1, ' ')); field++) {
        int value = (int)strtol(at + 1, NULL, 10);
        may_see |= field == STAT_WAIT_CHANNEL && value;
        if (field == STAT_EXIT_STATUS && (may_see || value))
            return value;
    }
    return STATUS_UNKNOWN;
}

static int status_of_reaped(int pidfd)
{
    struct exit_query query = {.mask = QUERY_EXIT};
    return syscall(SYS_ioctl, pidfd, QUERY_PIDFD, &query) == 0 && (query.mask & QUERY_EXIT)
               ? query.status
               : STATUS_UNKNOWN;
}

bool main_process_read_end(const struct main_process *main, struct relay_message *end)
{
    end->main = main->pid;
    end->value = main->status;
    end->number = main->cpu_us;
    if (main->is_reaped)
        return true;
    struct process now;
    bool is_there = main->started && proc_read(main->pid, &now) && now.started == main->started;
    if (!main->started || (is_there && now.parent == getpid()))
        return read_end_of_child(main->pid, end);
    if (is_there && !proc_is_dead(&now))
        return false;
    end->value = is_there ? status_of_zombie(main->pid) : STATUS_UNKNOWN;
    if (end->value == STATUS_UNKNOWN)
        end->value = status_of_reaped(main->pidfd);
    return true;
}
