#include "keeper/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/announce.h"
#include "base/clock.h"
#include "base/fd.h"
#include "keeper/background.h"
#include "keeper/succession.h"
#include "keeper/sweeper.h"
#include "os/cgroup.h"
#include "os/inherit.h"
#include "os/lock.h"
#include "os/mark.h"
#include "os/orphans.h"
#include "os/spawn.h"

enum { MOST_LOCKS = 4, MANY_STARTS = 16, NAP_MS = 3, READS_AT_A_STRETCH = 64 };

struct keeper {
    struct holdings holdings;
    struct succession succession;
    struct sweeper sweeper;
    int signal_fd;
    int locks[MOST_LOCKS];
    size_t lock_count;
    size_t starts_in_a_row; /* with no order between them that needs an answer */

    /* As it was started. */
    int first_parent;
    bool had_terminal, ignores_hangup, had_children;
};

/* ---- Signals ---- */

static bool has_terminal(void)
{
    int fd = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    bool is_there = fd >= 0;
    fd_close(&fd);
    return is_there;
}

/* A lost terminal's SIGHUP comes from the kernel or from a shell; a later one is a user's. */
static bool is_hangup(const struct keeper *keeper, const struct signalfd_siginfo *info)
{
    if (info->ssi_signo != SIGHUP)
        return false;
    if (info->ssi_code == SI_KERNEL)
        return true;
    int sender = (int)info->ssi_pid, session = getsid(0);
    return keeper->had_terminal && !has_terminal() &&
           (sender == keeper->first_parent || sender == session || getsid(sender) == session);
}

static void read_signals(struct keeper *keeper)
{
    struct signalfd_siginfo info;
    while (read(keeper->signal_fd, &info, sizeof info) == sizeof info) {
        if (info.ssi_signo == SIGCHLD)
            continue;
        if (!is_hangup(keeper, &info))
            succession_pass_signal(&keeper->succession, (int)info.ssi_signo);
        else if (!keeper->ignores_hangup)
            succession_pass_signal(&keeper->succession, TERMINAL_LOST);
    }
}

/* ---- Children ---- */

/* This thread's children alone; see keeper/forker.h. */
static void reap_orphans(struct keeper *keeper)
{
    struct rusage used;
    for (int pid, status; (pid = wait4(-1, &status, WNOHANG | __WALL | __WNOTHREAD, &used)) > 0;) {
        holdings_note_reaped(&keeper->holdings, pid, status, &used);
        sweeper_forget(&keeper->sweeper, pid);
    }
}

/* Here alone can it be done without a race: nobody else reaps orphans. */
static void follow(struct keeper *keeper, struct relay *relay, const struct relay_message *order)
{
    struct relay_message answer = {RELAY_FOLLOWING, order->pid, .value = FOLLOWING_REFUSED};
    struct process main;
    if (sweeper_find_nominee(&keeper->sweeper, order, &main) &&
        holdings_follow(&keeper->holdings, order->pid, &main, order->main > 0)) {
        /* By the time it is an orphan, nothing may show whose it is. */
        if (main.parent != getpid())
            sweeper_claim(&keeper->sweeper, order->pid, main.pid);
        answer.value = FOLLOWING_ACCEPTED;
        answer.main = main.pid;
        answer.main_started = main.started;
    } else if (!sweeper_has_left(&keeper->sweeper, order)) {
        answer.value = FOLLOWING_NOTHING_LEFT;
    }
    relay_queue(relay, answer);
}

/* ---- Orders ---- */

static void take_lock(struct keeper *keeper, int fd)
{
    if (fd >= 0 && keeper->lock_count < MOST_LOCKS) {
        /* Callers are shown the pid of whoever listened last. */
        listen(fd, SOMAXCONN);
        keeper->locks[keeper->lock_count++] = fd;
    }
}

/* It comes from the keeper because systemd listens only to the process that it started. */
static void pass_upstream(struct bytes text)
{
    char *line = xstrndup(text.data, text.size);
    announce(line);
    free(line);
}

static void fork_child(struct keeper *keeper, int socket, struct relay_message order)
{
    if (socket < 0)
        return;
    order.pid = forker_spawn(&keeper->succession.forker, socket);
    if (order.pid < 0)
        spawn_decline(socket, -order.pid);
    else
        holdings_add_child(&keeper->holdings, &order);
    close(socket);
}

static void obey(struct keeper *keeper, struct relay *relay, const struct relay_message *order)
{
    if (order->kind != RELAY_HOLD)
        keeper->starts_in_a_row = order->kind == RELAY_CHILD ? keeper->starts_in_a_row + 1 : 0;
    switch (order->kind) {
    case RELAY_LOCK:
        take_lock(keeper, relay_take_descriptor(relay));
        break;
    case RELAY_HOLD:
        holdings_hold(&keeper->holdings, relay_take_descriptor(relay), order);
        break;
    case RELAY_DROP:
        holdings_drop(&keeper->holdings, order->value);
        break;
    case RELAY_CHILD:
        holdings_add_child(&keeper->holdings, order);
        break;
    case RELAY_FORK:
        fork_child(keeper, relay_take_descriptor(relay), *order);
        break;
    case RELAY_ASK:
        holdings_ask(&keeper->holdings, order->pid, relay);
        break;
    case RELAY_FOLLOW:
        follow(keeper, relay, order);
        break;
    case RELAY_RELEASE:
        holdings_release(&keeper->holdings, order->pid);
        break;
    case RELAY_CLAIM:
        sweeper_claim(&keeper->sweeper, order->pid, order->value);
        break;
    case RELAY_SWEEP:
    case RELAY_SWEEP_OUTSIDE:
        sweeper_begin(&keeper->sweeper, order);
        break;
    case RELAY_KILL:
        holdings_kill_group(&keeper->holdings, order->pid);
        sweeper_harden(&keeper->sweeper, order->pid);
        break;
    case RELAY_ANNOUNCE:
        pass_upstream(order->text);
        break;
    case RELAY_BEGIN:
        keeper->sweeper.tree = order->number;
        succession_obey(&keeper->succession, order);
        break;
    case RELAY_HEARD:
    case RELAY_UPGRADE:
    case RELAY_DECLINE:
    case RELAY_FINISH:
        succession_obey(&keeper->succession, order);
        break;
    case RELAY_OUTPUT:
    case RELAY_VOICE:
    case RELAY_DEBUT:
        background_obey(relay, order);
        break;
    case RELAY_HELLO:
    case RELAY_HELD:
    case RELAY_RUNS:
    case RELAY_ARRIVAL:
    case RELAY_SIGNAL:
    case RELAY_STATUS:
    case RELAY_FOLLOWING:
    case RELAY_GONE:
    case RELAY_GO_ON:
    case RELAY_TAKE_OVER:
        break;
    }
}

/* A read ends at each descriptor, so a large start takes many. */
static void take_orders(struct keeper *keeper, struct relay *relay)
{
    for (int reads = 0; reads < READS_AT_A_STRETCH; reads++) {
        bool has_obeyed = false;
        if (!relay_fill(relay))
            fd_close(&relay->fd);
        for (struct relay_message order; relay_next(relay, &order); has_obeyed = true)
            obey(keeper, relay, &order);
        if (!has_obeyed || keeper->starts_in_a_row < MANY_STARTS)
            return;
    }
}

static struct pollfd interest_in(const struct relay *relay)
{
    return (struct pollfd){.fd = relay->fd,
                           .events = relay->out.length ? POLLIN | POLLOUT : POLLIN};
}

static int sooner(int timeout, int other)
{
    return timeout < 0 || (other >= 0 && other < timeout) ? other : timeout;
}

/* In a large start, waking for each child would hold it up. Its news is safe in the relay. */
static void await_work(struct keeper *keeper, struct pollfd *fds, size_t count, int timeout)
{
    if (keeper->starts_in_a_row >= MANY_STARTS && timeout < 0) {
        if (poll(fds, count, 0) || poll(NULL, 0, NAP_MS) || poll(fds, count, 0))
            return;
        keeper->starts_in_a_row = 0;
    }
    poll(fds, count, timeout);
}

static void serve_once(struct keeper *keeper)
{
    enum { SIGNALS, EXITS, SUPERVISOR, CANDIDATE, LOCKS };
    struct succession *succession = &keeper->succession;
    struct relay *relay = &succession->current.relay;
    struct exits *exits = &keeper->holdings.exits;
    struct pollfd fds[LOCKS + MOST_LOCKS] = {
        [SIGNALS] = {.fd = keeper->signal_fd, .events = POLLIN},
        [EXITS] = {.fd = exits->fd, .events = POLLIN},
        [SUPERVISOR] = interest_in(relay),
        [CANDIDATE] = interest_in(&succession->candidate.relay),
    };
    for (size_t i = 0; i < keeper->lock_count; i++)
        fds[LOCKS + i] = (struct pollfd){.fd = keeper->locks[i], .events = POLLIN};
    int timeout = sooner(sweeper_timeout(&keeper->sweeper), succession_timeout(succession));
    await_work(keeper, fds, LOCKS + keeper->lock_count, sooner(timeout, exits_timeout(exits)));

    if (fds[SUPERVISOR].revents)
        take_orders(keeper, relay);
    if (fds[EXITS].revents)
        exits_read(exits);
    if (fds[SIGNALS].revents) {
        read_signals(keeper);
        holdings_reap(&keeper->holdings);
    }
    if (sweeper_may_reap(&keeper->sweeper))
        reap_orphans(keeper);
    succession_advance(succession);
    exits_tell(exits, relay);
    sweeper_run(&keeper->sweeper, &keeper->holdings, relay);
    relay_flush(relay);

    for (size_t i = 0; i < keeper->lock_count; i++)
        if (fds[LOCKS + i].revents)
            lock_answer(keeper->locks[i]);
}

/* ---- The end ---- */

/* After `helper & exec coppice`, the helper and its orphans are our children, but not ours. */
static bool is_ours(const struct keeper *keeper, const struct process *child)
{
    return !keeper->had_children || mark_read(keeper->sweeper.tree, child->pid);
}

/* Returns how many of our children there were. */
static size_t kill_children(const struct keeper *keeper)
{
    pid_list children = {0};
    size_t count = 0;
    orphans_list(getpid(), keeper->sweeper.tree, &children);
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

static void end_everything(struct keeper *keeper)
{
    uint64_t deadline = monotonic_ms() + KILL_PATIENCE_MS;
    size_t left;
    reap_orphans(keeper);
    while ((left = kill_children(keeper)) && ms_until(deadline) > 0) {
        poll(&(struct pollfd){.fd = keeper->signal_fd, .events = POLLIN}, 1, LOOK_AGAIN_MS);
        read_signals(keeper);
        reap_orphans(keeper);
    }
    if (left)
        keeper_say("%zu of the workers' processes survived SIGKILL; passing over them", left);
}

/* Before the first fork, so that each supervisor is born in the right place. */
static int take_cgroup(struct holdings *holdings)
{
    int delegation = cgroup_take();
    if (delegation >= 0) {
        int copy = dup(delegation);
        holdings_hold(holdings, copy,
                      &(struct relay_message){.value = copy, .text = bytes_of(CGROUP_HELD_AS)});
    }
    return delegation;
}

int keeper_run(char **argv)
{
    struct keeper keeper = {
        .sweeper.children_fd = proc_open_children(getpid(), getpid()),
        .sweeper.last_pid_fd = proc_open_last_pid(),
        .first_parent = getppid(),
        .had_terminal = has_terminal(),
        .ignores_hangup = take_over_signals(),
        .had_children = waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0,
        .signal_fd = open_signals(true),
    };
    platform_probe(getpid());
    struct file_limits files = raise_file_limit();
    holdings_init(&keeper.holdings, files.raised);
    int delegation = take_cgroup(&keeper.holdings);
    if (keeper.signal_fd < 0 ||
        !succession_open(&keeper.succession, argv, &keeper.holdings, files.given)) {
        keeper_say("cannot start the supervisor process: %s", strerror(errno));
        cgroup_give_back(&delegation);
        return EXIT_NOT_STARTED;
    }
    while (keeper.succession.reign != REIGN_OVER)
        serve_once(&keeper);

    holdings_end_children(&keeper.holdings);
    succession_close(&keeper.succession);
    end_everything(&keeper);
    cgroup_give_back(&delegation);
    holdings_free(&keeper.holdings);
    sweeper_free(&keeper.sweeper);
    return keeper.succession.exit_status;
}
