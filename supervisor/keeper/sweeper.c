#include "keeper/sweeper.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/mark.h"
#include "os/orphans.h"

enum {
    /* With more orphans than this, reaping may wait for a share of them to die, or for so long. */
    MANY_ORPHANS = 64,
    BATCH_DIVISOR = 8,
    BATCH_MS = 100,
    /* Processes that keep forking and dying cannot hold the keeper in a search. */
    MOST_SEARCHES = 16,
    MOST_ANCESTORS = 1024,
};

/* An orphan, or a process below one. Remembering it is what keeps it from a second signal. */
struct stray {
    int pid, owner;
    uint64_t started;
    uint32_t pipes[2]; /* its stdout and stderr, if it has no mark */
    int signal;        /* the last that it was sent */
    int swept_with;    /* the last that its whole family was sent */
    bool cleans_up;    /* it handles that signal */
    bool is_adopted;   /* it is our child, so its pid cannot pass to another process unseen */
    bool is_dead;      /* since before the list of children was last read */
};

struct sweep {
    struct relay_message order; /* its signal is 0 while it only holds claims */
    int owner;
    bool is_owner_dead; /* it may outlive a main process that is another */
    int owner_swept_with;
    char first_left[PROC_NAME_BYTES];
    pid_list touched;
};

/* The orphans that have one owner, or write to one pipe. */
struct brood {
    int key;
    pid_list pids;
};

static void *lookup(const struct table *table, int pid)
{
    return table_get(table, &pid, sizeof pid);
}

static struct sweep *sweep_for(struct sweeper *sweeper, int owner)
{
    struct sweep *sweep = lookup(&sweeper->sweeps, owner);
    if (!sweep) {
        sweep = xmalloc(sizeof *sweep);
        *sweep = (struct sweep){.owner = owner};
        table_put(&sweeper->sweeps, &sweep->owner, sizeof owner, sweep);
    }
    return sweep;
}

void sweeper_begin(struct sweeper *sweeper, const struct relay_message *order)
{
    struct sweep *sweep = order->pid > 1 ? sweep_for(sweeper, order->pid) : NULL;
    if (!sweep || sweep->order.value)
        return;
    sweep->order = *order;
    VEC_PUSH(&sweeper->active, sweep);
}

void sweeper_harden(struct sweeper *sweeper, int owner)
{
    struct sweep *sweep = lookup(&sweeper->sweeps, owner);
    if (sweep && sweep->order.value) {
        sweep->order.value = SIGKILL;
        sweep->order.kind = RELAY_SWEEP;
    }
}

static void free_broods(struct table *broods)
{
    size_t cursor = 0;
    for (struct brood *brood; (brood = table_next(broods, &cursor));) {
        VEC_FREE(&brood->pids);
        free(brood);
    }
    table_free(broods);
}

static void forget_list(struct sweeper *sweeper)
{
    free_broods(&sweeper->orphans.by_owner);
    free_broods(&sweeper->orphans.by_pipe);
    memset(&sweeper->orphans, 0, sizeof sweeper->orphans);
}

static void forget_stray(struct sweeper *sweeper, int pid)
{
    free(table_remove(&sweeper->strays, &pid, sizeof pid));
}

void sweeper_forget(struct sweeper *sweeper, int pid)
{
    forget_stray(sweeper, pid);
    forget_list(sweeper);
}

/* Its owner is 0 if it is new to us. */
static struct stray *stray_for(struct sweeper *sweeper, const struct process *process)
{
    struct stray *stray = lookup(&sweeper->strays, process->pid);
    if (stray && stray->started == process->started)
        return stray;
    forget_stray(sweeper, process->pid);
    stray = xmalloc(sizeof *stray);
    *stray = (struct stray){.pid = process->pid, .started = process->started};
    table_put(&sweeper->strays, &stray->pid, sizeof stray->pid, stray);
    return stray;
}

void sweeper_claim(struct sweeper *sweeper, int owner, int pid)
{
    struct process process;
    if (owner <= 1 || !proc_read(pid, &process))
        return;
    struct stray *stray = stray_for(sweeper, &process);
    stray->owner = owner;
    if (stray->is_adopted)
        forget_list(sweeper);
    VEC_PUSH(&sweep_for(sweeper, owner)->touched, pid);
}

static struct stray *adopt(struct sweeper *sweeper, int pid)
{
    struct stray *stray = lookup(&sweeper->strays, pid);
    struct process process;
    if (stray && stray->is_adopted)
        return stray;
    if (!proc_read(pid, &process))
        return NULL;
    stray = stray_for(sweeper, &process);
    stray->is_adopted = process.parent == getpid();
    if (stray->owner || (stray->owner = mark_find(sweeper->tree, pid)))
        return stray;
    /* su and sudo reset the mark, and then start a session of their own. */
    stray->owner = process.session;
    stray->pipes[0] = proc_pipe_at(pid, STDOUT_FILENO);
    stray->pipes[1] = proc_pipe_at(pid, STDERR_FILENO);
    return stray;
}

static void add_to_brood(struct table *broods, int key, int pid)
{
    struct brood *brood = lookup(broods, key);
    if (!brood) {
        brood = xmalloc(sizeof *brood);
        *brood = (struct brood){.key = key};
        table_put(broods, &brood->key, sizeof brood->key, brood);
    }
    VEC_PUSH(&brood->pids, pid);
}

/* The kernel adds orphans at the end of the list, so this reads only those that are new. */
static void read_new_orphans(struct sweeper *sweeper, pid_list *pids)
{
    if (!sweeper->orphans.offset)
        sweeper->orphans.since = monotonic_ms();
    sweeper->orphans.offset =
        proc_read_later_children(sweeper->children_fd, sweeper->orphans.offset, pids);
    sweeper->orphans.count += pids->count;
}

/* Those that init has reaped, of which nobody tells us. */
static void forget_vanished(struct sweeper *sweeper)
{
    size_t cursor = 0;
    for (const struct brood *brood; (brood = table_next(&sweeper->orphans.by_owner, &cursor));)
        VEC_EACH (pid, &brood->pids)
            if (!proc_read(*pid, &(struct process){0}))
                forget_stray(sweeper, *pid);
}

static bool is_child(int pid, int options)
{
    return waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT | options) == 0;
}

/* Where the kernel has no list, all are sought anew each time. */
static void search_for_orphans(struct sweeper *sweeper, pid_list *pids)
{
    forget_vanished(sweeper);
    forget_list(sweeper);
    pid_list found = {0};
    orphans_list(getpid(), sweeper->tree, &found);
    /* Another thread's are workers and supervisors; see keeper/forker.h. */
    VEC_EACH (pid, &found)
        if (!is_child(*pid, 0) || is_child(*pid, __WNOTHREAD))
            VEC_PUSH(pids, *pid);
    VEC_FREE(&found);
}

static void list_orphans(struct sweeper *sweeper)
{
    pid_list children = {0};
    if (orphans_have_list())
        read_new_orphans(sweeper, &children);
    else
        search_for_orphans(sweeper, &children);
    VEC_EACH (pid, &children) {
        const struct stray *orphan = adopt(sweeper, *pid);
        if (!orphan)
            continue;
        add_to_brood(&sweeper->orphans.by_owner, orphan->owner, *pid);
        for (size_t i = 0; i < COUNT_OF(orphan->pipes); i++) {
            if (orphan->pipes[i])
                add_to_brood(&sweeper->orphans.by_pipe, (int)orphan->pipes[i], *pid);
        }
    }
    VEC_FREE(&children);
}

/* It was born once a process had begun to clean up, and not to one that the signal just ends. */
static bool is_part_of_clean_up(const struct sweeper *sweeper, const struct sweep *sweep,
                                const struct process *process)
{
    const struct stray *parent = lookup(&sweeper->strays, process->parent);
    return sweep->order.value != SIGKILL && sweep->order.number &&
           proc_is_born_after(process, sweep->order.number) &&
           !(parent && parent->signal && !parent->cleans_up);
}

static void signal_once(struct sweeper *sweeper, struct sweep *sweep, const struct process *process)
{
    struct relay_message *order = &sweep->order;
    if (is_part_of_clean_up(sweeper, sweep, process))
        return;
    struct stray *stray = stray_for(sweeper, process);
    if (stray->signal == order->value)
        return;
    if (!stray->signal && !stray->is_adopted)
        VEC_PUSH(&sweep->touched, stray->pid);
    if (!sweep->first_left[0] && !proc_is_dead(process))
        memcpy(sweep->first_left, process->name, sizeof process->name);
    stray->owner = order->pid;
    stray->signal = order->value;
    stray->cleans_up = proc_handles(process, order->value);
    if (stray->cleans_up && !order->number)
        order->number = proc_moment(sweeper->last_pid_fd);
    if (order->kind == RELAY_SWEEP || process->group != order->pid)
        proc_signal(process, order->value);
    if (process->state == 'T' && order->value != SIGKILL)
        proc_signal(process, SIGCONT);
}

static void signal_family(struct sweeper *sweeper, struct sweep *sweep, int pid)
{
    process_list family = {0};
    proc_list_family(pid, &family);
    /* No fork can outrun a signal to a whole group. A worker's sessions hold nobody else. */
    if (family.count && sweep->order.value == SIGKILL && family.items[0].session != getsid(0))
        signal_group(family.items[0].group, SIGKILL);
    VEC_EACH (process, &family)
        signal_once(sweeper, sweep, process);
    VEC_FREE(&family);
}

static bool has_exited(int child)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 &&
           info.si_pid;
}

static bool is_owned(const struct stray *orphan, const struct relay_message *order)
{
    return orphan &&
           (orphan->owner == order->pid ||
            (order->pipe && (orphan->pipes[0] == order->pipe || orphan->pipes[1] == order->pipe)));
}

/* Returns whether it met one that has died, whose children the list may lack. */
static bool seek_oldest(struct sweeper *sweeper, const struct brood *brood,
                        const struct stray **oldest)
{
    bool has_met_dead = false;
    for (size_t i = 0; brood && i < brood->pids.count; i++) {
        struct stray *orphan = lookup(&sweeper->strays, brood->pids.items[i]);
        if (!orphan || orphan->is_dead)
            continue;
        if (has_exited(orphan->pid)) {
            orphan->is_dead = has_met_dead = true;
            sweeper->orphans.dead++;
        } else if (!*oldest || orphan->started < (*oldest)->started) {
            *oldest = orphan;
        }
    }
    return has_met_dead;
}

static int oldest_orphan(struct sweeper *sweeper, const struct relay_message *order)
{
    const struct stray *oldest = NULL;
    bool is_unsure = true;
    for (int search = 0; !oldest && is_unsure && search < MOST_SEARCHES; search++) {
        list_orphans(sweeper);
        is_unsure = seek_oldest(sweeper, lookup(&sweeper->orphans.by_owner, order->pid), &oldest);
        is_unsure |=
            seek_oldest(sweeper, lookup(&sweeper->orphans.by_pipe, (int)order->pipe), &oldest);
    }
    return oldest ? oldest->pid : 0;
}

/* The child of ours that it is, or is below; or 0. */
static int top_ancestor(int pid)
{
    struct process process = {.parent = pid};
    for (int steps = 0; steps < MOST_ANCESTORS; steps++) {
        if (process.parent == getpid())
            return process.pid;
        /* If an ancestor has just ended, the line has changed. */
        if (process.parent <= 1 ||
            (!proc_read(process.parent, &process) && !proc_read(pid, &process)))
            break;
    }
    return 0;
}

bool sweeper_find_nominee(struct sweeper *sweeper, const struct relay_message *order,
                          struct process *nominee)
{
    if (order->main == NOMINEE_OLDEST_LEFT) {
        /* One that init has adopted may be reaped as we look. */
        int oldest = oldest_orphan(sweeper, order);
        return oldest &&
               (proc_read(oldest, nominee) || proc_read(oldest_orphan(sweeper, order), nominee));
    }
    if (!proc_read(order->main, nominee) || proc_is_dead(nominee))
        return false;
    if (refused.subreaper && mark_read(sweeper->tree, order->main) == order->pid)
        return true;
    int top = top_ancestor(order->main);
    list_orphans(sweeper);
    return top == order->pid || is_owned(lookup(&sweeper->strays, top), order);
}

bool sweeper_has_left(struct sweeper *sweeper, const struct relay_message *order)
{
    return !has_exited(order->pid) || oldest_orphan(sweeper, order);
}

/* Before the list of orphans is read, to which its death adds. */
static void visit_owner(struct sweeper *sweeper, struct sweep *sweep,
                        const struct holdings *holdings)
{
    if (sweep->is_owner_dead)
        return;
    const struct main_process *main = holdings_main(holdings, sweep->owner);
    sweep->is_owner_dead = !main || main->pid == sweep->owner || has_exited(sweep->owner);
    if (!sweep->is_owner_dead && sweep->owner_swept_with != sweep->order.value) {
        sweep->owner_swept_with = sweep->order.value;
        signal_family(sweeper, sweep, sweep->owner);
    }
}

/* Returns whether anything may remain of it. */
static bool visit_brood(struct sweeper *sweeper, struct sweep *sweep, const struct brood *brood)
{
    bool has_remains = false;
    for (size_t i = 0; brood && i < brood->pids.count; i++) {
        struct stray *orphan = lookup(&sweeper->strays, brood->pids.items[i]);
        if (!orphan || orphan->is_dead)
            continue;
        has_remains = true;
        if (sweeper->owes_reaping && has_exited(orphan->pid)) {
            /* Its own children may have come to us since the list was read. */
            orphan->is_dead = sweeper->must_run_again = true;
            sweeper->orphans.dead++;
        } else if (orphan->swept_with != sweep->order.value) {
            orphan->swept_with = sweep->order.value;
            signal_family(sweeper, sweep, orphan->pid);
        }
    }
    return has_remains;
}

static void end_sweep(struct sweeper *sweeper, struct sweep *sweep)
{
    int owner = sweep->owner;
    table_remove(&sweeper->sweeps, &owner, sizeof owner);
    VEC_EACH (pid, &sweep->touched) {
        const struct stray *stray = lookup(&sweeper->strays, *pid);
        if (stray && stray->owner == owner)
            forget_stray(sweeper, *pid);
    }
    VEC_FREE(&sweep->touched);
    free(sweep);
}

void sweeper_run(struct sweeper *sweeper, struct holdings *holdings, struct relay *relay)
{
    sweeper->must_run_again = false;
    if (!sweeper->active.count)
        return;
    VEC_EACH (sweep, &sweeper->active)
        visit_owner(sweeper, *sweep, holdings);
    list_orphans(sweeper);

    size_t kept = 0;
    VEC_EACH (it, &sweeper->active) {
        struct sweep *sweep = *it;
        const struct brood *marked = lookup(&sweeper->orphans.by_owner, sweep->order.pid);
        const struct brood *writers = lookup(&sweeper->orphans.by_pipe, (int)sweep->order.pipe);
        bool has_remains = visit_brood(sweeper, sweep, marked);
        if (visit_brood(sweeper, sweep, writers) || has_remains || !sweep->is_owner_dead) {
            sweeper->active.items[kept++] = sweep;
        } else {
            relay_queue(relay, (struct relay_message){RELAY_GONE, sweep->owner,
                                                      .text = bytes_of(sweep->first_left)});
            holdings_release(holdings, sweep->owner);
            end_sweep(sweeper, sweep);
        }
    }
    sweeper->active.count = kept;
}

bool sweeper_may_reap(struct sweeper *sweeper)
{
    sweeper->owes_reaping = sweeper->orphans.count > MANY_ORPHANS &&
                            sweeper->orphans.dead < sweeper->orphans.count / BATCH_DIVISOR &&
                            ms_until(sweeper->orphans.since + BATCH_MS) > 0;
    /* A replacement would take a zombie that its pid file names for a running copy. */
    VEC_EACH (sweep, &sweeper->active)
        sweeper->owes_reaping &= (*sweep)->order.stays_down;
    return !sweeper->owes_reaping;
}

int sweeper_timeout(const struct sweeper *sweeper)
{
    if (sweeper->must_run_again)
        return 0;
    if (refused.subreaper && sweeper->active.count)
        return LOOK_AGAIN_MS;
    return sweeper->owes_reaping ? ms_until(sweeper->orphans.since + BATCH_MS) : -1;
}

void sweeper_free(struct sweeper *sweeper)
{
    size_t cursor = 0;
    for (struct sweep *sweep; (sweep = table_next(&sweeper->sweeps, &cursor));) {
        VEC_FREE(&sweep->touched);
        free(sweep);
    }
    cursor = 0;
    for (struct stray *stray; (stray = table_next(&sweeper->strays, &cursor));)
        free(stray);
    forget_list(sweeper);
    VEC_FREE(&sweeper->active);
    table_free(&sweeper->sweeps);
    table_free(&sweeper->strays);
}
