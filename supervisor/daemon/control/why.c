/*
 * `why`: an item for each node that was asked about, and within it one for each node that is the
 * real trouble: what a waiting node waits for in the end, or the members of a group.
 */
#include "daemon/control/describe.h"
#include "daemon/control/past.h"

enum {
    MEMBERS_EXPLAINED = 3,
    RELATED_MAX = 8,
    BLOCKERS_SHOWN = 8,
};

struct inquiry {
    struct responder responder;
    size_t next; /* in the selection */
};

/* The nodes of one answer, in the order in which they are explained. */
struct trail {
    const struct node *nodes[1 + RELATED_MAX];
    size_t count;
};

static void trail_add(struct trail *trail, const struct node *node)
{
    for (size_t i = 0; i < trail->count; i++) {
        if (trail->nodes[i] == node)
            return;
    }
    if (trail->count < COUNT_OF(trail->nodes))
        trail->nodes[trail->count++] = node;
}

static json_t *describe_commands(struct control *control, const struct node *node)
{
    json_t *commands = json_array();
    for (size_t kind = 0; kind < ERRAND_KINDS; kind++) {
        const struct cause *outcome = node_outcome(node, (enum errand)kind);
        if (!outcome)
            continue;
        json_t *item = json_object();
        put_text(item, "text", outcome->text);
        put_flag(item, "failed", outcome->kind == CAUSE_FAILURE);
        put_number(item, "time_ms", daemon_wall_time(control->daemon, outcome->at));
        put_value(item, "lines", describe_lines(control, node->name, outcome->launch));
        json_array_append_new(commands, item);
    }
    return commands;
}

/* Lists the first few that the node waits for, each through the one before, and the last. */
static void add_blockers(const struct node *node, json_t *item, struct trail *trail)
{
    json_t *blockers = json_array();
    size_t count = 0;
    const struct node *last = NULL;
    for (const struct node *next = node_blocker(node); next && count < MAX_WORKERS;
         next = node_blocker(next)) {
        if (++count < BLOCKERS_SHOWN)
            json_array_append_new(blockers, describe_briefly(next));
        last = next;
    }
    if (count >= BLOCKERS_SHOWN)
        json_array_append_new(blockers, describe_briefly(last));
    put_number(item, "waits_for_omitted", count - json_array_size(blockers));
    put_value(item, "waits_for", blockers);
    if (last)
        trail_add(trail, last);
}

/* How much a worker tells of what is wrong with its group. */
enum trouble {
    TROUBLE_NONE,
    TROUBLE_EARLIER_RUN,
    TROUBLE_PAST,
    TROUBLE_STOPPED,
    TROUBLE_WAITING,
    TROUBLE_OWN
};

static enum trouble trouble_of(const struct node *worker)
{
    bool has_crashed = last_end_is_own_crash(worker);
    if (!node_is_down(worker))
        return has_crashed ? TROUBLE_PAST : TROUBLE_NONE;
    if (has_crashed || worker->state == STATE_STARTING || worker->state == STATE_STOPPING)
        return TROUBLE_OWN;
    return worker->state == STATE_WAITING ? TROUBLE_WAITING : TROUBLE_STOPPED;
}

struct suspect {
    const struct node *node;
    enum trouble trouble;
    uint64_t since;
};

static struct suspect suspect_of(const struct control *control, const struct node *worker)
{
    enum trouble trouble = trouble_of(worker);
    uint64_t crash = incidents_last_crash(&control->remembered, worker->name);
    if (trouble == TROUBLE_NONE && crash && !node_end(worker, 0))
        return (struct suspect){worker, TROUBLE_EARLIER_RUN, crash};
    return (struct suspect){worker, trouble, worker->state_since};
}

static bool is_worse(struct suspect one, struct suspect other)
{
    return one.trouble != other.trouble ? one.trouble > other.trouble : one.since > other.since;
}

static void add_members(const struct control *control, const struct node *group, json_t *item,
                        struct trail *trail)
{
    struct suspect worst[MEMBERS_EXPLAINED] = {0};
    size_t total = 0, down = 0;
    for (const struct node *node = group; node; node = node_next(node, group)) {
        if (node->kind != NODE_WORKER)
            continue;
        total++;
        down += node_is_down(node);
        struct suspect suspect = suspect_of(control, node);
        for (size_t i = 0; i < MEMBERS_EXPLAINED && suspect.trouble != TROUBLE_NONE; i++) {
            if (is_worse(suspect, worst[i])) {
                struct suspect displaced = worst[i];
                worst[i] = suspect;
                suspect = displaced;
            }
        }
    }
    put_number(item, "total", total);
    put_number(item, "total_down", down);
    /* Old crashes matter only when nothing is wrong now. */
    for (size_t i = 0; i < MEMBERS_EXPLAINED && worst[i].node; i++) {
        if (!down || worst[i].trouble > TROUBLE_PAST)
            trail_add(trail, worst[i].node);
    }
}

static json_t *explain(struct control *control, const struct node *node, struct trail *trail)
{
    json_t *item = json_object();
    describe_node(control, node, item);
    if (!node->parent)
        put_text(item, "name", tree_spec(control_tree(control))->name);
    put_value(item, "ends", describe_ends(control, node, WITH_OUTPUT));
    put_value(item, "commands", describe_commands(control, node));
    add_blockers(node, item, trail);
    if (node->kind == NODE_WORKER)
        put_value(item, "lines", describe_lines(control, node->name, node_launch(node).number));
    else
        add_members(control, node, item, trail);
    struct buf next = {0};
    explain_next(node, daemon_now(control->daemon), &next);
    put_buf(item, "next", &next);
    buf_free(&next);
    return item;
}

static void produce_answer(void *state)
{
    struct inquiry *inquiry = state;
    struct control *control = inquiry->responder.control;
    const struct selection *selection = &inquiry->responder.selection;
    const struct node *node =
        tree_find(control_tree(control), selection->names.items[inquiry->next++]);
    if (node) {
        struct trail trail = {.nodes = {node}, .count = 1};
        json_t *item = explain(control, node, &trail), *related = json_array();
        for (size_t i = 1; i < trail.count; i++)
            json_array_append_new(related, explain(control, trail.nodes[i], &trail));
        put_value(item, "related", related);
        request_send(inquiry->responder.request, item);
    }
    if (inquiry->next == selection->names.count)
        request_finish(inquiry->responder.request, NULL);
}

void serve_why(void *context, struct request *request)
{
    struct responder *responder =
        responder_names(context, request, sizeof(struct inquiry), SELECT_NODES);
    if (responder)
        past_stream(responder, produce_answer);
}
