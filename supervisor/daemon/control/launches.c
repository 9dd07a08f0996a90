/*
 * `launches`: each run of each worker from spawn to end, for a client that keeps a model of the
 * tree. It begins with all that is remembered, so a client that has missed something asks again.
 * And the verbs with which such a client takes part in a launch.
 */
#include "daemon/control/launches.h"

#include <unistd.h>

#include "base/signals.h"
#include "core/history.h"
#include "daemon/launch/launcher.h"
#include "daemon/log/lines.h"
#include "spec/load.h"

/* Output must leave room for the items that say what runs. */
enum { ROOM_KEPT = 32 << 10 };

struct subscriber {
    struct responder responder;
    bool wants_output, knows_of_stop;
    uint64_t dropped_lines;
};

static void tell(struct subscriber *subscriber, json_t *item)
{
    if (request_room(subscriber->responder.request)) {
        request_send(subscriber->responder.request, item);
    } else {
        request_skip(subscriber->responder.request, 1);
        json_decref(item);
    }
}

static json_t *describe_manifest(const struct spec *spec)
{
    json_t *item = new_item("manifest");
    if (spec->manifest)
        put_base64(item, "bytes", bytes_of(spec->manifest));
    return item;
}

static json_t *about(const char *kind, const char *name, uint64_t launch)
{
    json_t *item = new_item(kind);
    put_text(item, "name", name);
    put_number(item, "launch", launch);
    return item;
}

static json_t *describe_spawn(struct control *control, const struct node *node, uint64_t launch)
{
    struct launch_view view = tree_launch(control_tree(control), launch);
    json_t *item = about("spawned", node->name, launch);
    put_pid(item, "pid", view.pid);
    put_pid(item, "first_pid", launcher_first_pid(control->launcher, launch));
    put_number(item, "time_ms", daemon_wall_time(control->daemon, view.started_at));
    return item;
}

static json_t *describe_outcome(struct control *control, const struct node *node,
                                const struct end *end)
{
    json_t *item = about("ended", node->name, end->launch);
    put_pid(item, "pid", end->pid);
    put_number(item, "started_ms", daemon_wall_time(control->daemon, end->started_at));
    put_number(item, "time_ms", daemon_wall_time(control->daemon, end->ended_at));
    put_number(item, "code", (uint64_t)end->status.code);
    put_text(item, "signal", end->status.signal ? signal_name(end->status.signal) : NULL);
    put_text(item, "text", end->pid ? NULL : end->cause->text);
    put_flag(item, "failed_start", end->is_failed_start);
    put_flag(item, "stopped", end->cause->kind != CAUSE_EXIT && end->cause->kind != CAUSE_FAILURE);
    return item;
}

static json_t *describe_state(const struct node *node)
{
    json_t *item = about("state", node->name, node_launch(node).number);
    put_text(item, "state", state_name(node->state));
    return item;
}

static void replay(struct control *control, struct request *request, const struct node *node)
{
    for (size_t age = ENDS_KEPT; age-- > 0;)
        if (node_end(node, age))
            request_send(request, describe_outcome(control, node, node_end(node, age)));
    struct launch_view launch = node_launch(node);
    if (launch.pid)
        request_send(request, describe_spawn(control, node, launch.number));
    if (launch.pid && node->state == STATE_STOPPING)
        request_send(request,
                     about(node->section->worker.tie == TIE_DIALOGUE ? "draining" : "signalled",
                           node->name, launch.number));
    request_send(request, describe_state(node));
}

/* Following output slows a flood, so it is done only where the config asks. */
static void heed_output(struct subscriber *subscriber, const struct spec *spec)
{
    bool is_wanted = false;
    for (size_t i = 0; spec && i < spec->sections.count; i++) {
        enum tie tie = spec->sections.items[i]->worker.tie;
        is_wanted |= tie == TIE_OUTPUT || tie == TIE_OUTPUT_APART;
    }
    struct control *control = subscriber->responder.control;
    control->output_subscribers += (size_t)is_wanted - subscriber->wants_output;
    subscriber->wants_output = is_wanted;
    lines_heed(control);
}

static json_t *describe_effect(struct control *control, const struct effect *effect)
{
    const struct node *node = effect->node;
    if (!node || node->kind != NODE_WORKER)
        return NULL;
    if (effect->kind == EFFECT_SPAWNED)
        return describe_spawn(control, node, effect->launch);
    if (effect->kind == EFFECT_DRAIN)
        return about("draining", node->name, effect->launch);
    if (effect->kind == EFFECT_TERMINATE)
        return about("signalled", node->name, effect->launch);
    if (effect->kind == EFFECT_KILL)
        return about("killed", node->name, effect->launch);
    if (effect->kind == EFFECT_ENDED)
        return describe_outcome(control, node, effect->end);
    /* In a rolling restart the state stays `running`, though the process is another. */
    return effect->kind == EFFECT_STATE || effect->kind == EFFECT_SERVING ? describe_state(node)
                                                                          : NULL;
}

static void tell_of_stop(struct subscriber *subscriber)
{
    const struct tree *tree = control_tree(subscriber->responder.control);
    if (subscriber->knows_of_stop || !tree_is_stopping(tree))
        return;
    subscriber->knows_of_stop = true;
    json_t *item = new_item("stopping");
    put_text(item, "text", tree_stop_cause(tree)->text);
    request_send(subscriber->responder.request, item);
}

static void on_effect(struct responder *responder, const struct effect *effect)
{
    struct subscriber *subscriber = CONTAINER_OF(responder, struct subscriber, responder);
    tell_of_stop(subscriber);
    json_t *item = describe_effect(responder->control, effect);
    if (item) {
        tell(subscriber, item);
    } else if (effect->kind == EFFECT_UPDATED && !effect->node->parent) {
        heed_output(subscriber, effect->node->section->spec);
        tell(subscriber, describe_manifest(effect->node->section->spec));
    } else if (effect->kind == EFFECT_EXIT) {
        request_finish(responder->request, NULL);
    }
}

static void on_release(struct responder *responder)
{
    heed_output(CONTAINER_OF(responder, struct subscriber, responder), NULL);
}

void launches_hear_lines(struct control *control, const char *name, const struct lines *lines)
{
    const struct node *node = tree_find(control_tree(control), name);
    enum tie tie = node ? node->section->worker.tie : TIE_NONE;
    if (tie != TIE_OUTPUT && tie != TIE_OUTPUT_APART)
        return;
    LIST_EACH (entry, &control->responders) {
        struct subscriber *subscriber = CONTAINER_OF(entry, struct subscriber, responder.entry);
        if (subscriber->responder.on_effect != on_effect)
            continue;
        if (request_room(subscriber->responder.request) < ROOM_KEPT) {
            subscriber->dropped_lines += lines->is_unfinished ? 0 : lines_count(lines);
            continue;
        }
        json_t *item = about("output", name, lines->launch);
        put_text(item, "stream", lines->stream == STREAM_STDERR ? "stderr" : "stdout");
        put_base64(item, "bytes", (struct bytes){lines->text, lines->size - lines->is_unfinished});
        put_flag(item, "sequel", lines->is_sequel);
        put_number(item, "dropped_lines", subscriber->dropped_lines);
        subscriber->dropped_lines = 0;
        request_send(subscriber->responder.request, item);
    }
}

void serve_launches(void *context, struct request *request)
{
    struct control *control = context;
    const struct tree *tree = control_tree(control);
    struct subscriber *subscriber = responder_begin(control, request, sizeof *subscriber);
    if (!request_may_linger(request))
        return;
    subscriber->responder.on_effect = on_effect;
    subscriber->responder.on_release = on_release;
    heed_output(subscriber, tree_spec(tree));
    if (request_is_resumed(request))
        return;
    request_send(request, describe_manifest(tree_spec(tree)));
    tell_of_stop(subscriber);
    for (const struct node *node = tree_root(tree); node; node = node_next(node, tree_root(tree)))
        if (node->kind == NODE_WORKER)
            replay(control, request, node);
    json_t *item = new_item("present");
    put_pid(item, "pid", daemon_pid(control->daemon));
    request_send(request, item);
}

void serve_manifest(void *context, struct request *request)
{
    const struct spec *running = tree_spec(control_tree(context));
    struct diagnostics diagnostics = {0};
    struct spec *spec = spec_reload(running, environ, &diagnostics);
    const struct diagnostic *error = diagnostics.list.items;
    while (!spec && error->severity != SEVERITY_ERROR)
        error++;
    if (spec)
        request_finish(request, describe_manifest(spec));
    else if (error->line)
        request_fail(request, OUTCOME_FAILED, "%s:%u: %s", error->file, error->line, error->text);
    else
        request_fail(request, OUTCOME_FAILED, "%s: %s", error->file, error->text);
    spec_release(spec);
    diagnostics_free(&diagnostics);
}

void serve_pipes(void *context, struct request *request)
{
    struct control *control = context;
    struct launch_pipes pipes =
        launcher_pipes(control->launcher, (uint64_t)request_number(request, "launch", 0));
    const int fds[] = {pipes.input, pipes.output, pipes.log};
    if (pipes.input < 0)
        request_fail(request, OUTCOME_FAILED,
                     "that launch is over, or has neither `tty` nor `stdin = open`");
    else
        request_finish_with(request, fds, pipes.output < 0 ? 1 : COUNT_OF(fds));
}

void serve_drained(void *context, struct request *request)
{
    struct control *control = context;
    uint64_t launch = (uint64_t)request_number(request, "launch", 0);
    if (launcher_pipes(control->launcher, launch).output >= 0)
        daemon_post(control->daemon, &(struct event){.kind = EVENT_DRAINED, .launch = launch});
    request_finish(request, NULL);
}
