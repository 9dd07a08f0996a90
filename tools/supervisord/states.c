/*
 * From a worker's launches to supervisord's states, with the events and log lines of each change.
 * Anything may be told twice, and a step may be left out, as when a feed begins again.
 */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/search_path.h"
#include "supervisord/site.h"

#define TOO_QUICK "Exited too quickly (process log may have details)"

/* So that a large tree is not walked for each of its processes. */
enum { TICK_MS = 10 };

bool process_is_running(const struct process *process)
{
    enum process_state state = process->history.state;
    return state == PROCESS_STARTING || state == PROCESS_RUNNING || state == PROCESS_BACKOFF;
}

bool process_is_down(const struct process *process)
{
    return process->history.course == COURSE_DOWN && !process->history.pid;
}

/* ---- Commands that cannot run ---- */

static bool find_at(const struct site *site, const struct process *process, const char *path,
                    struct stat *file)
{
    struct record settings = record_in(process->settings);
    char *directory = config_path(site->config, record_bytes(&settings, "directory"));
    char *whole = *path == '/' ? xstrdup(path) : xasprintf("%s/%s", directory, path);
    bool is_there = stat(whole, file) == 0;
    free(whole);
    free(directory);
    return is_there;
}

/* Null if it is nowhere. */
static char *find_program(const struct site *site, const struct process *process,
                          const char *program, struct stat *file)
{
    if (strchr(program, '/'))
        return find_at(site, process, program, file) ? xstrdup(program) : NULL;
    struct record place = record_in(process->place);
    char *search = record_text(&place, "path"), *found = NULL;
    if (!search)
        search = xstrdup(search_path_in(environ, DEFAULT_SEARCH_PATH));
    for (char *rest = search, *directory; !found && (directory = strsep(&rest, ":"));) {
        char *path = xasprintf("%s%s%s", directory, *directory ? "/" : "", program);
        if (find_at(site, process, path, file))
            found = path;
        else
            free(path);
    }
    free(search);
    return found;
}

enum rpc_code process_check_command(const struct site *site, const struct process *process,
                                    struct buf *reason)
{
    struct record place = record_in(process->place);
    struct stat file;
    char *program = record_text(&place, "program");
    char *path = program ? find_program(site, process, program, &file) : NULL;
    if (!path)
        buf_printf(reason, "can't find command '%s'", program ? program : "");
    else if (S_ISDIR(file.st_mode))
        buf_printf(reason, "command at '%s' is a directory", path);
    else if (!(file.st_mode & 0111))
        buf_printf(reason, "command at '%s' is not executable", path);
    enum rpc_code fault = !path ? RPC_NO_FILE : reason->length ? RPC_NOT_EXECUTABLE : 0;
    free(path);
    free(program);
    return fault;
}

/* ---- Changes ---- */

static void enter(const struct site *site, struct process *process, enum process_state state)
{
    static const enum notice_type types[] = {
        [PROCESS_STOPPED] = NOTICE_STOPPED,   [PROCESS_STARTING] = NOTICE_STARTING,
        [PROCESS_RUNNING] = NOTICE_RUNNING,   [PROCESS_BACKOFF] = NOTICE_BACKOFF,
        [PROCESS_STOPPING] = NOTICE_STOPPING, [PROCESS_EXITED] = NOTICE_EXITED,
        [PROCESS_FATAL] = NOTICE_FATAL};
    struct history *history = &process->history;
    enum process_state from = history->state;
    history->state = state;
    history->running_at = 0;
    history->starts += state == PROCESS_STARTING;
    history->failures += state == PROCESS_BACKOFF;
    history->runs += state == PROCESS_RUNNING;
    if (state == PROCESS_BACKOFF)
        history->tries++;
    else if (state == PROCESS_RUNNING || state == PROCESS_FATAL)
        history->tries = 0;

    char more[48] = "";
    if (state == PROCESS_STARTING || state == PROCESS_BACKOFF)
        snprintf(more, sizeof more, " tries:%u", history->tries);
    else if (state == PROCESS_EXITED)
        snprintf(more, sizeof more, " expected:%d pid:%d", !history->spawn_error, history->pid);
    else if (state != PROCESS_FATAL)
        snprintf(more, sizeof more, " pid:%d", history->pid);
    site_notify(site, types[state], "processname:%s groupname:%s from_state:%s%s", process->name,
                process->group->name, process_state_name(from), more);
}

static void set_error(struct process *process, char *text)
{
    free(process->history.spawn_error);
    process->history.spawn_error = text;
}

static void tell_of_launch(const struct site *site, const struct process *process)
{
    if (site->observer)
        site->observer->on_launch(site->observer->context, process);
}

static void start(const struct site *site, struct process *process, const json_t *item,
                  const char *time_key)
{
    struct history *history = &process->history;
    history->launch = (uint64_t)reply_number(item, "launch");
    history->pid = (int)reply_number(item, reply_number(item, "first_pid") ? "first_pid" : "pid");
    history->has_leftovers = false;
    history->start_ms = (uint64_t)reply_number(item, time_key);
    history->exit_status = 0;
    history->is_draining = false;
    set_error(process, NULL);
    enter(site, process, PROCESS_STARTING);
    if (history->pid)
        site_log(site, LEVEL_INFO, "spawned: '%s' with pid %d", process->name, history->pid);
}

static void succeed(const struct site *site, struct process *process)
{
    if (process->history.state != PROCESS_STARTING)
        return;
    enter(site, process, PROCESS_RUNNING);
    site_log(site, LEVEL_INFO,
             "success: %s entered RUNNING state, process has stayed up for > than %lld seconds "
             "(startsecs)",
             process->name, (long long)process->startsecs);
}

/* To Coppice, such a process is ready at once, so the time is taken here. */
static bool is_timed_here(const struct site *site, const struct process *process)
{
    return process->startsecs == 1 && !record_number(&site->config->daemon, "is_strict");
}

static void hear_of_readiness(struct site *site, struct process *process)
{
    struct history *history = &process->history;
    uint64_t lasted = wall_clock_ms() - history->start_ms;
    if (history->state != PROCESS_STARTING)
        return;
    if (!is_timed_here(site, process) || lasted >= 1000) {
        succeed(site, process);
        return;
    }
    history->running_at = monotonic_ms() + 1000 - lasted;
    if (!site->due_at)
        site->due_at = history->running_at;
}

void states_tick(struct site *site)
{
    uint64_t now = monotonic_ms(), next = UINT64_MAX;
    if (!site->due_at || site->due_at > now)
        return;
    VEC_EACH (group, &site->config->groups) {
        VEC_EACH (process, &(*group)->processes) {
            uint64_t at = process->history.running_at;
            if (at && at <= now)
                succeed(site, process);
            else if (at && at < next)
                next = at;
        }
    }
    site->due_at = next == UINT64_MAX ? 0 : next > now + TICK_MS ? next : now + TICK_MS;
}

static void begin_to_stop(const struct site *site, struct process *process, uint64_t time_ms)
{
    struct history *history = &process->history;
    if ((int64_t)(time_ms - history->start_ms) / 1000 >= process->startsecs)
        succeed(site, process);
    history->is_draining = false;
    if (history->state == PROCESS_STOPPING)
        return;
    enter(site, process, PROCESS_STOPPING);
    if (site->mood == MOOD_RUNNING)
        site_log(site, LEVEL_INFO, "waiting for %s to stop", process->name);
}

static void fail_to_spawn(const struct site *site, struct process *process, const json_t *item)
{
    struct buf reason = {0};
    bool is_command = process_check_command(site, process, &reason);
    site_log(site, LEVEL_INFO, "spawnerr: %s",
             is_command ? buf_text(&reason) : reply_text(item, "text"));
    /* supervisord finds any other fault, such as a missing directory, in a child that then exits.
     */
    if (!is_command) {
        buf_puts(&reason, TOO_QUICK);
        process->history.stop_ms = (uint64_t)reply_number(item, "time_ms");
    }
    set_error(process, buf_take(&reason));
    enter(site, process, PROCESS_BACKOFF);
}

static void exit_with(const struct site *site, struct process *process, int status, const char *how)
{
    bool is_expected = process_succeeds_with(process, status);
    succeed(site, process);
    process->history.exit_status = status;
    set_error(process, is_expected ? NULL : xasprintf("Bad exit code %d", status));
    enter(site, process, PROCESS_EXITED);
    site_log(site, is_expected ? LEVEL_INFO : LEVEL_WARN, "exited: %s (%s; %sexpected)",
             process->name, how, is_expected ? "" : "not ");
}

static void finish(const struct site *site, struct process *process, const json_t *item)
{
    struct history *history = &process->history;
    const char *signal = reply_text(item, "signal");
    int status = *signal ? -1 : (int)reply_number(item, "code");
    char *how =
        *signal ? xasprintf("terminated by SIG%s", signal) : xasprintf("exit status %d", status);
    bool is_expected = process_succeeds_with(process, status);
    history->stop_ms = (uint64_t)reply_number(item, "time_ms");
    if (reply_flag(item, "stopped") || history->state == PROCESS_STOPPING) {
        begin_to_stop(site, process, history->stop_ms);
        history->exit_status = status;
        enter(site, process, PROCESS_STOPPED);
        site_log(site, is_expected ? LEVEL_INFO : LEVEL_WARN, "stopped: %s (%s)", process->name,
                 how);
    } else if (reply_flag(item, "failed_start")) {
        set_error(process, xstrdup(TOO_QUICK));
        enter(site, process, PROCESS_BACKOFF);
        site_log(site, LEVEL_WARN, "exited: %s (%s; not expected)", process->name, how);
    } else {
        exit_with(site, process, status, how);
    }
    free(how);
}

/* To the tree, the daemon that it left has taken its place. To supervisord, it has exited. */
static void leave_daemon(const struct site *site, struct process *process)
{
    struct history *history = &process->history;
    json_t *codes = json_array();
    process_list_exit_codes(process, codes);
    /* Only a success leaves one. */
    int status =
        process_succeeds_with(process, 0) ? 0 : (int)json_integer_value(json_array_get(codes, 0));
    char *how = xasprintf("exit status %d", status);
    history->stop_ms = site->is_current ? wall_clock_ms() : history->start_ms;
    exit_with(site, process, status, how);
    history->pid = 0;
    history->has_leftovers = true;
    tell_of_launch(site, process);
    free(how);
    json_decref(codes);
}

static void hear_of_spawn(const struct site *site, struct process *process, const json_t *item,
                          uint64_t launch)
{
    struct history *history = &process->history;
    int pid = (int)reply_number(item, "pid");
    if (launch > history->launch) {
        start(site, process, item, "time_ms");
        tell_of_launch(site, process);
    }
    if (launch < history->launch || !history->pid || !pid || pid == history->pid)
        return;
    /* Before `startsecs` it is no exit, so the daemon is the program. As is a listener's. */
    bool has_run = history->state == PROCESS_RUNNING ||
                   (history->state == PROCESS_STARTING && process->startsecs < 1);
    if (has_run && !process->group->events && history->pid == reply_number(item, "first_pid"))
        leave_daemon(site, process);
    else
        history->pid = pid;
}

static void hear_of_end(const struct site *site, struct process *process, const json_t *item,
                        uint64_t launch)
{
    struct history *history = &process->history;
    /* In a rolling restart, the one that has been replaced. */
    if (launch < history->launch)
        return;
    if (launch > history->launch)
        start(site, process, item, "started_ms");
    if (history->pid)
        finish(site, process, item);
    else if (!history->has_leftovers)
        fail_to_spawn(site, process, item);
    history->has_leftovers = false;
    history->ended_launch = launch;
    history->pid = 0;
    history->is_draining = false;
    tell_of_launch(site, process);
}

static void hear_of_state(struct site *site, struct process *process, const char *state)
{
    struct history *history = &process->history;
    bool has_failed = !strcmp(state, "failed");
    enum course before = history->course;
    history->course = !strcmp(state, "running")    ? COURSE_UP
                      : !strcmp(state, "stopping") ? COURSE_GOING
                      : has_failed || !strcmp(state, "stopped") || !strcmp(state, "done")
                          ? COURSE_DOWN
                          : COURSE_COMING;
    /* After a stop, that is all there is to hear if somebody has started it again at once. */
    history->stops += history->course == COURSE_DOWN
                          ? before != COURSE_DOWN
                          : before == COURSE_GOING && history->course != COURSE_GOING &&
                                history->state == PROCESS_STOPPED;
    if (history->course == COURSE_UP)
        hear_of_readiness(site, process);
    if (history->course != COURSE_DOWN || history->state != PROCESS_BACKOFF)
        return;
    enter(site, process,
          has_failed || site->mood != MOOD_RUNNING ? PROCESS_FATAL : PROCESS_STOPPED);
    if (has_failed)
        site_log(site, LEVEL_INFO,
                 "gave up: %s entered FATAL state, too many start retries too quickly",
                 process->name);
}

void states_hear(struct site *site, struct process *process, const json_t *item)
{
    struct history *history = &process->history;
    uint64_t launch = (uint64_t)reply_number(item, "launch");
    bool is_current = launch == history->launch && history->pid;
    if (item_is(item, "state")) {
        hear_of_state(site, process, reply_text(item, "state"));
    } else if (item_is(item, "ended") && launch > history->ended_launch) {
        hear_of_end(site, process, item, launch);
    } else if (item_is(item, "spawned")) {
        hear_of_spawn(site, process, item, launch);
    } else if (item_is(item, "draining") && is_current) {
        history->is_draining = true;
    } else if (item_is(item, "signalled") && is_current) {
        begin_to_stop(site, process, wall_clock_ms());
    } else if (item_is(item, "killed") && is_current) {
        begin_to_stop(site, process, wall_clock_ms());
        site_log(site, LEVEL_WARN, "killing '%s' (%d) with SIGKILL", process->name, history->pid);
    }
}
