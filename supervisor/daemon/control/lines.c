/* `logs`: workers' recent lines, and then their live ones. */
#include "daemon/log/lines.h"
#include "base/screen.h"
#include "daemon/control/launches.h"
#include "wire/client.h"

enum { RECENT_LINES_DEFAULT = 20, RECENT_LINES_MAX = 10000 };

struct reader {
    struct responder responder;
    struct list in_followers;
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
    static const char *const streams[] = {
        [STREAM_BOTH] = "both", [STREAM_STDOUT] = "stdout", [STREAM_STDERR] = "stderr"};
    json_t *item = new_item(line->is_unfinished ? "unfinished" : "line");
    put_text(item, "name", line->name);
    put_number(item, "time_ms", line->wall_ms);
    put_text(item, "stream", streams[line->stream]);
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
    if (request_room(reader->responder.request))
        request_send(reader->responder.request, with_text(new_line(line), line));
    else
        request_skip(reader->responder.request, 1);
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
    LIST_EACH (link, &control->followers) {
        struct responder *responder = &CONTAINER_OF(link, struct reader, in_followers)->responder;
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
    if (control->output_followers)
        launches_hear_lines(control, name, lines);
}

void lines_heed(struct control *control)
{
    bool is_heard = control->output_followers || !list_is_empty(&control->followers);
    logs_listen(control->logs, is_heard ? on_lines : NULL, control);
}

static void on_effect(struct responder *responder, const struct effect *effect)
{
    if (effect->kind == EFFECT_EXIT)
        request_finish(responder->request, NULL);
}

static void on_release(struct responder *responder)
{
    list_remove(&CONTAINER_OF(responder, struct reader, responder)->in_followers);
    lines_heed(responder->control);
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
                workers.names.count, limit, send_line, reader);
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
    if (!request_is_resumed(request))
        send_recent(reader,
                    limit >= 0 && limit < RECENT_LINES_MAX ? (size_t)limit : RECENT_LINES_MAX);
    if (!follows) {
        request_finish(request, NULL);
        return;
    }
    list_append(&control->followers, &reader->in_followers);
    lines_heed(control);
    reader->responder.on_effect = on_effect;
    reader->responder.on_release = on_release;
}
