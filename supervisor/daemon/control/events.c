/* `events`: state changes and ends, as they happen. `history`: the ends that are remembered. */
#include "daemon/control/describe.h"
#include "daemon/control/past.h"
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

static void on_effect(struct responder *responder, const struct effect *effect)
{
    struct control *control = responder->control;
    if (effect->kind == EFFECT_EXIT) {
        json_t *item = new_event(control, "exit");
        put_number(item, "exit_code", (uint64_t)effect->exit_code);
        put_text(item, "text", effect->text);
        request_send(responder->request, item);
        request_finish(responder->request, NULL);
        return;
    }
    if (!event_kind_of(effect) || !(selection_has(&responder->selection, "") ||
                                    selection_covers(&responder->selection, effect->node)))
        return;
    if (!request_room(responder->request)) {
        request_skip(responder->request, 1);
        return;
    }
    if (!control->event.length)
        frame_append_json(&control->event, FRAME_ITEM, describe_event(control, effect));
    request_send_frames(responder->request, control->event.data, control->event.length);
}

void serve_events(void *context, struct request *request)
{
    struct responder *responder =
        responder_names(context, request, sizeof *responder, SELECT_NODES);
    if (!responder || !request_may_linger(request))
        return;
    responder->on_effect = on_effect;
    if (request_is_resumed(request))
        return;
    json_t *item = new_event(context, "following");
    put_text(item, "tree", tree_spec(control_tree(context))->name);
    request_send(request, item);
}

struct recall {
    struct responder responder;
    size_t next; /* in the selection */
};

static void produce_ends(void *state)
{
    struct recall *recall = state;
    struct responder *responder = &recall->responder;
    const struct node *node = tree_find(control_tree(responder->control),
                                        responder->selection.names.items[recall->next++]);
    json_t *ends = node ? describe_ends(responder->control, node, WITHOUT_OUTPUT) : NULL;
    for (size_t age = json_array_size(ends); age-- > 0;)
        request_send(responder->request, json_incref(json_array_get(ends, age)));
    json_decref(ends);
    if (recall->next == responder->selection.names.count)
        request_finish(responder->request, NULL);
}

void serve_history(void *context, struct request *request)
{
    struct recall *recall = responder_names(context, request, sizeof *recall, SELECT_NODES);
    if (!recall)
        return;
    selection_expand(&recall->responder.selection, control_tree(context), SELECT_ALL_BELOW);
    past_stream(&recall->responder, produce_ends);
}
