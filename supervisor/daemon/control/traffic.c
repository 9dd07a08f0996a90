/* What `status` and `routees` say of messages. */
#include <inttypes.h>

#include "core/history.h"
#include "daemon/control/verbs.h"
#include "daemon/messages/targets.h"
#include "spec/keys.h"

static json_t *describe_latency(const struct latency *latency)
{
    json_t *item = json_object(), *buckets = json_array();
    put_number(item, "p50_us", latency_percentile(latency, 50));
    put_number(item, "p99_us", latency_percentile(latency, 99));
    put_number(item, "sum_us", latency->sum);
    uint64_t counts[LATENCY_DOUBLINGS] = {0};
    latency_count_doublings(latency, counts);
    for (int i = 0; i < LATENCY_DOUBLINGS; i++)
        json_array_append_new(buckets, json_integer((json_int_t)counts[i]));
    put_value(item, "buckets", buckets);
    return item;
}

/* A pool's is all that its routees are sent. A router's is only what is sent through it. */
static struct router_load shown_load(const struct target *target)
{
    if (target->pool)
        return router_load(target->router);
    const struct router_counters *counters = router_counters(target->router);
    return (struct router_load){counters->busy, counters->held, counters->queued + counters->stored,
                                0};
}

static void describe_target(const struct target *target, enum routing routing, json_t *item)
{
    const struct router_counters *counters = router_counters(target->router);
    put_text(item, "routing", routing ? routing_names[routing] : NULL);
    struct router_load load = shown_load(target);
    put_number(item, "busy", load.busy);
    put_number(item, "held", load.held);
    put_number(item, "queued", load.queued);
    put_number(item, "blocked", casters_count_blocked(target));
    json_t *messages = json_object();
    put_number(messages, "accepted", counters->accepted + counters->stored);
    put_number(messages, "replied", counters->replied);
    put_number(messages, "failed", counters->failed);
    put_number(messages, "cancelled", counters->cancelled);
    put_number(messages, "retried", counters->retried);
    put_number(messages, "refused", counters->refused);
    put_value(messages, "latency", describe_latency(&counters->latency));
    put_value(item, "messages", messages);
}

static uint64_t queued_for(const struct member *member)
{
    uint64_t stored = member->direct ? router_counters(member->direct->router)->stored : 0;
    return routee_counters(member->routee)->queued + stored;
}

/* A routee's figures are those of all that it is sent, through any name. */
void describe_member(const struct member *member, json_t *item)
{
    const struct routee_counters *counters = routee_counters(member->routee);
    put_number(item, "held", counters->held);
    put_number(item, "queued", queued_for(member));
    put_number(item, "replied", counters->replied);
    put_number(item, "failed", counters->failed);
}

void describe_messages(const struct messaging *messaging, const struct node *node, json_t *item)
{
    if (node->section->protocol == PROTOCOL_NONE)
        return;
    const struct target *target = target_of(messaging, node);
    if (target && !node->instance)
        describe_target(target, node->section->routing, item);
    const struct member *member = member_of(messaging, node);
    if (member)
        describe_member(member, item);
}

static void summarise(const struct target *target, size_t size, struct buf *note)
{
    const struct router_counters *counters = router_counters(target->router);
    struct router_load load = shown_load(target);
    buf_printf(note, "%zu of %zu busy, %zu queued", load.busy, size, load.queued);
    if (casters_count_blocked(target) > 0)
        buf_puts(note, ", senders wait");
    if (counters->failed > 0)
        buf_printf(note, ", %" PRIu64 " failed", counters->failed);
    if (!list_is_empty(&target->in_poisoned))
        buf_puts(note, "; stops once that is done");
}

void note_messages(const struct messaging *messaging, const struct node *node, struct buf *note)
{
    if (node->section->protocol == PROTOCOL_NONE)
        return;
    const struct target *pool = node->kind == NODE_POOL ? target_of(messaging, node) : NULL;
    if (pool)
        summarise(pool, node_size(node), note);
    const struct member *member = member_of(messaging, node);
    const struct routee_counters *counters = member ? routee_counters(member->routee) : NULL;
    if (counters && counters->held + queued_for(member) > 0)
        buf_printf(note, "holds %zu, %" PRIu64 " queued", counters->held, queued_for(member));
}

void describe_routing(const struct messaging *messaging, const struct section *section,
                      json_t *item)
{
    const struct target *target = target_of_router(messaging, section->name);
    if (!target)
        return;
    const struct router_counters *counters = router_counters(target->router);
    put_text(item, "state", state_name(counters->up > 0 ? STATE_RUNNING : STATE_WAITING));
    put_number(item, "size", counters->routees);
    put_number(item, "up", counters->up);
    describe_target(target, section->routing, item);
    struct buf note = {0};
    buf_printf(&note, "router, %zu up, ", counters->up);
    summarise(target, counters->routees, &note);
    put_buf(item, "note", &note);
    buf_free(&note);
}
