/* `logs`: workers' recent lines, and then their live ones. */
#include "daemon/control/verbs.h"
#include "daemon/log/logs.h"

enum { RECENT_LINES_DEFAULT = 20, RECENT_LINES_MAX = 10000 };

struct reader {
    struct watch watch;
    struct log_follower *follower;
};

static void send_line(void *context, const struct log_line *line)
{
    static const char *const streams[] = {
        [STREAM_BOTH] = "both", [STREAM_STDOUT] = "stdout", [STREAM_STDERR] = "stderr"};
    struct reader *reader = context;
    if (request_skips(reader->watch.request))
        return;
    json_t *item = new_item("line");
    put_text(item, "name", line->name);
    put_number(item, "time_ms", line->wall_ms);
    put_text(item, "stream", streams[line->stream]);
    put_value(item, "text", json_from_bytes(line->text, line->length));
    request_send(reader->watch.request, item);
}

/* By the tree as it is now, so that a pool's new routees are followed too. */
static bool wants(void *context, const char *name)
{
    const struct watch *watch = context;
    return selection_covers_name(&watch->selection, control_tree(watch->control), name);
}

static void on_effect(struct watch *watch, const struct effect *effect)
{
    if (effect->kind == EFFECT_EXIT)
        request_finish(watch->request, NULL);
}

static void on_release(struct watch *watch)
{
    logs_unfollow(CONTAINER_OF(watch, struct reader, watch)->follower);
}

static void send_recent(struct reader *reader, size_t limit)
{
    const struct tree *tree = control_tree(reader->watch.control);
    const struct selection *named = &reader->watch.selection;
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
    request_send(reader->watch.request, item);
    logs_recent(reader->watch.control->logs, (const char *const *)workers.names.items,
                workers.names.count, limit, send_line, reader);
    request_send(reader->watch.request, new_item("present"));
    selection_free(&workers);
}

void serve_logs(void *context, struct request *request)
{
    struct control *control = context;
    bool follows = request_flag(request, "follow");
    struct reader *reader = watch_names(control, request, sizeof *reader, SELECT_NODES);
    if (!reader || (follows && !request_may_linger(request)))
        return;
    int64_t limit = request_number(request, "lines", RECENT_LINES_DEFAULT);
    send_recent(reader, limit >= 0 && limit < RECENT_LINES_MAX ? (size_t)limit : RECENT_LINES_MAX);
    if (!follows) {
        request_finish(request, NULL);
        return;
    }
    reader->follower = logs_follow(control->logs, wants, send_line, reader);
    reader->watch.on_effect = on_effect;
    reader->watch.on_release = on_release;
}
