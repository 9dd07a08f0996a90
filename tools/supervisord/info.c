/* The methods that describe processes. */
#include <signal.h>
#include <time.h>

#include "base/signals.h"
#include "base/text.h"
#include "supervisord/call.h"
#include "wire/json_text.h"

static void describe(const struct process *process, time_t now, struct buf *out)
{
    const struct history *history = &process->history;
    switch (history->state) {
    case PROCESS_RUNNING: {
        long long up = now - (time_t)(history->start_ms / 1000);
        up = up < 0 ? 0 : up;
        buf_printf(out, "pid %d, uptime ", history->pid);
        if (up >= 86400)
            buf_printf(out, "%lld day%s, ", up / 86400, plural((uint64_t)up / 86400));
        buf_printf(out, "%lld:%02lld:%02lld", up % 86400 / 3600, up % 3600 / 60, up % 60);
        break;
    }
    case PROCESS_BACKOFF:
    case PROCESS_FATAL:
        buf_puts(out, history->spawn_error ? history->spawn_error : "unknown error");
        break;
    case PROCESS_STOPPED:
    case PROCESS_EXITED: {
        char text[32] = "Not started";
        struct tm local;
        if (history->start_ms && localtime_r(&(time_t){(time_t)(history->stop_ms / 1000)}, &local))
            strftime(text, sizeof text, "%b %d %I:%M %p", &local);
        buf_puts(out, text);
        break;
    }
    case PROCESS_STARTING:
    case PROCESS_STOPPING:
    case PROCESS_UNKNOWN:
        break;
    }
}

static void put(json_t *object, const char *key, json_t *value)
{
    json_object_set_new_nocheck(object, key, value);
}

static void put_text(json_t *object, const char *key, const char *text)
{
    put(object, key, json_from_text(text));
}

static void put_bytes(json_t *object, const char *key, struct bytes bytes, const char *fallback)
{
    put(object, key, bytes.data ? json_from_bytes(bytes.data, bytes.size) : json_string(fallback));
}

/* XML-RPC's integers have 32 bits. */
static void put_number(json_t *object, const char *key, int64_t number)
{
    put(object, key,
        json_integer(number > INT32_MAX   ? INT32_MAX
                     : number < INT32_MIN ? INT32_MIN
                                          : number));
}

static json_t *process_info(const struct process *process, time_t now)
{
    const struct history *history = &process->history;
    struct record place = record_in(process->place);
    json_t *info = json_object();
    put_text(info, "name", process->name);
    put_text(info, "group", process->group->name);
    put_number(info, "start", (int64_t)history->start_ms / 1000);
    put_number(info, "stop", (int64_t)history->stop_ms / 1000);
    put_number(info, "now", now);
    put_number(info, "state", history->state);
    put_text(info, "statename", process_state_name(history->state));
    put_text(info, "spawnerr", history->spawn_error ? history->spawn_error : "");
    put_number(info, "exitstatus", history->exit_status);
    put_bytes(info, "logfile", record_bytes(&place, "stdout"), "");
    put_bytes(info, "stdout_logfile", record_bytes(&place, "stdout"), "");
    put_bytes(info, "stderr_logfile", record_bytes(&place, "stderr"), "");
    put_number(info, "pid", history->pid);
    struct buf description = {0};
    describe(process, now, &description);
    put_text(info, "description", buf_text(&description));
    buf_free(&description);
    return info;
}

static time_t seconds_now(void)
{
    return (time_t)(wall_clock_ms() / 1000);
}

void get_process_info(struct call *call)
{
    const struct process *process = call_process(call);
    if (process)
        call->answer = answer_with(process_info(process, seconds_now()));
}

void get_all_process_info(struct call *call)
{
    time_t now = seconds_now();
    call->answer = answer_with(json_array());
    VEC_EACH (process, &call->site->config->alphabetical)
        json_array_append_new(call->answer.value, process_info(*process, now));
}

void get_status_rows(struct call *call)
{
    time_t now = seconds_now();
    struct buf rows = {0};
    VEC_EACH (it, &call->site->config->alphabetical) {
        const struct process *process = *it;
        buf_printf(&rows, "%s\t%s\t%d\t%d\t", process->group->name, process->name,
                   (int)process->history.state, process->history.pid);
        size_t start = rows.length;
        describe(process, now, &rows);
        for (; start < rows.length; start++)
            if (rows.data[start] == '\n' || rows.data[start] == '\t')
                rows.data[start] = ' ';
        buf_putc(&rows, '\n');
    }
    call->answer = answer_with(json_from_bytes(rows.data, rows.length));
    buf_free(&rows);
}

/* ---- Settings ---- */

static json_t *uid_of(const struct record *settings)
{
    char *name = record_text(settings, "user");
    const struct passwd *user = name ? find_user(name) : NULL;
    free(name);
    return user ? json_integer(user->pw_uid) : json_string("none");
}

static void put_log(json_t *info, const struct process *process, const char *key,
                    const char *stream)
{
    struct record place = record_in(process->place), settings = record_in(process->settings);
    char *written = record_text(&settings, key);
    bool is_auto = (!written || !strcasecmp(written, "auto")) &&
                   !(!strcmp(stream, "stderr") && record_number(&settings, "redirect_stderr"));
    put_bytes(info, key, record_bytes(&place, stream), is_auto ? "auto" : "none");
    free(written);
}

static json_t *config_info(const struct site *site, const struct process *process)
{
    static const char *const flags[] = {
        "autostart",     "redirect_stderr",       "stdout_events_enabled",
        "stdout_syslog", "stderr_events_enabled", "stderr_syslog"};
    static const char *const numbers[] = {"startretries",
                                          "startsecs",
                                          "stopwaitsecs",
                                          "stdout_capture_maxbytes",
                                          "stdout_logfile_backups",
                                          "stdout_logfile_maxbytes",
                                          "stderr_capture_maxbytes",
                                          "stderr_logfile_backups",
                                          "stderr_logfile_maxbytes"};
    struct record settings = record_in(process->settings);
    json_t *info = json_object(), *codes = json_array();
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        put(info, flags[i], json_boolean(record_number(&settings, flags[i])));
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        put_number(info, numbers[i], (int64_t)record_number(&settings, numbers[i]));
    put_text(info, "name", process->name);
    put_text(info, "group", process->group->name);
    put_number(info, "group_prio", process->group->priority);
    put_number(info, "process_prio", (int64_t)record_number(&settings, "priority"));
    put(info, "inuse",
        json_boolean(table_get_name(&site->config->groups_by_name, process->group->name)));
    put_bytes(info, "command", record_bytes(&settings, "command"), "");
    put_bytes(info, "directory", record_bytes(&settings, "directory"), "none");
    put(info, "uid", uid_of(&settings));
    process_list_exit_codes(process, codes);
    put(info, "exitcodes", codes);
    put(info, "killasgroup",
        json_boolean(record_number(&settings, "killasgroup") ||
                     record_number(&settings, "stopasgroup")));
    put_log(info, process, "stdout_logfile", "stdout");
    put_log(info, process, "stderr_logfile", "stderr");

    char *signal = record_text(&settings, "stopsignal"), *url = record_text(&settings, "serverurl");
    put_number(info, "stopsignal", signal ? signal_from_name(signal) : SIGTERM);
    put_text(info, "serverurl", url && strcasecmp(url, "auto") != 0 ? url : "none");
    free(signal);
    free(url);
    return info;
}

static int by_own_name(const void *left, const void *right)
{
    const struct process *a = *(struct process *const *)left, *b = *(struct process *const *)right;
    int order = strcmp(a->name, b->name);
    if (!order && a->group->priority != b->group->priority)
        return a->group->priority < b->group->priority ? -1 : 1;
    return order ? order : strcmp(a->group->name, b->group->name);
}

void get_all_config_info(struct call *call)
{
    const struct config *offer = site_offer(call->site);
    VEC(struct process *) sorted = {0};
    VEC_EACH (process, &offer->alphabetical)
        VEC_PUSH(&sorted, *process);
    if (sorted.count)
        qsort(sorted.items, sorted.count, sizeof(struct process *), by_own_name);
    call->answer = answer_with(json_array());
    VEC_EACH (process, &sorted)
        json_array_append_new(call->answer.value, config_info(call->site, *process));
    VEC_FREE(&sorted);
}
