/* `logs`: workers' recent lines, and then their live ones. */
#include "daemon/log/lines.h"
#include "base/screen.h"
#include "daemon/control/launches.h"
#include "daemon/log/survey.h"
#include "wire/client.h"

enum { RECENT_LINES_DEFAULT = 20, RECENT_LINES_MAX = 10000 };

struct reader {
    struct responder responder;
    struct list in_readers;
    bool wants_files; /* and marks */
    size_t sent;
};

/* The lines of one read as frames, made once for all followers, and only as far as one has room. */
struct line_frames {
    const char *name;
    struct lines rest;
    json_t *item;
    struct buf frames;
    VEC(size_t) ends; /* of each frame */
};

static json_t *new_line(const struct log_line *line)
{
    json_t *item = new_item(line->is_unfinished ? "unfinished" : "line");
    put_text(item, "name", line->name);
    put_number(item, "time_ms", line->wall_ms);
    put_text(item, "stream", log_stream_names[line->stream]);
    return item;
}

static json_t *with_text(json_t *item, const struct log_line *line)
{
    struct buf settled = {0};
    screen_settle(&settled, line->text, line->length);
    put_value(item, "text", json_from_bytes(settled.data, settled.length));
    buf_free(&settled);
    return item;
}

static void send_line(void *context, const struct log_line *line)
{
    struct reader *reader = context;
    reader->sent++;
    /* It has files to read first, and what is remembered has its own limit. */
    if (!reader->wants_files && !request_room(reader->responder.request)) {
        request_skip(reader->responder.request, 1);
        return;
    }
    json_t *item = with_text(new_line(line), line);
    if (reader->wants_files)
        put_number(item, "serial", line->serial);
    request_send(reader->responder.request, item);
}

/* Returns how many lines it sent. */
static size_t send_batch(struct request *request, struct line_frames *batch)
{
    size_t room = request_room(request);
    struct log_line line = {.name = batch->name};
    while (batch->frames.length < room && lines_next(&batch->rest, &line)) {
        batch->item = with_text(batch->item ? batch->item : new_line(&line), &line);
        frame_append_json(&batch->frames, FRAME_ITEM, json_incref(batch->item));
        VEC_PUSH(&batch->ends, batch->frames.length);
    }
    size_t count = room ? batch->ends.count : 0;
    while (count > 1 && batch->ends.items[count - 2] >= room)
        count--;
    if (count)
        request_send_frames(request, batch->frames.data, batch->ends.items[count - 1]);
    return count;
}

static void on_lines(void *context, const char *name, const struct lines *lines)
{
    struct control *control = context;
    struct line_frames batch = {.name = name, .rest = *lines};
    size_t count = lines_count(lines);
    LIST_EACH (link, &control->log_readers) {
        struct responder *responder = &CONTAINER_OF(link, struct reader, in_readers)->responder;
        /* By the tree as it is now, so that a pool's new routees are followed too. */
        if (!selection_covers_name(&responder->selection, control_tree(control), name))
            continue;
        size_t sent = send_batch(responder->request, &batch);
        if (sent < count && !lines->is_unfinished)
            request_skip(responder->request, count - sent);
    }
    json_decref(batch.item);
    buf_free(&batch.frames);
    VEC_FREE(&batch.ends);
    if (control->output_subscribers)
        launches_hear_lines(control, name, lines);
}

static void on_mark(void *context, const struct mark *mark)
{
    struct control *control = context;
    LIST_EACH (link, &control->log_readers) {
        struct reader *reader = CONTAINER_OF(link, struct reader, in_readers);
        if (reader->wants_files && request_room(reader->responder.request) &&
            selection_covers_name(&reader->responder.selection, control_tree(control), mark->name))
            request_send(reader->responder.request, survey_mark(mark));
    }
}

void lines_heed(struct control *control)
{
    bool is_heard = control->output_subscribers || !list_is_empty(&control->log_readers);
    logs_listen(control->logs, is_heard ? on_lines : NULL, control);
    logs_sources(control->logs)->mark_listener = is_heard ? on_mark : NULL;
}

static void on_effect(struct responder *responder, const struct effect *effect)
{
    if (effect->kind == EFFECT_EXIT)
        request_finish(responder->request, NULL);
}

static void on_release(struct responder *responder)
{
    list_remove(&CONTAINER_OF(responder, struct reader, responder)->in_readers);
    lines_heed(responder->control);
}

static void send_item(void *request, json_t *item)
{
    request_send(request, item);
}

/* The files matter only if memory has too few lines. */
static void send_survey(struct reader *reader, const struct selection *workers, size_t limit)
{
    struct control *control = reader->responder.control;
    const struct tree *tree = control_tree(control);
    struct survey survey = {
        send_item, reader->responder.request, logs_sources(control->logs),
        .own_log = sink_edge(sinks_find(logs_sources(control->logs)->sinks, NULL)).path};
    survey_marks(&survey, (const char *const *)workers->names.items, workers->names.count,
                 limit < RECENT_LINES_MAX / 2 ? 2 * limit : RECENT_LINES_MAX);
    if (reader->sent >= limit)
        return;
    if (reader->sent == RECENT_LINES_MAX)
        request_send(reader->responder.request, new_item("cut"));
    VEC_EACH (name, &workers->names) {
        const struct node *node = tree_find(tree, *name);
        survey_worker(&survey, node->name, node->section, node->instance);
    }
    const struct node *root = tree_root(tree);
    for (const struct node *node = root; node; node = node_next(node, root))
        if (node->kind == NODE_WORKER && !selection_has(workers, node->name))
            survey_other(&survey, node->name, node->section, node->instance);
    survey_end(&survey);
}

static void send_recent(struct reader *reader, size_t limit)
{
    const struct tree *tree = control_tree(reader->responder.control);
    const struct selection *named = &reader->responder.selection;
    struct selection workers = {0};
    VEC_EACH (name, &named->names)
        selection_add(&workers, *name);
    selection_expand(&workers, tree, SELECT_WORKERS_BELOW);

    json_t *item = new_item("sources");
    size_t longest = 0;
    VEC_EACH (name, &workers.names)
        longest = strlen(*name) > longest ? strlen(*name) : longest;
    put_number(item, "longest_name", longest);
    put_flag(item, "one_worker",
             named->names.count == 1 && selection_has(&workers, named->names.items[0]));
    request_send(reader->responder.request, item);
    logs_recent(reader->responder.control->logs, (const char *const *)workers.names.items,
                workers.names.count, limit < RECENT_LINES_MAX ? limit : RECENT_LINES_MAX, send_line,
                reader);
    if (reader->wants_files)
        send_survey(reader, &workers, limit);
    request_send(reader->responder.request, new_item("present"));
    selection_free(&workers);
}

void serve_logs(void *context, struct request *request)
{
    struct control *control = context;
    bool follows = request_flag(request, "follow");
    struct reader *reader = responder_names(control, request, sizeof *reader, SELECT_NODES);
    if (!reader || (follows && !request_may_linger(request)))
        return;
    int64_t limit = request_number(request, "lines", RECENT_LINES_DEFAULT);
    reader->wants_files = request_flag(request, "files");
    if (!request_is_resumed(request))
        send_recent(reader, limit >= 0 ? (size_t)limit : SIZE_MAX);
    if (!follows) {
        request_finish(request, NULL);
        return;
    }
    list_append(&control->log_readers, &reader->in_readers);
    lines_heed(control);
    reader->responder.on_effect = on_effect;
    reader->responder.on_release = on_release;
}
