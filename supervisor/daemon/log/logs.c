#include "daemon/log/logs.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "core/history.h"
#include "daemon/log/bounds.h"
#include "daemon/log/capture.h"
#include "daemon/log/narrate.h"

enum { LONGEST_LAST_LINE = 200, BLANK_LINES_SKIPPED = 20 };

struct logs {
    struct daemon *daemon;
    struct narrator narrator;
    struct poller poller;
    struct sinks *sinks;
    struct sources sources;
    struct captures captures;
    uv_poll_t poll;
    uv_prepare_t before_sleep;
    uv_timer_t alarm;
    unsigned open_handles;
};

struct log_file {
    struct sink_user user;
};

/* Sinks in which a thread is stuck cannot be freed. They stay reachable until the exit. */
static struct sinks *volatile abandoned;

static struct source *find_source(struct logs *logs, const char *name)
{
    return table_get_name(&logs->sources.by_name, name);
}

/* ---- The loop ---- */

static void on_poll(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    poller_turn(&((struct logs *)poll->data)->poller, 0);
}

static void on_alarm(uv_timer_t *alarm)
{
    (void)alarm; /* waking the loop is enough */
}

/* Writes start only here, so that all of one turn's lines go out together, and after its spawns. */
static void before_sleep(uv_prepare_t *prepare)
{
    struct logs *logs = prepare->data;
    uv_update_time(prepare->loop);
    uint64_t now = uv_now(prepare->loop);
    uint64_t next = sinks_run(logs->sinks, now), recheck = captures_run(&logs->captures, now);
    if (recheck < next)
        next = recheck;
    if (next == UINT64_MAX)
        uv_timer_stop(&logs->alarm);
    else
        uv_timer_start(&logs->alarm, on_alarm, next > now ? next - now : 1, 0);
}

static void on_effect(void *context, const struct effect *effect)
{
    struct logs *logs = context;
    const struct node *node = effect->node;
    narrate(&logs->narrator, effect, daemon_now(logs->daemon));
    if (!node || node->kind != NODE_WORKER)
        return;
    struct source *ended = effect->kind == EFFECT_ENDED ? find_source(logs, node->name) : NULL;
    if (ended)
        source_keep_last_words(ended, effect->end->launch);
    else if (effect->kind == EFFECT_ADDED)
        sources_note_added(&logs->sources, node);
    else if (effect->kind == EFFECT_UPDATED)
        sources_note_updated(&logs->sources, node);
    else if (effect->kind == EFFECT_REMOVED)
        sources_note_removed(&logs->sources, node);
    else if (effect->kind == EFFECT_DRAIN || effect->kind == EFFECT_TERMINATE ||
             effect->kind == EFFECT_SWEEP)
        captures_note_stopping(&logs->captures, effect->launch);
}

static void adopt_handle(struct logs *logs, void *handle)
{
    uv_handle_set_data(handle, logs);
    uv_unref(handle);
    logs->open_handles++;
}

struct logs *logs_create(struct daemon *daemon)
{
    uv_loop_t *loop = daemon_loop(daemon);
    struct logs *logs = xcalloc(1, sizeof *logs);
    logs->daemon = daemon;
    logs->narrator.tree = daemon_tree(daemon);
    int error = poller_open(&logs->poller);
    if (!error && !(logs->sinks = sinks_create(&logs->poller)))
        error = -errno;
    if (!error && (error = uv_poll_init(loop, &logs->poll, logs->poller.fd)))
        sinks_free(logs->sinks);
    if (error) {
        if (logs->poller.fd >= 0)
            close(logs->poller.fd);
        free(logs);
        errno = -error;
        return NULL;
    }
    sources_init(&logs->sources, logs->sinks);
    captures_init(&logs->captures, &logs->poller);
    uv_prepare_init(loop, &logs->before_sleep);
    uv_timer_init(loop, &logs->alarm);
    adopt_handle(logs, &logs->poll);
    adopt_handle(logs, &logs->before_sleep);
    adopt_handle(logs, &logs->alarm);
    uv_poll_start(&logs->poll, UV_READABLE, on_poll);
    uv_prepare_start(&logs->before_sleep, before_sleep);
    notice_through(logs->sinks);
    daemon_subscribe(daemon, on_effect, logs);
    return logs;
}

void logs_reopen(struct logs *logs)
{
    sinks_reopen(logs->sinks);
}

static bool flush_until(struct logs *logs, bool (*is_done)(const struct sinks *), uint64_t limit_ms)
{
    uv_loop_t *loop = logs->alarm.loop;
    uv_update_time(loop);
    for (uint64_t deadline = uv_now(loop) + limit_ms;; uv_update_time(loop)) {
        uint64_t now = uv_now(loop), next = sinks_run(logs->sinks, now);
        if (is_done(logs->sinks) || now >= deadline)
            return is_done(logs->sinks);
        poller_turn(&logs->poller, (int)((next < deadline ? next : deadline) - now));
    }
}

static void on_closed(uv_handle_t *handle)
{
    struct logs *logs = handle->data;
    if (--logs->open_handles)
        return;
    close(logs->poller.fd);
    free(logs);
}

void logs_finish(struct logs *logs)
{
    captures_close(&logs->captures);
    sources_close(&logs->sources);
    if (flush_until(logs, sinks_are_idle, FINAL_FLUSH_MS)) {
        notice_through(NULL);
        sinks_free(logs->sinks);
    } else {
        sources_unload(&logs->sources);
        sinks_divert_unwritten(logs->sinks);
        abandoned = logs->sinks;
        if (!flush_until(logs, sinks_stderr_is_idle, FINAL_DIVERSION_MS))
            sinks_drop_stderr(logs->sinks);
        if (flush_until(logs, sinks_stderr_is_idle, FINAL_REPORT_MS))
            notice_through(NULL);
    }
    uv_close((uv_handle_t *)&logs->poll, on_closed);
    uv_close((uv_handle_t *)&logs->before_sleep, on_closed);
    uv_close((uv_handle_t *)&logs->alarm, on_closed);
}

/* ---- Launches ---- */

int logs_capture(struct logs *logs, const struct capture_request *request,
                 struct capture_ends *ends)
{
    struct source *source = sources_prepare(&logs->sources, request->node, request->plan);
    return captures_add(&logs->captures, source, request, ends);
}

void logs_catch_up(struct logs *logs, uint64_t launch)
{
    captures_catch_up(&logs->captures, launch);
}

void logs_inject(struct logs *logs, const char *name, uint64_t launch, const char *text,
                 size_t length)
{
    struct source *source = find_source(logs, name);
    if (source)
        captures_inject(&logs->captures, source, launch, text, length);
}

bool logs_hold(struct logs *logs, uint64_t launch,
               void (*on_resume)(void *context, uint64_t launch), void *context)
{
    return captures_hold(&logs->captures, launch, on_resume, context);
}

/* ---- Reading ---- */

void logs_recent(struct logs *logs, const char *const *names, size_t name_count, size_t limit,
                 log_line_handler *handler, void *context)
{
    VEC(struct recent *) recents = {0};
    for (size_t i = 0; i < name_count; i++) {
        struct source *source = find_source(logs, names[i]);
        if (source)
            VEC_PUSH(&recents, &source->recent);
    }
    recent_replay(recents.items, recents.count, limit, handler, context);
    VEC_FREE(&recents);
}

void logs_of_launch(struct logs *logs, const char *name, uint64_t launch, size_t limit,
                    log_line_handler *handler, void *context)
{
    struct source *source = find_source(logs, name);
    if (source)
        recent_replay_launch(&source->recent, launch, limit, handler, context);
}

static void keep_unless_blank(void *context, const struct log_line *line)
{
    struct buf plain = {0}, *kept = context;
    text_plain(&plain, line->text, text_fit(line->text, line->length, LAST_WORDS));
    while (plain.length && isspace((unsigned char)plain.data[0]))
        buf_consume(&plain, 1);
    while (plain.length && isspace((unsigned char)plain.data[plain.length - 1]))
        plain.length--;
    if (plain.length) {
        buf_clear(kept);
        buf_append(kept, plain.data, text_fit(plain.data, plain.length, LONGEST_LAST_LINE));
    }
    buf_free(&plain);
}

bool logs_last_line(struct logs *logs, const char *name, uint64_t launch, struct buf *out)
{
    struct buf kept = {0};
    logs_of_launch(logs, name, launch, BLANK_LINES_SKIPPED, keep_unless_blank, &kept);
    bool is_found = kept.length;
    buf_append(out, kept.data, kept.length);
    buf_free(&kept);
    return is_found;
}

struct log_follower *logs_follow(struct logs *logs, log_name_filter *wants,
                                 log_line_handler *handler, void *context)
{
    return sources_follow(&logs->sources, wants, handler, context);
}

struct log_stats logs_stats(struct logs *logs, const char *name)
{
    const struct source *source = find_source(logs, name);
    if (!source)
        return (struct log_stats){0};
    return (struct log_stats){.is_waiting = source->paused_pipes > 0,
                              .waiting_bytes = source->backlog,
                              .dropped_lines = source->dropped_lines,
                              .dropped_bytes = source->dropped_bytes};
}

/* ---- Other files ---- */

struct log_file *log_file_open(struct logs *logs, const char *path)
{
    struct log_file *file = xcalloc(1, sizeof *file);
    file->user.rotation = NO_ROTATION;
    sink_attach(logs->sinks, path, &file->user);
    return file;
}

bool log_file_append(struct log_file *file, const char *text, size_t length)
{
    struct buf *queue = sink_queue(file->user.sink);
    if (queue->length >= LOG_FILE_QUEUE)
        return false;
    buf_append(queue, text, length);
    buf_putc(queue, '\n');
    return true;
}

void log_file_close(struct log_file *file)
{
    sink_detach(&file->user);
    free(file);
}
