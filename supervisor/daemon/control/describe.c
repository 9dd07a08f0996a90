#include "daemon/control/describe.h"

#include <inttypes.h>

#include "base/signals.h"
#include "base/text.h"
#include "daemon/launch/launcher.h"
#include "daemon/log/logs.h"
#include "daemon/saves/saves.h"
#include "spec/keys.h"
#include "wire/client.h"

enum { REMARK_SIZE_MAX = 120 };

const char *node_type(const struct node *node)
{
    static const char *const types[] = {
        [NODE_GROUP] = "group", [NODE_POOL] = "pool", [NODE_WORKER] = "process"};
    return types[node->kind];
}

const char *section_type(enum section_kind kind)
{
    return kind == SECTION_WORKER ? "process" : section_kind_names[kind];
}

bool last_end_is_own_crash(const struct node *node)
{
    const struct end *end = node_end(node, 0);
    return end && end->abnormal && end->cause && end->cause->launch == end->launch;
}

/* Appends `part` to the note that began at `start`, and empties it. */
static void add_part(struct buf *out, size_t start, const char *separator, struct buf *part)
{
    if (part->length && out->length > start)
        buf_puts(out, separator);
    buf_append(out, part->data, part->length);
    buf_clear(part);
}

/* Output that was read by a supervisor which has since crashed is only in the state directory. */
static void add_error_line(struct control *control, const struct node *node, struct buf *out)
{
    if (logs_last_line(control->logs, node->name, node_end(node, 0)->launch, out) ||
        !incidents_last_crash(&control->remembered, node->name))
        return;
    json_t *ends = describe_ends(control, node, WITH_OUTPUT);
    buf_puts(out, reply_text(json_array_get(ends, 0), "error_line"));
    json_decref(ends);
}

static void add_last_words(struct control *control, const struct node *node, struct buf *out)
{
    bool is_out = node->state == STATE_BACKOFF || node->state == STATE_FAILED;
    if (is_out && last_end_is_own_crash(node))
        add_error_line(control, node, out);
    /* While it starts, the remark is the note already. */
    uint64_t launch = node->state == STATE_STARTING ? 0 : node_launch(node).number;
    const char *remark = launch && !out->length ? launcher_remark(control->launcher, launch) : NULL;
    if (remark)
        text_plain(out, remark, text_fit(remark, strlen(remark), REMARK_SIZE_MAX));
}

static void add_log_trouble(struct control *control, const struct node *node, struct buf *out)
{
    struct log_stats stats = logs_stats(control->logs, node->name);
    if (stats.is_waiting)
        buf_puts(out, "waiting for its log");
    else if (stats.dropped_lines)
        buf_printf(out, "%" PRIu64 " log lines dropped", stats.dropped_lines);
}

void describe_note(struct control *control, const struct node *node, uint64_t now, struct buf *out)
{
    size_t start = out->length;
    struct buf part = {0};
    if (node_is_flapping(node, now))
        buf_puts(out, "flapping");
    explain_state(node, now, &part);
    /* While it runs again, nothing else would say what keeps ending it. */
    const struct end *end;
    for (size_t age = 0; out->length > start && !part.length && (end = node_end(node, age)); age++)
        if (end->is_setback)
            buf_printf(&part, "last time, %s", end->cause->text);
    add_part(out, start, "; ", &part);
    if (node->kind == NODE_WORKER) {
        add_last_words(control, node, &part);
        add_part(out, start, ": ", &part);
        add_log_trouble(control, node, &part);
        add_part(out, start, "; ", &part);
    }
    if (control->saves)
        saves_note(control->saves, node, &part);
    add_part(out, start, "; ", &part);
    note_messages(control->messaging, node, &part);
    note_port(control, node, &part);
    add_part(out, start, "; ", &part);
    buf_free(&part);
}

static void put_seconds(json_t *item, const char *key, uint64_t ms)
{
    put_value(item, key, json_real((double)ms / 1000));
}

static void put_status(json_t *item, const struct end *end)
{
    bool has_code = end->has_status && !end->status.signal;
    put_value(item, "code", has_code ? json_integer(end->status.code) : json_null());
    put_text(item, "signal", end->has_status && !has_code ? signal_name(end->status.signal) : NULL);
}

static void describe_job(struct control *control, const struct node *node, json_t *item)
{
    struct next_run next = node_next_run(node);
    uint64_t success = node_turns(node)->succeeded_at;
    if (!next.wall_ms && next.at != NO_DEADLINE)
        next.wall_ms = daemon_wall_time(control->daemon, next.at);
    put_value(item, "next_run_ms",
              next.wall_ms ? json_integer((json_int_t)next.wall_ms) : json_null());
    put_value(item, "last_success_ms", success ? json_integer((json_int_t)success) : json_null());
    put_flag(item, "overdue", node_is_overdue(node));
}

static void describe_process(struct control *control, const struct node *node, uint64_t now,
                             json_t *item)
{
    struct launch_view launch = node_launch(node);
    put_pid(item, "pid", launch.pid);
    put_seconds(item, "uptime_seconds", launch.pid ? now - launch.started_at : 0);
    const struct end *end = node_end(node, 0);
    json_t *last_exit = json_null();
    if (end && end->has_status) {
        last_exit = json_object();
        put_status(last_exit, end);
    }
    put_value(item, "last_exit", last_exit);
    put_flag(item, "down", node_is_down(node));
    put_flag(item, "flapping", node_is_flapping(node, now));
    if (node->section->worker.ready == READY_EXIT)
        describe_job(control, node, item);
    struct log_stats stats = logs_stats(control->logs, node->name);
    put_flag(item, "log_waiting", stats.is_waiting);
    put_number(item, "log_dropped_lines", stats.dropped_lines);
}

json_t *describe_briefly(const struct node *node)
{
    json_t *item = new_item(node_type(node));
    put_text(item, "name", node->name);
    put_text(item, "state", state_name(node->state));
    if (node->kind == NODE_WORKER)
        put_pid(item, "pid", node_launch(node).pid);
    return item;
}

void describe_node(struct control *control, const struct node *node, json_t *item)
{
    uint64_t now = daemon_now(control->daemon);
    put_text(item, "kind", node_type(node));
    put_text(item, "name", node->name);
    put_text(item, "group", node->parent && node->parent->parent ? node->parent->name : NULL);
    put_text(item, "state", state_name(node->state));
    put_seconds(item, "state_seconds", now - node->state_since);
    put_flag(item, "ready", node_is_ready(node));
    put_number(item, "restarts", node->restarts);
    if (node_is_rolled_back(node))
        put_flag(item, "rolled_back", true);
    if (node->kind == NODE_WORKER)
        describe_process(control, node, now, item);
    else
        put_text(item, "strategy", strategy_names[node->section->group.strategy]);
    if (node->kind == NODE_POOL)
        put_number(item, "size", node_size(node));

    struct buf note = {0};
    describe_note(control, node, now, &note);
    put_buf(item, "note", &note);
    buf_free(&note);
    describe_messages(control->messaging, node, item);
    describe_port(control, node, item);
}

static json_t *describe_cause(struct control *control, const struct cause *cause)
{
    json_t *item = new_item(cause_kind_name(cause->kind));
    put_text(item, "subject", cause->subject);
    put_text(item, "text", cause->text);
    put_number(item, "time_ms", daemon_wall_time(control->daemon, cause->at));
    return item;
}

static json_t *describe_causes(struct control *control, const struct cause *nearest)
{
    size_t length = 0;
    for (const struct cause *cause = nearest; cause; cause = cause->because)
        length++;
    size_t omitted = length > CAUSES_SHOWN + 1 ? length - CAUSES_SHOWN : 0, at = 0;
    json_t *chain = json_array();
    for (const struct cause *cause = nearest; cause; cause = cause->because, at++) {
        if (at < CAUSES_SHOWN / 2 || at >= CAUSES_SHOWN / 2 + omitted) {
            json_array_append_new(chain, describe_cause(control, cause));
        } else if (at == CAUSES_SHOWN / 2) {
            json_t *gap = new_item("omitted");
            put_number(gap, "count", omitted);
            put_value(gap, "text", json_sprintf("%zu more steps", omitted));
            json_array_append_new(chain, gap);
        }
    }
    return chain;
}

void describe_end(struct control *control, const struct end *end, json_t *item)
{
    put_number(item, "time_ms", daemon_wall_time(control->daemon, end->ended_at));
    put_pid(item, "pid", end->pid);
    put_number(item, "run", daemon_settings(control->daemon)->began_ms);
    put_number(item, "launch", end->launch);
    put_seconds(item, "ran_seconds", end->pid ? end->ended_at - end->started_at : 0);
    struct buf how = {0};
    explain_end(end, &how);
    put_buf(item, "how", &how);
    explain_left(end, &how);
    if (how.length)
        put_buf(item, "left", &how);
    buf_free(&how);
    put_status(item, end);
    put_flag(item, "abnormal", end->abnormal);
    put_flag(item, "setback", end->is_setback);
    put_number(item, "incident", end->cause ? end->cause->incident : 0);
    put_value(item, "causes", describe_causes(control, end->cause));
}

static void collect_line(void *lines, const struct log_line *line)
{
    json_array_append_new(lines, json_from_bytes(line->text, line->length));
}

json_t *describe_lines(struct control *control, const char *name, uint64_t launch)
{
    json_t *lines = json_array();
    if (launch)
        logs_of_launch(control->logs, name, launch, LINES_SHOWN, collect_line, lines);
    return lines;
}

static void put_output(struct control *control, json_t *item, const char *name, uint64_t launch)
{
    struct buf line = {0};
    logs_last_line(control->logs, name, launch, &line);
    put_value(item, "lines", describe_lines(control, name, launch));
    put_buf(item, "error_line", &line);
    buf_free(&line);
}

/* The run whose own end began the chain, if it is not the one that `end` is about. */
static json_t *describe_origin(struct control *control, const struct end *end)
{
    const struct cause *origin = NULL;
    for (const struct cause *cause = end->cause; cause; cause = cause->because) {
        if (cause->launch)
            origin = cause;
    }
    if (!origin || origin->launch == end->launch)
        return json_null();
    json_t *item = json_object();
    put_text(item, "name", origin->subject);
    put_output(control, item, origin->subject, origin->launch);
    return item;
}

json_t *describe_end_of(struct control *control, const struct node *node, const struct end *end,
                        enum detail detail)
{
    json_t *item = new_item("end");
    put_text(item, "name", node->name);
    put_text(item, "type", node_type(node));
    describe_end(control, end, item);
    if (detail == WITH_OUTPUT) {
        put_output(control, item, node->name, end->launch);
        put_value(item, "origin", describe_origin(control, end));
    }
    return item;
}

static void fill_in_output(json_t *item, const json_t *stored)
{
    if (!json_array_size(json_object_get(item, "lines"))) {
        json_object_set(item, "lines", json_object_get(stored, "lines"));
        json_object_set(item, "error_line", json_object_get(stored, "error_line"));
    }
}

static void add_remembered(struct control *control, json_t *ends, json_t *stored)
{
    for (size_t i = 0; i < json_array_size(ends); i++) {
        json_t *end = json_array_get(ends, i);
        if (incidents_are_same(end, stored)) {
            fill_in_output(end, stored);
            fill_in_output(json_object_get(end, "origin"), json_object_get(stored, "origin"));
            return;
        }
    }
    if ((uint64_t)reply_number(stored, "run") != daemon_settings(control->daemon)->began_ms)
        put_flag(stored, "earlier_run", true);
    if (json_array_size(ends) < ENDS_KEPT)
        json_array_append(ends, stored);
}

json_t *describe_ends(struct control *control, const struct node *node, enum detail detail)
{
    json_t *ends = json_array(), *remembered = incidents_of(&control->remembered, node->name);
    const struct end *end;
    for (size_t age = 0; (end = node_end(node, age)); age++)
        json_array_append_new(ends, describe_end_of(control, node, end, detail));
    for (size_t i = 0; i < json_array_size(remembered); i++) {
        json_t *stored = json_array_get(remembered, i);
        if (detail == WITHOUT_OUTPUT) {
            json_object_del(stored, "lines");
            json_object_del(stored, "error_line");
            json_object_del(stored, "origin");
        }
        add_remembered(control, ends, stored);
    }
    json_decref(remembered);
    return ends;
}
