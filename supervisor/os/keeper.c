#include "os/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/announce.h"
#include "base/clock.h"
#include "base/signals.h"
#include "os/fd.h"
#include "os/inherit.h"
#include "os/lock.h"
#include "os/mark.h"
#include "os/sweeper.h"

struct keeping {
    struct keeper *keeper;
    struct sweeper sweeper;
    int signal_fd;
    int first_parent;
    bool had_terminal;
    bool has_supervisor;
    int status; /* the supervisor's, as waitpid() gives it */
};

int keeper_fork(struct keeper *keeper)
{
    int ends[2];
    keeper->pid = getpid();
    keeper->relay.fd = -1;
    keeper->children_fd = proc_open_children(keeper->pid, keeper->pid);
    keeper->had_children = waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;

    int child = fork();
    int error = errno;
    keeper->relay.fd = ends[child == 0];
    close(ends[child != 0]);
    keeper->supervisor_pid = child ? child : getpid();
    if (child == 0) {
        /* Ctrl-C must arrive once, and a SIGKILL for the group must leave someone to clean up. */
        setpgid(0, 0);
        /* The inherited one shares its position with the keeper's. */
        fd_close(&keeper->children_fd);
        keeper->children_fd = proc_open_children(keeper->pid, keeper->pid);
    }
    return child < 0 ? -error : child;
}

void keeper_free(struct keeper *keeper)
{
    relay_close(&keeper->relay);
    fd_close(&keeper->children_fd);
}

bool keeper_has_orphans(const struct keeper *keeper)
{
    char text[16];
    ssize_t length = pread(keeper->children_fd, text, sizeof text, 0);
    int children = 0;
    for (ssize_t i = 0; i < length; i++)
        children += text[i] == ' ';
    return keeper->children_fd >= 0 && children != 1;
}

/* A stderr that nobody reads must not hold the keeper up. */
PRINTF_LIKE(1, 2) static void say(const char *format, ...)
{
    if (poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 100) != 1)
        return;
    va_list arguments;
    va_start(arguments, format);
    vdprintf(STDERR_FILENO, format, arguments);
    va_end(arguments);
}

static bool has_terminal(void)
{
    int fd = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    bool is_there = fd >= 0;
    fd_close(&fd);
    return is_there;
}

/* A lost terminal's SIGHUP comes from the kernel or from a shell; a later one is a user's. */
static bool is_hangup(const struct keeping *keeping, const struct signalfd_siginfo *info)
{
    if (info->ssi_signo != SIGHUP)
        return false;
    if (info->ssi_code == SI_KERNEL)
        return true;
    int sender = (int)info->ssi_pid, session = getsid(0);
    return keeping->had_terminal && !has_terminal() &&
           (sender == keeping->first_parent || sender == session || getsid(sender) == session);
}

static void read_signals(struct keeping *keeping)
{
    struct relay *relay = &keeping->keeper->relay;
    struct signalfd_siginfo info;
    while (read(keeping->signal_fd, &info, sizeof info) == sizeof info) {
        if (info.ssi_signo == SIGCHLD)
            continue;
        if (!is_hangup(keeping, &info))
            relay_queue(relay, (struct relay_message){RELAY_SIGNAL, .value = (int)info.ssi_signo});
        else if (!keeping->keeper->ignores_hangup)
            relay_queue(relay, (struct relay_message){.kind = RELAY_HANGUP});
    }
}

static void reap(struct keeping *keeping)
{
    for (int pid, status; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        sweeper_forget(&keeping->sweeper, pid);
        if (keeping->has_supervisor && pid == keeping->keeper->supervisor_pid) {
            keeping->has_supervisor = false;
            keeping->status = status;
        }
    }
}

/* It comes from the keeper because systemd listens only to the process that it started. */
static void pass_upstream(enum announcement announcement)
{
    char reloading[64];
    snprintf(reloading, sizeof reloading, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64,
             clock_us(CLOCK_MONOTONIC));
    const char *const texts[] = {
        [ANNOUNCE_READY] = "READY=1",
        [ANNOUNCE_RELOADING] = reloading,
        [ANNOUNCE_STOPPING] = "STOPPING=1",
        [ANNOUNCE_ALIVE] = "WATCHDOG=1",
    };
    announce(texts[announcement]);
}

static void obey(struct keeping *keeping, struct relay_message order)
{
    switch (order.kind) {
    case RELAY_CLAIM:
        sweeper_claim(&keeping->sweeper, order.pid, order.value);
        break;
    case RELAY_SWEEP:
    case RELAY_SWEEP_OUTSIDE:
        sweeper_begin(&keeping->sweeper, &order);
        break;
    case RELAY_KILL:
        sweeper_harden(&keeping->sweeper, order.pid);
        break;
    case RELAY_ANNOUNCE:
        pass_upstream((enum announcement)order.value);
        break;
    case RELAY_GONE:
    case RELAY_SIGNAL:
    case RELAY_HANGUP:
        break;
    }
}

static void read_orders(struct keeping *keeping)
{
    struct relay *relay = &keeping->keeper->relay;
    if (relay->fd >= 0 && !relay_fill(relay))
        fd_close(&relay->fd);
    for (struct relay_message order; relay_next(relay, &order);)
        obey(keeping, order);
}

static void serve_once(struct keeping *keeping)
{
    struct keeper *keeper = keeping->keeper;
    struct pollfd fds[2 + KEEPER_LOCKS] = {
        {.fd = keeping->signal_fd, .events = POLLIN},
        {.fd = keeper->relay.fd, .events = keeper->relay.out.length ? POLLIN | POLLOUT : POLLIN},
    };
    for (size_t i = 0; i < KEEPER_LOCKS; i++)
        fds[2 + i] = (struct pollfd){.fd = keeper->locks[i], .events = POLLIN};
    poll(fds, COUNT_OF(fds), sweeper_timeout(&keeping->sweeper));

    read_signals(keeping);
    read_orders(keeping);
    if (sweeper_may_reap(&keeping->sweeper))
        reap(keeping);
    if (!keeping->has_supervisor)
        return;
    sweeper_run(&keeping->sweeper, &keeper->relay);
    relay_flush(&keeper->relay);

    for (size_t i = 0; i < KEEPER_LOCKS; i++) {
        if (fds[2 + i].revents)
            lock_answer(keeper->locks[i]);
    }
}

/* After `helper & exec coppice`, the helper and its orphans are our children, but not ours. */
static bool is_ours(const struct keeper *keeper, const struct process *child)
{
    return !keeper->had_children || mark_read(keeper->tree, child->pid);
}

/* Returns how many of our children there were. */
static size_t kill_children(const struct keeper *keeper)
{
    pid_list children = {0};
    size_t count = 0;
    proc_read_children(keeper->children_fd, &children);
    VEC_EACH (pid, &children) {
        struct process child;
        if (!proc_read(*pid, &child) || !is_ours(keeper, &child))
            continue;
        count++;
        proc_kill_family(*pid);
        if (child.session != getsid(0))
            signal_group(child.group, SIGKILL);
    }
    VEC_FREE(&children);
    return count;
}

static void end_everything(struct keeping *keeping)
{
    uint64_t deadline = monotonic_ms() + KILL_PATIENCE_MS;
    size_t left;
    while ((left = kill_children(keeping->keeper)) && ms_until(deadline) > 0) {
        poll(&(struct pollfd){.fd = keeping->signal_fd, .events = POLLIN}, 1, ms_until(deadline));
        read_signals(keeping);
        reap(keeping);
    }
    if (left)
        say("coppice: %zu of the workers' processes survived SIGKILL; passing over them\n", left);
}

int keeper_run(struct keeper *keeper)
{
    struct keeping keeping = {
        .keeper = keeper,
        .sweeper = {.tree = keeper->tree, .children_fd = keeper->children_fd},
        .first_parent = getppid(),
        .had_terminal = has_terminal(),
        .signal_fd = open_signals(true),
        .has_supervisor = true,
    };
    if (keeping.signal_fd < 0) {
        say("coppice: cannot watch for signals: %s\n", strerror(errno));
        return EXIT_FAILURE;
    }
    while (keeping.has_supervisor)
        serve_once(&keeping);
    end_everything(&keeping);
    sweeper_free(&keeping.sweeper);
    close(keeping.signal_fd);

    if (WIFEXITED(keeping.status))
        return WEXITSTATUS(keeping.status);
    say("coppice: the supervisor process was killed by SIG%s, so its workers were killed too\n",
        signal_name(WTERMSIG(keeping.status)));
    return 128 + WTERMSIG(keeping.status);
}
