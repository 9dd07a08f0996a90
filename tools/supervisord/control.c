/* Starting, stopping and signalling processes, and writing to them. */
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/signals.h"
#include "supervisord/call.h"

/* Of what a process has yet to read. A pipe can hold no more. */
enum { STDIN_BYTES_MAX = 1 << 20, PIPE_SLACK = 8192 };

enum scope { ONE, GROUP, ALL };

struct action {
    const char *verb;
    /* For a group, the processes that it applies to. */
    bool (*applies)(const struct process *process);
    /* Each gives an answer, or an empty one if there is none yet. */
    struct answer (*refuse)(const struct call *call, struct task *task,
                            const struct process *process);
    struct answer (*judge)(const struct call *call, const struct task *task,
                           const struct process *process);
};

static const struct answer pending = {0};

static struct answer fault_of(const struct call *call, const struct process *process,
                              enum rpc_code code)
{
    char *name = call->gives_list ? process_full_name(process) : xstrdup(call_text(call, 0));
    struct answer answer = answer_fault(code, name);
    free(name);
    return answer;
}

/* ---- Start ---- */

static bool is_startable(const struct process *process)
{
    return !process_is_running(process);
}

static struct answer refuse_start(const struct call *call, struct task *task,
                                  const struct process *process)
{
    struct buf reason = {0};
    enum rpc_code fault = process_check_command(call->site, process, &reason);
    struct answer answer = fault ? answer_fault(fault, buf_text(&reason)) : pending;
    buf_free(&reason);
    if (fault)
        return answer;
    if (process_is_running(process))
        return fault_of(call, process, RPC_ALREADY_STARTED);
    if (process->history.state == PROCESS_STOPPING && call->waits)
        return fault_of(call, process, RPC_ABNORMAL_TERMINATION);
    /* What its last run left is still being ended, which is no stop of this one. */
    task->stops += process->history.course == COURSE_GOING || process->history.has_leftovers;
    task->delay = call->waits && process->startsecs > 0 ? process->startsecs : 0;
    return pending;
}

static struct answer judge_start(const struct call *call, const struct task *task,
                                 const struct process *process)
{
    const struct history *history = &process->history;
    bool has_started = history->starts != task->starts;
    if (!call->waits && (has_started || history->state == PROCESS_STOPPING))
        return answer_with(json_true());
    if (history->failures != task->failures)
        return fault_of(call, process, RPC_SPAWN_ERROR);
    if (history->runs != task->runs)
        return answer_with(json_true());
    if ((has_started && history->state != PROCESS_STARTING) ||
        (history->stops > task->stops && process_is_down(process)) ||
        call->site->mood != MOOD_RUNNING)
        return fault_of(call, process, RPC_ABNORMAL_TERMINATION);
    return pending;
}

/* ---- Stop ---- */

/* One that has exited and is about to be restarted must not slip through, nor a daemon that one has
 * left. */
static bool is_stoppable(const struct process *process)
{
    return process_is_running(process) || process->history.course == COURSE_COMING ||
           process->history.has_leftovers;
}

static struct answer refuse_stop(const struct call *call, struct task *task,
                                 const struct process *process)
{
    if (!is_stoppable(process))
        return fault_of(call, process, RPC_NOT_RUNNING);
    task->delay = call->waits && process->history.pid;
    return pending;
}

static struct answer judge_stop(const struct call *call, const struct task *task,
                                const struct process *process)
{
    bool is_under_way = !call->waits && process->history.state == PROCESS_STOPPING;
    return is_under_way || process->history.stops != task->stops ? answer_with(json_true())
                                                                 : pending;
}

/* ---- Signal ---- */

static bool is_signallable(const struct process *process)
{
    return process->history.pid;
}

static const char *signal_asked(const struct call *call)
{
    return call_text(call, json_array_size(call->params) - 1);
}

static struct answer refuse_signal(const struct call *call, struct task *task,
                                   const struct process *process)
{
    (void)task;
    bool is_probe = !strcmp(signal_asked(call), "0");
    if (!is_probe && !signal_from_name(signal_asked(call)))
        return answer_fault(RPC_BAD_SIGNAL, signal_asked(call));
    if (!is_signallable(process))
        return fault_of(call, process, RPC_NOT_RUNNING);
    if (is_probe)
        return answer_with(json_true());
    json_t *request = json_pack("{ss ss s[s]}", "verb", "signal", "signal", signal_asked(call),
                                "names", process->node);
    struct buf error = {0};
    struct answer answer = site_order(call->site, request, &error) ? answer_with(json_true())
                           : strstr(buf_text(&error), "has no process")
                               ? fault_of(call, process, RPC_NOT_RUNNING)
                               : answer_fault(RPC_FAILED, buf_text(&error));
    buf_free(&error);
    return answer;
}

/* ---- Any of them, for one process or many ---- */

static const struct action starting = {"start", is_startable, refuse_start, judge_start};
static const struct action stopping = {"stop", is_stoppable, refuse_stop, judge_stop};
static const struct action signalling = {"signal", is_signallable, refuse_signal, NULL};

static int by_delay(const void *left, const void *right)
{
    const struct task *a = left, *b = right;
    if (a->delay != b->delay)
        return a->delay < b->delay ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

static void conclude(struct call *call)
{
    if (!call->gives_list) {
        call->answer = call->tasks.items[0].answer;
        json_incref(call->answer.value);
        return;
    }
    if (call->tasks.count)
        qsort(call->tasks.items, call->tasks.count, sizeof(struct task), by_delay);
    call->answer = answer_with(json_array());
    VEC_EACH (task, &call->tasks) {
        json_incref(task->answer.value);
        json_array_append_new(call->answer.value,
                              result_for(task->name, task->group, task->answer));
    }
}

static void follow_tasks(struct call *call)
{
    bool is_done = true;
    VEC_EACH (task, &call->tasks) {
        if (task->answer.value)
            continue;
        const struct process *process =
            table_get_name(&call->site->config->processes_by_node, task->node);
        task->answer =
            process ? call->judge(call, task, process) : answer_fault(RPC_BAD_NAME, task->name);
        if (task->answer.fault && task->delay > 1)
            task->delay = 1;
        is_done = is_done && task->answer.value;
    }
    if (is_done)
        conclude(call);
}

static void add_task(struct call *call, const struct action *action, const struct process *process)
{
    const struct history *history = &process->history;
    struct task task = {xstrdup(process->node),
                        xstrdup(process->name),
                        xstrdup(process->group->name),
                        history->starts,
                        history->failures,
                        history->runs,
                        history->stops,
                        .position = call->tasks.count};
    task.answer = action->refuse(call, &task, process);
    VEC_PUSH(&call->tasks, task);
}

/* To the tree it still runs, so a start would do nothing. */
static bool needs_restart(const struct call *call, const struct action *action, const char *node)
{
    const struct process *process = table_get_name(&call->site->config->processes_by_node, node);
    return action == &starting && process->history.has_leftovers;
}

static void give_order(struct call *call, const struct action *action)
{
    json_t *nodes = json_array(), *restarted = json_array();
    VEC_EACH (task, &call->tasks)
        if (!task->answer.value)
            json_array_append_new(needs_restart(call, action, task->node) ? restarted : nodes,
                                  json_string(task->node));
    struct buf error = {0};
    bool is_done =
        site_order_each(call->site, json_pack("{ss}", "verb", action->verb), nodes, &error);
    if (!site_order_each(call->site, json_pack("{ss}", "verb", "restart"), restarted, &error) ||
        !is_done)
        VEC_EACH (task, &call->tasks)
            if (!task->answer.value)
                task->answer = answer_fault(RPC_FAILED, buf_text(&error));
    buf_free(&error);
}

static void act(struct call *call, const struct action *action, enum scope scope)
{
    const struct config *config = call->site->config;
    const struct process_group *named = NULL;
    struct process *one = NULL;
    if (scope == GROUP)
        named = table_get_name(&config->groups_by_name, call_text(call, 0));
    if (scope == GROUP ? !named
                       : scope == ONE && !config_find(config, call_text(call, 0), &named, &one)) {
        call_fail(call, RPC_BAD_NAME, call_text(call, 0));
        return;
    }
    call->waits = json_is_true(json_array_get(call->params, scope != ALL));
    call->gives_list = !one;
    if (one)
        add_task(call, action, one);
    VEC_EACH (group, &config->groups)
        for (size_t i = 0; !one && (!named || *group == named) && i < (*group)->processes.count;
             i++)
            if (action->applies(&(*group)->processes.items[i]))
                add_task(call, action, &(*group)->processes.items[i]);
    give_order(call, action);
    call->judge = action->judge;
    call->resume = follow_tasks;
}

void start_process(struct call *call)
{
    act(call, &starting, ONE);
}

void start_group(struct call *call)
{
    act(call, &starting, GROUP);
}

void start_all(struct call *call)
{
    act(call, &starting, ALL);
}

void stop_process(struct call *call)
{
    act(call, &stopping, ONE);
}

void stop_group(struct call *call)
{
    act(call, &stopping, GROUP);
}

void stop_all(struct call *call)
{
    act(call, &stopping, ALL);
}

void signal_process(struct call *call)
{
    act(call, &signalling, ONE);
}

void signal_whole_group(struct call *call)
{
    act(call, &signalling, GROUP);
}

void signal_all(struct call *call)
{
    act(call, &signalling, ALL);
}

/* ---- Stdin ---- */

/* The pipe grows to take all of it, so nothing waits here. Returns 0 or an errno. */
static int write_whole(int fd, struct bytes text)
{
    int unread = 0;
    ioctl(fd, FIONREAD, &unread);
    size_t needed = (size_t)unread + text.size + PIPE_SLACK;
    if (needed > STDIN_BYTES_MAX ||
        ((int)needed > fcntl(fd, F_GETPIPE_SZ) && fcntl(fd, F_SETPIPE_SZ, (int)needed) < 0))
        return ENOSPC;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    ssize_t written = write(fd, text.data, text.size);
    return written < 0 ? errno : (size_t)written < text.size ? ENOSPC : 0;
}

void send_stdin(struct call *call)
{
    const struct process *process = call_process(call);
    if (!process)
        return;
    if (!process->history.pid || process->history.state == PROCESS_STOPPING) {
        call_fail(call, RPC_NOT_RUNNING, call_text(call, 0));
        return;
    }
    int fds[3];
    json_t *request =
        json_pack("{ss sI}", "verb", "pipes", "launch", (json_int_t)process->history.launch);
    json_decref(site_ask(call->site, request, NULL, fds));
    struct bytes text = {call_text(call, 1), json_string_length(json_array_get(call->params, 1))};
    int error = fds[0] < 0 ? EPIPE : write_whole(fds[0], text);
    if (error == EPIPE)
        call_fail(call, RPC_NO_FILE, call_text(call, 0));
    else if (error)
        call_fail(call, RPC_FAILED, "more than 1 MB would be waiting for it to read");
    else
        call->answer = answer_with(json_true());
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fd_close(&fds[i]);
}
