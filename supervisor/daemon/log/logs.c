#include "daemon/log/logs.h"

#include "core/history.h"
#include "daemon/log/bounds.h"
#include "daemon/log/capture.h"
#include "daemon/log/narrate.h"
#include "daemon/log/parting.h"
#include "daemon/log/survey.h"

enum { FINAL_GLANCE_MS = 50 };

struct logs {
    struct daemon *daemon;
    struct narrator narrator;
    struct sinks *sinks;
    struct sources sources;
    struct captures captures;
    uv_prepare_t before_sleep;
    uv_check_t after_sleep;
    uv_timer_t alarm, glance;
    uint64_t patience_ms, deadline; /* at the exit */
    unsigned open_handles;
};

struct log_file {
    struct sink_user user;
};

static struct source *find_source(struct logs *logs, const char *name)
{
    return table_get_name(&logs->sources.by_name, name);
}

/* ---- The loop ---- */

static void after_sleep(uv_check_t *check)
{
    captures_read(&((struct logs *)check->data)->captures);
}

static void on_alarm(uv_timer_t *alarm)
{
    (void)alarm; /* waking the loop is enough */
}

/* Short runs never fill their pipe, so it is the next one that must wait for a slow log. */
static void hold_next_run(struct logs *logs, struct source *source, const struct effect *ended)
{
    const struct end *end = ended->end;
    source->is_periodic = ended->node->section->every_ms;
    bool has_finished = !end->abnormal && end->cause && end->cause->kind == CAUSE_EXIT;
    if (!(source->is_periodic || has_finished) || !source_is_behind(source))
        return;
    list_append_once(&logs->sources.holding, &source->in_holding);
    daemon_post(logs->daemon, &(struct event){.kind = EVENT_LOG_BEHIND, .name = source->name});
}

static void release_runs(struct logs *logs)
{
    LIST_EACH (link, &logs->sources.holding) {
        struct source *source = CONTAINER_OF(link, struct source, in_holding);
        if (source_is_behind(source))
            continue;
        list_remove(link);
        daemon_post(logs->daemon, &(struct event){.kind = EVENT_LOG_CLEAR, .name = source->name});
        link_next = logs->sources.holding.next; /* the step may have changed the list */
    }
}

/* Writes start only here, so that all of one turn's lines go out together, and after its spawns. */
static void before_sleep(uv_prepare_t *prepare)
{
    struct logs *logs = prepare->data;
    release_runs(logs);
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

static void mark_end(struct source *source, const struct end *end)
{
    struct buf text = {0};
    buf_puts(&text, "ended: ");
    explain_end(end, &text);
    marks_note(source, false, buf_text(&text));
    buf_free(&text);
}

static void on_effect(void *context, const struct effect *effect)
{
    struct logs *logs = context;
    const struct node *node = effect->node;
    notice_as_in(tree_spec(daemon_tree(logs->daemon)));
    narrate(&logs->narrator, effect, daemon_now(logs->daemon));
    if (!node || node->kind != NODE_WORKER)
        return;
    struct source *ended = effect->kind == EFFECT_ENDED ? find_source(logs, node->name) : NULL;
    if (ended) {
        source_keep_last_words(ended, effect->end->launch);
        mark_end(ended, effect->end);
        hold_next_run(logs, ended, effect);
    }
    if (effect->kind == EFFECT_ADDED)
        sources_note_added(&logs->sources, node);
    else if (effect->kind == EFFECT_UPDATED)
        sources_note_updated(&logs->sources, node);
    else if (effect->kind == EFFECT_REMOVED)
        sources_note_removed(&logs->sources, node);
    else if (effect->kind == EFFECT_DRAIN || effect->kind == EFFECT_TERMINATE ||
             effect->kind == EFFECT_SWEEP)
        captures_note_stopping(&logs->captures, effect->launch);
}

static const char *settle(void *context)
{
    struct logs *logs = context;
    return sinks_settle(logs->sinks, daemon_now(logs->daemon));
}

static void pack(void *context, struct buf *records)
{
    struct logs *logs = context;
    parting_pack(&logs->sources, &logs->captures, records);
}

/* It was all unpacked at the start, since it goes before whatever the boot writes or reads. */
static void unpack(void *context, struct bytes records)
{
    (void)records;
    parting_forget(&((struct logs *)context)->captures);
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
    logs->patience_ms = FINAL_PATIENCE_MS;
    logs->deadline = UINT64_MAX;
    const struct worker_rules *root = &tree_root(daemon_tree(daemon))->section->worker;
    logs->sinks =
        sinks_create(loop, daemon_settings(daemon)->log,
                     (struct file_rules){root->log_max_size ? root->log_max_size : UNLIMITED,
                                         root->log_keep, USUAL_ACCESS});
    notice_as_in(tree_spec(daemon_tree(daemon)));
    sources_init(&logs->sources, logs->sinks);
    captures_init(&logs->captures, loop);
    uv_prepare_init(loop, &logs->before_sleep);
    uv_timer_init(loop, &logs->alarm);
    uv_timer_init(loop, &logs->glance);
    uv_check_init(loop, &logs->after_sleep);
    adopt_handle(logs, &logs->glance);
    adopt_handle(logs, &logs->after_sleep);
    adopt_handle(logs, &logs->before_sleep);
    adopt_handle(logs, &logs->alarm);
    uv_check_start(&logs->after_sleep, after_sleep);
    uv_prepare_start(&logs->before_sleep, before_sleep);
    parting_unpack(&logs->sources, &logs->captures, daemon_parting(daemon));
    daemon_add_party(daemon,
                     (struct party){logs, .settle = settle, .pack = pack, .unpack = unpack});
    notice_through(logs->sinks);
    daemon_subscribe(daemon, on_effect, logs);
    return logs;
}

void logs_reopen(struct logs *logs)
{
    sinks_reopen(logs->sinks);
}

/* ---- The exit ---- */

void logs_hurry(struct logs *logs, bool at_once)
{
    logs->patience_ms = STALLED_AFTER_MS;
    if (at_once && logs->deadline == UINT64_MAX)
        logs->deadline = daemon_now(logs->daemon) + STALLED_AFTER_MS;
}

/* Runs the loop while `is_moving` holds, but until the deadline at most. Lasts `least_ms` if need
 * be. */
static void wait_while(struct logs *logs, bool (*is_moving)(struct sinks *, uint64_t),
                       uint64_t least_ms)
{
    uv_timer_start(&logs->glance, on_alarm, FINAL_GLANCE_MS, FINAL_GLANCE_MS);
    uv_ref((uv_handle_t *)&logs->glance);
    for (uint64_t earliest = daemon_now(logs->daemon) + least_ms;;) {
        uint64_t now = daemon_now(logs->daemon);
        sinks_run(logs->sinks, now);
        if (!is_moving(logs->sinks, now < earliest ? UINT64_MAX : logs->patience_ms) ||
            (now >= earliest && now >= logs->deadline))
            break;
        uv_run(logs->glance.loop, UV_RUN_ONCE);
    }
    uv_timer_stop(&logs->glance);
}

void logs_await(struct logs *logs)
{
    captures_close(&logs->captures);
    wait_while(logs, sinks_are_moving, 0);
}

static void on_closed(uv_handle_t *handle)
{
    struct logs *logs = handle->data;
    if (!--logs->open_handles)
        free(logs);
}

void logs_finish(struct logs *logs)
{
    captures_close(&logs->captures);
    sources_close(&logs->sources);
    sinks_check_readers(logs->sinks);
    wait_while(logs, sinks_are_moving, FINAL_DIVERSION_MS);
    if (!sinks_are_idle(logs->sinks)) {
        sources_unload(&logs->sources);
        sinks_divert_unwritten(logs->sinks);
        wait_while(logs, sinks_stderr_is_moving, FINAL_DIVERSION_MS);
        sinks_drop_stderr(logs->sinks);
        wait_while(logs, sinks_stderr_is_moving, FINAL_DIVERSION_MS);
    }
    if (sinks_stderr_is_idle(logs->sinks))
        notice_through(NULL);
    sinks_close(logs->sinks);
    uv_close((uv_handle_t *)&logs->before_sleep, on_closed);
    uv_close((uv_handle_t *)&logs->after_sleep, on_closed);
    uv_close((uv_handle_t *)&logs->alarm, on_closed);
    uv_close((uv_handle_t *)&logs->glance, on_closed);
}

/* ---- Launches ---- */

int logs_capture(struct logs *logs, const struct capture_request *request,
                 struct capture_ends *ends)
{
    struct source *source = sources_prepare(&logs->sources, request);
    struct capture_ends readers;
    if (!request->is_errand)
        marks_note(source, true, "started");
    int error = capture_make_pipes(source, request, ends, &readers);
    if (error)
        return error;
    capture_keep_reader(readers.err, request->launch,
                        readers.out == readers.err ? STREAM_BOTH : STREAM_STDERR, 0);
    if (readers.out >= 0 && readers.out != readers.err)
        capture_keep_reader(readers.out, request->launch, STREAM_STDOUT, 0);
    if ((error = captures_add(&logs->captures, source, request, readers)))
        capture_ends_close(ends);
    return error;
}

void logs_adopt(struct logs *logs, const struct capture_request *request)
{
    struct source *source = sources_prepare(&logs->sources, request);
    source->recent.has_forgotten |= !daemon_parting(logs->daemon).size;
    captures_adopt(&logs->captures, source, request);
    parting_restore_lines(&logs->captures, request->launch);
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

struct sources *logs_sources(struct logs *logs)
{
    return &logs->sources;
}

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

bool logs_last_line(struct logs *logs, const char *name, uint64_t launch, struct buf *out)
{
    struct source *source = find_source(logs, name);
    size_t before = out->length;
    if (source)
        recent_headline(&source->recent, launch, out);
    return out->length > before;
}

void logs_listen(struct logs *logs, log_listener *listener, void *context)
{
    logs->sources.listener = listener;
    logs->sources.listener_context = context;
}

void logs_overhear(struct logs *logs, output_listener *listener, void *context)
{
    logs->captures.listener = listener;
    logs->captures.listener_context = context;
}

void logs_prompt(struct logs *logs, uint64_t launch, struct buf *out)
{
    captures_prompt(&logs->captures, launch, out);
}

struct terminal_modes logs_terminal_modes(struct logs *logs, uint64_t launch)
{
    return captures_terminal_modes(&logs->captures, launch);
}

int logs_margin(const struct logs *logs)
{
    return logs->sources.name_width + (int)strlen(" | ");
}

struct log_stats logs_stats(struct logs *logs, const char *name)
{
    const struct source *source = find_source(logs, name);
    if (!source)
        return (struct log_stats){0};
    return (struct log_stats){.is_waiting =
                                  source->paused_pipes > 0 || !list_is_empty(&source->in_holding),
                              .waiting_bytes = source->backlog,
                              .dropped_lines = source->dropped_lines,
                              .dropped_bytes = source->dropped_bytes};
}

/* ---- Other files ---- */

struct log_file *log_file_open(struct logs *logs, const char *path)
{
    struct log_file *file = xcalloc(1, sizeof *file);
    file->user.rules = NO_FILE_RULES;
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
