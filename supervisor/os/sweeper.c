#include "os/sweeper.h"

#include <signal.h>
#include <unistd.h>

#include "os/mark.h"

/* An orphan, or a process below one. Remembering it is what keeps it from a second signal. */
struct stray {
    int pid, owner;
    uint64_t started;
    uint32_t pipes[2]; /* its stdout and stderr, if it has no mark */
    int signal;        /* the last that it was sent */
    int swept_with;    /* the last that its whole family was sent */
    bool is_adopted;   /* it is our child, so its pid cannot pass to another process unseen */
};

struct sweep {
    int owner;
    int signal; /* 0 while it only holds claims */
    uint32_t pipe;
    bool group_has_signal;
    bool has_remains;
    pid_list touched;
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
        table_put(&sweeper->sweeps, &sweep->owner, sizeof sweep->owner, sweep);
    }
    return sweep;
}

void sweeper_begin(struct sweeper *sweeper, int owner, uint32_t pipe, int signal,
                   bool group_has_signal)
{
    struct sweep *sweep = owner > 1 ? sweep_for(sweeper, owner) : NULL;
    if (!sweep || sweep->signal)
        return;
    sweep->signal = signal;
    sweep->group_has_signal = group_has_signal;
    sweep->pipe = pipe;
    if (pipe)
        table_put(&sweeper->by_pipe, &sweep->pipe, sizeof sweep->pipe, sweep);
}

void sweeper_harden(struct sweeper *sweeper, int owner)
{
    struct sweep *sweep = lookup(&sweeper->sweeps, owner);
    if (sweep) {
        sweep->signal = SIGKILL;
        sweep->group_has_signal = false;
    }
}

void sweeper_forget(struct sweeper *sweeper, int pid)
{
    free(table_remove(&sweeper->strays, &pid, sizeof pid));
}

/* Its owner is 0 if it is new to us. */
static struct stray *stray_for(struct sweeper *sweeper, const struct process *process)
{
    struct stray *stray = lookup(&sweeper->strays, process->pid);
    if (stray && stray->started == process->started)
        return stray;
    sweeper_forget(sweeper, process->pid);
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
    stray_for(sweeper, &process)->owner = owner;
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
    stray->is_adopted = true;
    if (stray->owner || (stray->owner = mark_read(sweeper->tree, pid)))
        return stray;
    /* su and sudo reset the mark, and then start a session of their own. */
    stray->owner = process.session;
    stray->pipes[0] = proc_pipe_at(pid, STDOUT_FILENO);
    stray->pipes[1] = proc_pipe_at(pid, STDERR_FILENO);
    return stray;
}

static struct sweep *sweep_of(const struct sweeper *sweeper, const struct stray *orphan)
{
    struct sweep *sweep = lookup(&sweeper->sweeps, orphan->owner);
    for (size_t i = 0; !sweep && i < COUNT_OF(orphan->pipes); i++)
        sweep = table_get(&sweeper->by_pipe, &orphan->pipes[i], sizeof orphan->pipes[i]);
    return sweep && sweep->signal ? sweep : NULL;
}

static void signal_once(struct sweeper *sweeper, struct sweep *sweep, const struct process *process)
{
    struct stray *stray = stray_for(sweeper, process);
    if (stray->signal == sweep->signal)
        return;
    if (!stray->signal && !stray->is_adopted)
        VEC_PUSH(&sweep->touched, stray->pid);
    stray->owner = sweep->owner;
    stray->signal = sweep->signal;
    if (!sweep->group_has_signal || process->group != sweep->owner)
        proc_signal(process, sweep->signal);
    if (process->state == 'T' && sweep->signal != SIGKILL)
        proc_signal(process, SIGCONT);
}

static void signal_family(struct sweeper *sweeper, struct sweep *sweep, int pid)
{
    process_list family = {0};
    proc_list_family(pid, &family);
    /* No fork can outrun a signal to a whole group. A worker's sessions hold nobody else. */
    if (family.count && sweep->signal == SIGKILL && family.items[0].session != getsid(0))
        signal_group(family.items[0].group, SIGKILL);
    VEC_EACH (process, &family)
        signal_once(sweeper, sweep, process);
    VEC_FREE(&family);
}

static void end_sweep(struct sweeper *sweeper, int owner)
{
    struct sweep *sweep = table_remove(&sweeper->sweeps, &owner, sizeof owner);
    table_remove(&sweeper->by_pipe, &sweep->pipe, sizeof sweep->pipe);
    VEC_EACH (pid, &sweep->touched) {
        const struct stray *stray = lookup(&sweeper->strays, *pid);
        if (stray && stray->owner == owner)
            sweeper_forget(sweeper, *pid);
    }
    VEC_FREE(&sweep->touched);
    free(sweep);
}

static void visit_orphans(struct sweeper *sweeper)
{
    pid_list children = {0};
    proc_read_children(sweeper->children_fd, &children);
    VEC_EACH (pid, &children) {
        struct stray *orphan = adopt(sweeper, *pid);
        struct sweep *sweep = orphan ? sweep_of(sweeper, orphan) : NULL;
        if (!sweep)
            continue;
        sweep->has_remains = true;
        if (orphan->swept_with != sweep->signal) {
            orphan->swept_with = sweep->signal;
            signal_family(sweeper, sweep, *pid);
        }
    }
    VEC_FREE(&children);
}

void sweeper_run(struct sweeper *sweeper, pid_list *finished)
{
    if (!sweeper->sweeps.count)
        return;
    visit_orphans(sweeper);

    size_t first = finished->count, cursor = 0;
    for (struct sweep *sweep; (sweep = table_next(&sweeper->sweeps, &cursor));) {
        if (sweep->signal && !sweep->has_remains)
            VEC_PUSH(finished, sweep->owner);
        sweep->has_remains = false;
    }
    for (size_t i = first; i < finished->count; i++)
        end_sweep(sweeper, finished->items[i]);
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
    table_free(&sweeper->sweeps);
    table_free(&sweeper->by_pipe);
    table_free(&sweeper->strays);
}
