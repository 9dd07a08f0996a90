#include "daemon/launch/child.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/lifeline.h"
#include "os/mark.h"

/* Lifelines only matter if both of our processes are killed, so workers come first. */
enum { DESCRIPTORS_PER_LIFELINE = 16 };

enum child_phase { CHILD_RUNNING, CHILD_EXITED, CHILD_SWEEPING };

struct child {
    struct children *children;
    const struct child_handlers *handlers; /* null once disowned */
    void *context;
    struct watch exit;
    struct lifeline lifeline;
    int pid;
    int group_signal;        /* the last stop signal that its whole group got */
    uint64_t clean_up_began; /* the proc_moment() of its stop signal, unless that just ended it */
    uint32_t pipe;           /* the inode of its stderr */
    enum child_phase phase;
    bool has_claims;
};

static void free_child(struct child *child)
{
    struct children *children = child->children;
    watch_close(children->watcher, &child->exit);
    children->lifelines -= lifeline_cut(&child->lifeline);
    free(child);
}

static void finish(struct child *child, const char *left)
{
    const struct child_handlers *handlers = child->handlers;
    void *context = child->context;
    table_remove(&child->children->by_pid, &child->pid, sizeof child->pid);
    waitpid(child->pid, NULL, WNOHANG);
    free_child(child);
    if (handlers)
        handlers->on_gone(context, left);
}

static void on_swept(void *context, int pid, const char *left)
{
    struct children *children = context;
    struct child *child = table_get(&children->by_pid, &pid, sizeof pid);
    if (child && child->phase == CHILD_SWEEPING)
        finish(child, left);
}

void children_open(struct children *children, uv_loop_t *loop, struct keeper_link *link,
                   struct spawner *spawner)
{
    *children =
        (struct children){.loop = loop, .watcher = link->watcher, .link = link, .spawner = spawner};
    link->on_gone = on_swept;
    link->gone_context = children;
}

void children_close(struct children *children)
{
    size_t cursor = 0;
    for (struct child *child; (child = table_next(&children->by_pid, &cursor));)
        free_child(child);
    table_free(&children->by_pid);
}

void children_end_sweeps(struct children *children)
{
    pid_list pids = {0};
    size_t cursor = 0;
    for (struct child *child; (child = table_next(&children->by_pid, &cursor));)
        VEC_PUSH(&pids, child->pid);
    VEC_EACH (pid, &pids)
        on_swept(children, *pid, "");
    VEC_FREE(&pids);
}

static void on_pidfd(struct watch *watch)
{
    struct child *child = CONTAINER_OF(watch, struct child, exit);
    siginfo_t info = {0};
    /* While a debugger holds the dead process there is nothing to read; another edge follows. */
    if (waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && !info.si_pid)
        return;
    watch_close(child->children->watcher, watch);
    child->phase = CHILD_EXITED;
    struct exit_status status = {0};
    *(info.si_code == CLD_EXITED ? &status.code : &status.signal) = info.si_status;
    if (status.signal && !child->group_signal)
        child->clean_up_began = 0;
    if (child->handlers)
        child->handlers->on_exit(child->context, status);
    else
        child_sweep(child, SIGKILL, true);
}

static uint32_t pipe_at(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) ? (uint32_t)status.st_ino : 0;
}

struct child *child_start(struct children *children, const struct spawn_request *request,
                          const struct child_handlers *handlers, void *context, struct buf *error)
{
    struct spawned spawned;
    if (!spawn(children->spawner, request, &spawned, error))
        return NULL;

    struct child *child = xmalloc(sizeof *child);
    *child = (struct child){.children = children,
                            .handlers = handlers,
                            .context = context,
                            .lifeline = NO_LIFELINE,
                            .pid = spawned.pid,
                            .pipe = pipe_at(request->descriptors[STDERR_FILENO])};
    int failure =
        watch_open(children->watcher, &child->exit, spawned.pidfd, EPOLLIN | EPOLLET, on_pidfd);
    if (failure) {
        buf_printf(error, "cannot watch the new process: %s", strerror(-failure));
        signal_group(child->pid, SIGKILL);
        waitpid(child->pid, NULL, 0);
        free(child);
        errno = -failure;
        return NULL;
    }
    if (children->lifelines < children->spawner->descriptor_limit / DESCRIPTORS_PER_LIFELINE)
        children->lifelines += lifeline_tie(&child->lifeline, child->pid);
    table_put(&children->by_pid, &child->pid, sizeof child->pid, child);
    return child;
}

int child_pid(const struct child *child)
{
    return child->pid;
}

int child_signal(struct child *child, int signal, bool to_group)
{
    if (child->phase != CHILD_RUNNING)
        return -ESRCH;
    return to_group ? signal_group(child->pid, signal) : signal_child(child->pid, signal);
}

/* While their parents live, which may by now be all that shows whose they are. */
static void claim_unmarked(struct child *child)
{
    struct keeper_link *link = child->children->link;
    process_list family = {0};
    proc_list_family(child->pid, &family);
    VEC_EACH (process, &family) {
        if (process->session == child->pid || mark_read(link->keeper->tree, process->pid))
            continue;
        child->has_claims = true;
        keeper_link_send(link,
                         (struct relay_message){RELAY_CLAIM, child->pid, .value = process->pid});
    }
    VEC_FREE(&family);
}

void child_terminate(struct child *child, int signal, bool to_group)
{
    /* Only if this signal may end an su or a sudo, since the search would slow a large stop. */
    if (child->phase == CHILD_RUNNING &&
        (to_group || !mark_read(child->children->link->keeper->tree, child->pid)))
        claim_unmarked(child);
    child->clean_up_began = proc_moment();
    if (child_signal(child, signal, to_group) < 0)
        return;
    if (to_group)
        child->group_signal = signal;
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)child->pid, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 && info.si_pid)
        child_signal(child, SIGCONT, true);
}

void child_kill(struct child *child)
{
    child->group_signal = SIGKILL;
    signal_group(child->pid, SIGKILL);
    if (child->phase == CHILD_SWEEPING)
        keeper_link_send(child->children->link,
                         (struct relay_message){RELAY_KILL, .pid = child->pid});
}

void child_sweep(struct child *child, int signal, bool stays_down)
{
    struct keeper_link *link = child->children->link;
    if (child->phase != CHILD_EXITED)
        return;
    if (link->is_lost || !(child->has_claims || keeper_has_orphans(link->keeper))) {
        /* Finds nobody, unless there is no /proc to tell of orphans. */
        signal_group(child->pid, SIGKILL);
        finish(child, "");
        return;
    }
    struct relay_message order = {.kind = RELAY_SWEEP,
                                  .pid = child->pid,
                                  .value = signal,
                                  .pipe = child->pipe,
                                  .clean_up_began = child->clean_up_began,
                                  .stays_down = stays_down};
    if (child->group_signal == SIGKILL)
        order.value = SIGKILL;
    else if (child->group_signal == signal)
        order.kind = RELAY_SWEEP_OUTSIDE;
    child->phase = CHILD_SWEEPING;
    keeper_link_send(link, order);
}

void child_disown(struct child *child)
{
    child->handlers = NULL;
    /* A main process that SIGKILL cannot end would never hand its children to the keeper. */
    if (child->phase == CHILD_RUNNING)
        proc_kill_family(child->pid);
    child_kill(child);
    child_sweep(child, SIGKILL, true);
}
