#include "daemon/launch/child.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/mark.h"

enum child_phase { CHILD_RUNNING, CHILD_EXITED, CHILD_SWEEPING };

struct child {
    struct children *children;
    const struct child_handlers *handlers; /* null once disowned */
    void *context;
    struct watch exit;
    int pid;
    int group_signal;        /* the last stop signal that its whole group got */
    uint64_t clean_up_began; /* the proc_moment() of its stop signal, unless that just ended it */
    uint32_t pipe;           /* the inode of its stderr */
    enum child_phase phase;
};

static void free_child(struct child *child)
{
    watch_close(&child->exit);
    free(child);
}

static void finish(struct child *child, const char *left)
{
    const struct child_handlers *handlers = child->handlers;
    void *context = child->context;
    table_remove(&child->children->by_pid, &child->pid, sizeof child->pid);
    free_child(child);
    if (handlers)
        handlers->on_gone(context, left);
}

static void on_status(struct child *child, struct exit_status status)
{
    watch_close(&child->exit);
    child->phase = CHILD_EXITED;
    if (status.signal && !child->group_signal)
        child->clean_up_began = 0;
    if (child->handlers)
        child->handlers->on_exit(child->context, status);
    else
        child_sweep(child, SIGKILL, true);
}

void children_hear(struct children *children, const struct relay_message *message)
{
    struct child *child = table_get(&children->by_pid, &message->pid, sizeof message->pid);
    if (child && child->phase == CHILD_RUNNING && message->kind == RELAY_STATUS) {
        on_status(child, (struct exit_status){WEXITSTATUS(message->value), WTERMSIG(message->value),
                                              message->number});
    } else if (child && child->phase == CHILD_SWEEPING && message->kind == RELAY_GONE) {
        char *left = xstrndup(message->text.data, message->text.size);
        finish(child, left);
        free(left);
    }
}

void children_open(struct children *children, uv_loop_t *loop, struct spawner *spawner)
{
    *children = (struct children){.loop = loop,

                                  .spawner = spawner};
}

void children_close(struct children *children)
{
    size_t cursor = 0;
    for (struct child *child; (child = table_next(&children->by_pid, &cursor));)
        free_child(child);
    table_free(&children->by_pid);
}

void children_write_off(struct children *children)
{
    pid_list pids = {0};
    size_t cursor = 0;
    for (struct child *child; (child = table_next(&children->by_pid, &cursor));)
        VEC_PUSH(&pids, child->pid);
    VEC_EACH (pid, &pids) {
        children_hear(children, &(struct relay_message){RELAY_STATUS, *pid, .value = SIGKILL});
        children_hear(children, &(struct relay_message){RELAY_GONE, *pid, .text = bytes_of("")});
    }
    VEC_FREE(&pids);
}

static void ask_for_status(struct watch *watch)
{
    struct child *child = CONTAINER_OF(watch, struct child, exit);
    watch_close(watch);
    keeper_tell((struct relay_message){RELAY_ASK, .pid = child->pid});
}

static struct child *add_child(struct children *children, int pid, uint32_t pipe,
                               const struct child_handlers *handlers, void *context)
{
    struct child *child = xmalloc(sizeof *child);
    *child = (struct child){.children = children,
                            .handlers = handlers,
                            .context = context,
                            .exit = NO_WATCH,
                            .pid = pid,
                            .pipe = pipe};
    table_put(&children->by_pid, &child->pid, sizeof child->pid, child);
    return child;
}

/* With no pidfd we ask at once, and the keeper looks again at each SIGCHLD, which is slower. */
static void await_exit(struct child *child, int pidfd)
{
    if (pidfd < 0 ||
        watch_open(child->children->loop, &child->exit, pidfd, UV_READABLE, ask_for_status))
        ask_for_status(&child->exit);
}

static uint32_t pipe_at(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) ? (uint32_t)status.st_ino : 0;
}

struct child *child_start(struct children *children, struct spawn_request request, uint64_t launch,
                          const struct child_handlers *handlers, void *context, struct buf *error)
{
    struct spawned spawned;
    uint32_t pipe = pipe_at(request.descriptors[STDERR_FILENO]);
    /* Were we to tell the keeper, and die first, the worker would run unknown, and then twice. */
    keeper_expect_child(launch, pipe);
    request.first_of_all = keeper_introduce;
    if (!spawn(children->spawner, &request, &spawned, error)) {
        if (spawned.pid > 0)
            keeper_tell((struct relay_message){RELAY_RELEASE, .pid = spawned.pid});
        return NULL;
    }
    struct child *child = add_child(children, spawned.pid, pipe, handlers, context);
    await_exit(child, spawned.pidfd);
    return child;
}

struct child *child_adopt(struct children *children, struct kept_child kept, bool has_exited,
                          const struct child_handlers *handlers, void *context)
{
    struct child *child = add_child(children, kept.pid, kept.pipe, handlers, context);
    if (has_exited)
        child->phase = CHILD_EXITED;
    else
        await_exit(child, (int)syscall(SYS_pidfd_open, kept.pid, 0));
    return child;
}

void children_disown_kept(void *children, struct kept_child kept)
{
    child_disown(child_adopt(children, kept, false, NULL, NULL));
}

int child_pid(const struct child *child)
{
    return child->pid;
}

int child_signal(struct child *child, int signal, bool to_group)
{
    if (child->phase != CHILD_RUNNING || keeper_is_lost())
        return -ESRCH;
    return to_group ? signal_group(child->pid, signal) : signal_child(child->pid, signal);
}

/* While their parents live, which may by now be all that shows whose they are. */
static void claim_unmarked(struct child *child)
{
    process_list family = {0};
    proc_list_family(child->pid, &family);
    VEC_EACH (process, &family) {
        if (process->session == child->pid ||
            mark_read(child->children->spawner->tree, process->pid))
            continue;
        keeper_tell((struct relay_message){RELAY_CLAIM, child->pid, .value = process->pid});
    }
    VEC_FREE(&family);
}

void child_note_terminated(struct child *child, int signal, bool to_group)
{
    child->clean_up_began = proc_moment();
    if (to_group)
        child->group_signal = signal;
}

void child_terminate(struct child *child, int signal, bool to_group)
{
    /* Only if this signal may end an su or a sudo, since the search would slow a large stop. */
    if (child->phase == CHILD_RUNNING &&
        (to_group || !mark_read(child->children->spawner->tree, child->pid)))
        claim_unmarked(child);
    child_note_terminated(child, signal, to_group);
    child_signal(child, signal, to_group);
    child_signal(child, SIGCONT, true);
}

void child_kill(struct child *child)
{
    child->group_signal = SIGKILL;
    /* Once it is swept, or the keeper is lost, the pid may be anyone's. */
    if (child->phase == CHILD_SWEEPING)
        keeper_tell((struct relay_message){RELAY_KILL, .pid = child->pid});
    else if (!keeper_is_lost())
        signal_group(child->pid, SIGKILL);
}

void child_sweep(struct child *child, int signal, bool stays_down)
{
    if (child->phase != CHILD_EXITED)
        return;
    if (keeper_is_lost()) {
        finish(child, "");
        return;
    }
    struct relay_message order = {.kind = RELAY_SWEEP,
                                  .pid = child->pid,
                                  .value = signal,
                                  .pipe = child->pipe,
                                  .number = child->clean_up_began,
                                  .stays_down = stays_down};
    if (child->group_signal == SIGKILL)
        order.value = SIGKILL;
    else if (child->group_signal == signal)
        order.kind = RELAY_SWEEP_OUTSIDE;
    child->phase = CHILD_SWEEPING;
    keeper_tell(order);
}

void child_disown(struct child *child)
{
    child->handlers = NULL;
    /* A main process that SIGKILL cannot end would never hand its children to the keeper. */
    if (child->phase == CHILD_RUNNING && !keeper_is_lost())
        proc_kill_family(child->pid);
    child_kill(child);
    child_sweep(child, SIGKILL, true);
}
