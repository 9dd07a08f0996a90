/* What `top` asks of the daemon, and when. */
#include <inttypes.h>

#include "coppicectl/top/top.h"

enum {
    FIRST_INTERVAL_MS = 500, /* rates need a second look */
    /* A large tree is read less often: for at most one part in this many of the time. */
    DUTY_DIVISOR = 5,
    LONGEST_REST_MS = 5000,
    LOG_LINES = 100,
    NOTICE_MS = 6000,
};

void top_notify(struct top *top, enum style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buf_clear(&top->notice);
    buf_vprintf(&top->notice, format, args);
    va_end(args);
    top->notice_style = style;
    top->notice_until = monotonic_ms() + NOTICE_MS;
}

/* The other lines must reach the very daemon whose rows are shown. */
static bool dial(struct top *top, enum line_use use)
{
    struct client *client = &top->lines[use].client, *main = &top->lines[LINE_TREE].client;
    if (client->fd >= 0)
        return true;
    if (use != LINE_TREE && (main->fd < 0 || top->trouble.length))
        return false;
    client->fd = wire_connect(&top->invocation->target, &client->error);
    if (client->fd < 0 || !wire_have_same_listener(client->fd, main->fd))
        line_close(&top->lines[use]);
    return client->fd >= 0;
}

static json_t *request_about(const char *verb, const char *name)
{
    return json_pack("{ss s[s]}", "verb", verb, "names", name);
}

/* ---- The tree: status, then usage ---- */

static void take_tree_item(struct top *top, json_t *item)
{
    snapshot_add(&top->arriving, item);
}

static void go_stale(struct top *top, const char *why)
{
    snapshot_free(&top->arriving);
    buf_clear(&top->trouble);
    buf_puts(&top->trouble, why);
    top->due_at = monotonic_ms() + top->interval_ms;
}

static void end_usage(struct top *top, const json_t *result)
{
    if (reply_number(result, "code") != OUTCOME_DONE) {
        go_stale(top, reply_text(result, "error"));
        return;
    }
    uint64_t now = monotonic_ms(), rest = (now - top->asked_at) * (DUTY_DIVISOR - 1);
    uint64_t usual = top->model.rows || top->interval_ms < FIRST_INTERVAL_MS ? top->interval_ms
                                                                             : FIRST_INTERVAL_MS;
    uint64_t rested_at = now + (rest < LONGEST_REST_MS ? rest : LONGEST_REST_MS);
    top->due_at = top->asked_at + usual > rested_at ? top->asked_at + usual : rested_at;
    if (top->answered_at >= top->asked_at)
        top->due_at = now;
    else if (!top->lines[LINE_COMMAND].hearer)
        top->sent.verb = NULL; /* the rows now show its outcome */
    model_update(&top->model, &top->arriving);
    buf_clear(&top->trouble);
    top->is_detail_due = true;
}

static void end_status(struct top *top, const json_t *result)
{
    static const struct hearer usage = {take_tree_item, end_usage};
    const json_t *known = top->model.snapshot.tree;
    if (*reply_text(result, "error")) {
        go_stale(top, reply_text(result, "error"));
    } else if (known &&
               strcmp(reply_text(known, "config"), reply_text(top->arriving.tree, "config")) != 0) {
        line_close(&top->lines[LINE_TREE]);
        go_stale(top, "another tree answers in its place");
    } else {
        line_ask(&top->lines[LINE_TREE], invocation_request(top->invocation, "usage", 0), &usage);
    }
}

static void ask_for_tree(struct top *top, uint64_t now)
{
    static const struct hearer status = {take_tree_item, end_status};
    top->asked_at = now;
    if (dial(top, LINE_TREE))
        line_ask(&top->lines[LINE_TREE], invocation_request(top->invocation, "status", 0), &status);
    else
        go_stale(top, "the daemon has gone away");
}

/* ---- The selected node: why, then logs ---- */

static void detail_free(struct detail *detail)
{
    free(detail->name);
    json_decref(detail->why);
    json_decref(detail->log);
    *detail = (struct detail){0};
}

static void take_detail_item(struct top *top, json_t *item)
{
    if (item_is(item, "line") || item_is(item, "unfinished"))
        json_array_append(top->arriving_detail.log, item);
    else if (!top->arriving_detail.why && json_object_get(item, "ends"))
        top->arriving_detail.why = json_incref(item);
}

static void end_logs(struct top *top, const json_t *result)
{
    (void)result;
    detail_free(&top->detail);
    top->detail = top->arriving_detail;
    top->arriving_detail = (struct detail){0};
}

static void end_why(struct top *top, const json_t *result)
{
    static const struct hearer logs = {take_detail_item, end_logs};
    if (reply_number(result, "code") != OUTCOME_DONE) {
        end_logs(top, result);
        return;
    }
    json_t *request = request_about("logs", top->arriving_detail.name);
    json_object_set_new(request, "lines", json_integer(LOG_LINES));
    line_ask(&top->lines[LINE_DETAIL], request, &logs);
}

static void ask_for_detail(struct top *top)
{
    static const struct hearer why = {take_detail_item, end_why};
    const struct row *row = model_selected(&top->model);
    if (!row || top->lines[LINE_DETAIL].hearer)
        return;
    bool is_current = top->detail.name && strcmp(top->detail.name, row->name) == 0;
    if ((is_current && !top->is_detail_due) || !dial(top, LINE_DETAIL))
        return;
    top->is_detail_due = false;
    top->arriving_detail = (struct detail){.name = xstrdup(row->name), .log = json_array()};
    line_ask(&top->lines[LINE_DETAIL], request_about("why", row->name), &why);
}

uint64_t feed_ask(struct top *top, uint64_t now)
{
    /* If it was only the supervisor that went, the next one will answer. */
    bool was_cut_off = top->lines[LINE_TREE].client.fd < 0 && !top->trouble.length;
    if (!top->lines[LINE_TREE].hearer && (now >= top->due_at || was_cut_off))
        ask_for_tree(top, now);
    ask_for_detail(top);
    return top->lines[LINE_TREE].hearer ? now + top->interval_ms : top->due_at;
}

/* ---- Commands ---- */

static void end_command(struct top *top, const json_t *result)
{
    const struct action *action = &top->sent;
    if (reply_number(result, "code") != OUTCOME_DONE)
        top_notify(top, STYLE_BAD, "%s", reply_text(result, "error"));
    else if (strcmp(action->verb, "scale") == 0)
        top_notify(top, STYLE_GOOD, "scale %s to %" PRId64 ": done", action->name, action->size);
    else
        top_notify(top, STYLE_GOOD, "%s %s: done", action->verb, action->name);
    if (reply_number(result, "code") != OUTCOME_DONE)
        top->sent.verb = NULL;
    top->due_at = top->answered_at = monotonic_ms();
}

void feed_act(struct top *top)
{
    static const struct hearer command = {NULL, end_command};
    /* Hanging up on an earlier command undoes nothing. */
    if (top->lines[LINE_COMMAND].hearer)
        line_close(&top->lines[LINE_COMMAND]);
    if (top->trouble.length || !dial(top, LINE_COMMAND)) {
        top_notify(top, STYLE_BAD, "cannot %s %s: the daemon is out of reach", top->proposed.verb,
                   top->proposed.name);
        return;
    }
    free(top->sent.name);
    top->sent = top->proposed;
    top->proposed = (struct action){0};
    json_t *request = request_about(top->sent.verb, top->sent.name);
    json_object_set_new(request, "size", json_integer(top->sent.size));
    line_ask(&top->lines[LINE_COMMAND], request, &command);
    top_notify(top, STYLE_WARNING, "%s %s: under way", top->sent.verb, top->sent.name);
}

void feed_free(struct top *top)
{
    for (size_t i = 0; i < LINE_USES; i++)
        line_close(&top->lines[i]);
    snapshot_free(&top->arriving);
    detail_free(&top->detail);
    detail_free(&top->arriving_detail);
    free(top->proposed.name);
    free(top->sent.name);
    buf_free(&top->trouble);
    buf_free(&top->notice);
}
