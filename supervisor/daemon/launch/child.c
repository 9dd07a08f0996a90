#include "daemon/launch/child.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "os/mark.h"
#include "os/orphans.h"

enum { EXIT_PATIENCE_MS = 100 };

enum child_phase { CHILD_RUNNING, CHILD_EXITED, CHILD_SWEEPING };

struct child {
    struct children *children;
    const struct child_handlers *handlers; /* null once disowned */
    void *context;
    char *cgroup; /* or null */
    int pid;
    int main;
    uint64_t main_started; /* 0 until it has followed one */
    bool is_main_named;
    int group_signal;        /* the last stop signal that its whole group got */
    uint64_t clean_up_began; /* the proc_moment() of its stop signal, unless that just ended it */
    uint32_t pipe;           /* the inode of its stderr */
    enum child_phase phase;
};

static void free_child(struct child *child)
{
    free(child->cgroup);
    free(child);
}

/* Takes over `name`. One stays busy only for a process that was moved there, or is slow to die. */
static void remove_cgroup(struct children *children, char *name)
{
    size_t left = 0;
    VEC_PUSH(&children->busy_cgroups, name);
    VEC_EACH (busy, &children->busy_cgroups) {
        if (cgroup_remove(children->delegation, *busy))
            free(*busy);
        else
            children->busy_cgroups.items[left++] = *busy;
    }
    children->busy_cgroups.count = left;
}

/* A child that could not exec lets us go on just before it leaves its cgroup. */
static void remove_unused_cgroup(struct children *children, char *name)
{
    for (int ms = 0; ms < EXIT_PATIENCE_MS && !cgroup_remove(children->delegation, name); ms++)
        poll(NULL, 0, 1);
    remove_cgroup(children, name);
}

static void finish(struct child *child, const char *left)
{
    const struct child_handlers *handlers = child->handlers;
    void *context = child->context;
    table_remove(&child->children->by_pid, &child->pid, sizeof child->pid);
    if (child->cgroup)
        remove_cgroup(child->children, child->cgroup);
    child->cgroup = NULL;
    free_child(child);
    if (handlers)
        handlers->on_gone(context, left);
}

static void on_status(struct child *child, struct exit_status status)
{
    child->phase = CHILD_EXITED;
    if (status.signal && !child->group_signal)
        child->clean_up_began = 0;
    if (child->handlers)
        child->handlers->on_exit(child->context, status);
    else
        child_sweep(child, SIGKILL, true);
}

static struct exit_status read_status(const struct relay_message *message)
{
    if (message->value == STATUS_UNKNOWN)
        return (struct exit_status){.is_unknown = true};
    return (struct exit_status){WEXITSTATUS(message->value), WTERMSIG(message->value),
                                .cpu_us = message->number};
}

void children_hear(struct children *children, const struct relay_message *message)
{
    struct child *child = table_get(&children->by_pid, &message->pid, sizeof message->pid);
    if (child && child->phase == CHILD_RUNNING && message->kind == RELAY_STATUS &&
        message->main == child->main) {
        on_status(child, read_status(message));
    } else if (child && child->phase == CHILD_SWEEPING && message->kind == RELAY_GONE) {
        char *left = xstrndup(message->text.data, message->text.size);
        finish(child, left);
        free(left);
    }
}

void children_open(struct children *children, uv_loop_t *loop, struct spawner *spawner)
{
    *children = (struct children){.loop = loop,
                                  .spawner = spawner,
                                  .last_pid_fd = proc_open_last_pid(),
                                  .delegation = kept_take(NULL, CGROUP_HELD_AS)};
}

void children_close(struct children *children)
{
    size_t cursor = 0;
    for (struct child *child; (child = table_next(&children->by_pid, &cursor));)
        free_child(child);
    table_free(&children->by_pid);
    VEC_FREE_ALL(&children->busy_cgroups);
    if (keeper_is_lost())
        cgroup_give_back(&children->delegation);
    fd_close(&children->delegation);
    fd_close(&children->last_pid_fd);
}

void children_write_off(struct children *children)
{
    pid_list pids = {0};
    size_t cursor = 0;
    for (struct child *child; (child = table_next(&children->by_pid, &cursor));)
        VEC_PUSH(&pids, child->pid);
    VEC_EACH (pid, &pids) {
        struct child *child = table_get(&children->by_pid, pid, sizeof *pid);
        if (child && child->phase == CHILD_RUNNING)
            on_status(child, (struct exit_status){.signal = SIGKILL});
        children_hear(children, &(struct relay_message){RELAY_GONE, *pid, .text = bytes_of("")});
    }
    VEC_FREE(&pids);
}

static struct child *add_child(struct children *children, int pid, uint32_t pipe,
                               const struct child_handlers *handlers, void *context)
{
    struct child *child = xmalloc(sizeof *child);
    *child = (struct child){.children = children,
                            .handlers = handlers,
                            .context = context,
                            .pid = pid,
                            .main = pid,
                            .pipe = pipe};
    table_put(&children->by_pid, &child->pid, sizeof child->pid, child);
    return child;
}

static bool has_moved(const struct child *child)
{
    return child->main != child->pid;
}

/* Unlike the child itself, a main process that is another may be reaped, and its pid reused. */
static bool read_main(const struct child *child, struct process *main)
{
    return proc_read(child->main, main) && main->started == child->main_started;
}

static uint32_t pipe_at(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) ? (uint32_t)status.st_ino : 0;
}

static char *name_cgroup(const struct children *children, const char *worker, uint64_t launch)
{
    return worker && children->delegation >= 0 ? cgroup_name(worker, launch) : NULL;
}

static bool spawn_in(struct children *children, const char *cgroup,
                     const struct cgroup_limits *limits, struct spawn_request request, int *pid,
                     struct buf *error)
{
    int fd = cgroup_make(children->delegation, cgroup, limits);
    if (fd < 0) {
        buf_printf(error, "cannot make its cgroup: %s", strerror(-fd));
        errno = -fd;
        return false;
    }
    request.cgroup = &fd;
    bool has_spawned = spawn(children->spawner, &request, pid, error);
    close(fd);
    return has_spawned;
}

struct child *child_start(struct children *children, struct spawn_request request,
                          const struct tenancy *tenancy, const struct child_handlers *handlers,
                          void *context, struct buf *error)
{
    int pid = 0;
    char *cgroup = tenancy ? name_cgroup(children, tenancy->name, tenancy->launch) : NULL;
    uint32_t pipe = pipe_at(request.descriptors[STDERR_FILENO]);
    /* Were we to tell the keeper, and die first, the worker would run unknown, and then twice. */
    keeper_expect_child(tenancy ? tenancy->launch : 0, pipe);
    request.first_of_all = keeper_introduce;
    request.ask_parent = keeper_fork_child;
    if (!(cgroup ? spawn_in(children, cgroup, &tenancy->limits, request, &pid, error)
                 : spawn(children->spawner, &request, &pid, error))) {
        int failure = errno;
        if (cgroup)
            remove_unused_cgroup(children, cgroup);
        if (pid > 0)
            keeper_tell((struct relay_message){RELAY_RELEASE, .pid = pid});
        errno = failure;
        return NULL;
    }
    struct child *child = add_child(children, pid, pipe, handlers, context);
    child->cgroup = cgroup;
    return child;
}

struct child *child_adopt(struct children *children, struct kept_child kept, const char *name,
                          bool has_exited, const struct child_handlers *handlers, void *context)
{
    struct child *child = add_child(children, kept.pid, kept.pipe, handlers, context);
    child->cgroup = name_cgroup(children, name, kept.launch);
    child->main = kept.main;
    child->main_started = kept.main_started;
    child->is_main_named = kept.is_named;
    if (has_exited)
        child->phase = CHILD_EXITED;
    else
        keeper_tell((struct relay_message){RELAY_ASK, .pid = child->pid});
    return child;
}

void children_clear_away(struct children *children, const char *name, uint64_t launch)
{
    char *cgroup = name_cgroup(children, name, launch);
    if (cgroup)
        remove_cgroup(children, cgroup);
}

void children_disown_kept(void *children, struct kept_child kept)
{
    /* The keeper may have released it since it made the list, so only the keeper may kill it. */
    child_adopt(children, kept, NULL, false, NULL, NULL);
    keeper_tell((struct relay_message){RELAY_KILL, .pid = kept.pid});
}

int child_pid(const struct child *child)
{
    return child->pid;
}

int child_main_pid(const struct child *child)
{
    return child->main;
}

bool child_has_exited(const struct child *child)
{
    return child->phase != CHILD_RUNNING;
}

bool child_main_is_named(const struct child *child)
{
    return child->is_main_named;
}

enum following child_follow(struct child *child, int nominee)
{
    struct relay_message order = {RELAY_FOLLOW, child->pid, .pipe = child->pipe, .main = nominee};
    struct relay_message answer;
    if (child->phase == CHILD_SWEEPING || !keeper_ask(order, &answer))
        return FOLLOWING_NOTHING_LEFT;
    if (answer.value == FOLLOWING_ACCEPTED) {
        child->main = answer.main;
        child->main_started = answer.main_started;
        child->is_main_named = nominee > 0;
        child->phase = CHILD_RUNNING;
    }
    return (enum following)answer.value;
}

struct cgroup_shortages child_shortages(const struct child *child)
{
    return child->cgroup ? cgroup_read_shortages(child->children->delegation, child->cgroup)
                         : (struct cgroup_shortages){0};
}

static bool writes_to_a_child(const struct children *children, int pid)
{
    uint32_t out = proc_pipe_at(pid, STDOUT_FILENO), err = proc_pipe_at(pid, STDERR_FILENO);
    size_t cursor = 0;
    for (const struct child *child;
         (out || err) && (child = table_next(&children->by_pid, &cursor));)
        if (child->pipe && (child->pipe == out || child->pipe == err))
            return true;
    return false;
}

/* See claim_login_session(). */
static bool shares_login_with_a_child(const struct children *children, int pid)
{
    pid_list others = {0};
    bool shares = false;
    if (children->delegation >= 0)
        cgroup_list_session(pid, &others);
    VEC_EACH (other, &others)
        shares |= table_get(&children->by_pid, other, sizeof *other) != NULL;
    VEC_FREE(&others);
    return shares;
}

void children_list_strays(const struct children *children, process_list *strays)
{
    pid_list orphans = {0};
    orphans_list(children->spawner->parent, children->spawner->tree, &orphans);
    VEC_EACH (pid, &orphans) {
        if (*pid == getpid() || table_get(&children->by_pid, pid, sizeof *pid))
            continue;
        struct process orphan;
        int owner = mark_find(children->spawner->tree, *pid);
        if (table_get(&children->by_pid, &owner, sizeof owner))
            continue;
        if (proc_read(*pid, &orphan) && !proc_is_dead(&orphan) &&
            !table_get(&children->by_pid, &orphan.session, sizeof orphan.session) &&
            !writes_to_a_child(children, *pid) && !shares_login_with_a_child(children, *pid))
            VEC_PUSH(strays, orphan);
    }
    VEC_FREE(&orphans);
}

int child_signal(struct child *child, int signal, bool to_group)
{
    if (child->phase != CHILD_RUNNING || keeper_is_lost())
        return -ESRCH;
    if (!has_moved(child))
        return to_group ? signal_group(child->pid, signal) : signal_child(child->pid, signal);
    struct process main;
    if (!read_main(child, &main))
        return -ESRCH;
    return to_group ? signal_group(main.group, signal) : proc_signal(&main, signal);
}

static void claim(struct child *child, int pid)
{
    keeper_tell((struct relay_message){RELAY_CLAIM, child->pid, .value = pid});
}

/* While their parents live, which may by now be all that shows whose they are. */
static void claim_unmarked(struct child *child)
{
    process_list family = {0};
    proc_list_family(child->pid, &family);
    if (has_moved(child) && read_main(child, &(struct process){0}))
        proc_list_family(child->main, &family);
    VEC_EACH (process, &family) {
        if (process->session != child->pid &&
            !mark_find(child->children->spawner->tree, process->pid))
            claim(child, process->pid);
    }
    VEC_FREE(&family);
}

/*
 * logind moves an su out of its cgroup, to a login session of its own. It cannot be the session in
 * which Coppice was started, since a Coppice that has a delegation is in none.
 */
static void claim_login_session(struct child *child)
{
    pid_list pids = {0};
    cgroup_list_session(child->pid, &pids);
    VEC_EACH (pid, &pids)
        claim(child, *pid);
    VEC_FREE(&pids);
}

void child_note_terminated(struct child *child, int signal, bool to_group)
{
    child->clean_up_began = proc_moment(child->children->last_pid_fd);
    if (to_group && !has_moved(child))
        child->group_signal = signal;
}

void child_terminate(struct child *child, int signal, bool to_group)
{
    /* Only if this signal may end an su or a sudo, since the search would slow a large stop. */
    if (child->phase == CHILD_RUNNING &&
        (to_group || !mark_read(child->children->spawner->tree, child->main)))
        claim_unmarked(child);
    child_note_terminated(child, signal, to_group);
    child_signal(child, signal, to_group);
    child_signal(child, SIGCONT, true);
}

void child_kill(struct child *child)
{
    child->group_signal = SIGKILL;
    if (child->cgroup)
        cgroup_kill(child->children->delegation, child->cgroup);
    if (has_moved(child))
        child_signal(child, SIGKILL, true);
    /* Once any supervisor has had it swept, or the keeper is lost, the pid may be anyone's. */
    if (child->phase != CHILD_RUNNING)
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
    if (child->cgroup)
        claim_login_session(child);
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
        proc_kill_family(has_moved(child) && read_main(child, &(struct process){0}) ? child->main
                                                                                    : child->pid);
    child_kill(child);
    child_sweep(child, SIGKILL, true);
}
