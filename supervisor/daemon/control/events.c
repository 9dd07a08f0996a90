/* `events`: state changes and ends, as they happen. `history`: the ends that are remembered. */
#include "daemon/control/describe.h"
#include "wire/client.h"

static json_t *new_event(struct control *control, const char *kind)
{
    json_t *item = new_item(kind);
    put_number(item, "time_ms", daemon_wall_time(control->daemon, daemon_now(control->daemon)));
    return item;
}

static void describe_change(struct control *control, const struct effect *effect, json_t *item)
{
    const struct node *node = effect->node;
    put_text(item, "state", state_name(node->state));
    put_text(item, "old_state", state_name(effect->old_state));
    put_pid(item, "pid", node->kind == NODE_WORKER ? node_launch(node).pid : 0);
    struct buf note = {0};
    describe_note(control, node, daemon_now(control->daemon), &note);
    put_buf(item, "note", &note);
    buf_free(&note);
}

static const char *event_kind_of(const struct effect *effect)
{
    static const char *const kinds[EFFECT_EXIT + 1] = {[EFFECT_ADDED] = "added",
                                                       [EFFECT_REMOVED] = "removed",
                                                       [EFFECT_STATE] = "state",
                                                       [EFFECT_ENDED] = "end"};
    return (size_t)effect->kind < COUNT_OF(kinds) ? kinds[effect->kind] : NULL;
}

static json_t *describe_event(struct control *control, const struct effect *effect)
{
    json_t *item = new_event(control, event_kind_of(effect));
    put_text(item, "name", effect->node->name);
    put_text(item, "type", node_type(effect->node));
    if (effect->kind == EFFECT_STATE)
        describe_change(control, effect, item);
    else if (effect->kind == EFFECT_ENDED)
        describe_end(control, effect->end, item);
    return item;
}

static void on_effect(struct watch *watch, const struct effect *effect)
{
    struct control *control = watch->control;
    if (effect->kind == EFFECT_EXIT) {
        json_t *item = new_event(control, "exit");
        put_number(item, "exit_code", (uint64_t)effect->exit_code);
        put_text(item, "text", effect->text);
        request_send(watch->request, item);
        request_finish(watch->request, NULL);
        return;
    }
    if (!event_kind_of(effect) || !(selection_has(&watch->selection, "") ||
                                    selection_covers(&watch->selection, effect->node)))
        return;
    if (!request_room(watch->request)) {
        request_skip(watch->request, 1);
        return;
    }
    if (!control->event.length)
        frame_append_json(&control->event, FRAME_ITEM, describe_event(control, effect));
    request_send_frames(watch->request, control->event.data, control->event.length);
}

void serve_events(void *context, struct request *request)
{
    struct watch *watch = watch_names(context, request, sizeof *watch, SELECT_NODES);
    if (!watch || !request_may_linger(request))
        return;
    watch->on_effect = on_effect;
    if (request_is_resumed(request))
        return;
    json_t *item = new_event(context, "following");
    put_text(item, "tree", tree_spec(control_tree(context))->name);
    request_send(request, item);
}

struct recall {
    struct watch watch;
    size_t next; /* in the selection */
};

static void produce_ends(void *state)
{
    struct recall *recall = state;
    struct watch *watch = &recall->watch;
    const struct node *node =
        tree_find(control_tree(watch->control), watch->selection.names.items[recall->next++]);
    for (size_t age = ENDS_KEPT; node && age-- > 0;) {
        const struct end *end = node_end(node, age);
        if (!end)
            continue;
        json_t *item = new_item("end");
        put_text(item, "name", node->name);
        put_text(item, "type", node_type(node));
        describe_end(watch->control, end, item);
        request_send(watch->request, item);
    }
    if (recall->next == watch->selection.names.count)
        request_finish(watch->request, NULL);
}

void serve_history(void *context, struct request *request)
{
    struct recall *recall = watch_names(context, request, sizeof *recall, SELECT_NODES);
    if (!recall)
        return;
    selection_expand(&recall->watch.selection, control_tree(context), SELECT_ALL_BELOW);
    request_stream(request, produce_ends);
}
