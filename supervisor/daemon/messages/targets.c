/* Keeps the dispatcher's routers and routees in step with the tree. */
#include "daemon/messages/internal.h"

static void *by_node(const struct table *table, const struct node *node)
{
    return table_get(table, &node, sizeof node);
}

struct member *member_of(const struct messaging *messaging, const struct node *node)
{
    return by_node(&messaging->members, node);
}

struct target *target_of(const struct messaging *messaging, const struct node *node)
{
    if (node->kind == NODE_POOL)
        return by_node(&messaging->pools, node);
    const struct member *member = member_of(messaging, node);
    return member ? member->direct : NULL;
}

static struct target *target_open(struct messaging *messaging, enum router_kind kind,
                                  const char *name)
{
    struct target *target = xcalloc(1, sizeof *target);
    target->messaging = messaging;
    target->name = xstrdup(name);
    letterbox_open(&target->letterbox, messaging, name);
    target->router = router_open(messaging->dispatcher, kind, name, target);
    list_init(&target->in_poisoned);
    list_append(&messaging->targets, &target->in_targets);
    return target;
}

static void target_configure(struct target *target, const struct section *section,
                             enum routing routing)
{
    const struct message_rules *rules = section->messages;
    router_configure(target->router,
                     &(struct router_rules){routing, rules->mailbox, rules->mailbox_bytes,
                                            rules->retries, microseconds(rules->chop_interval_ms)});
    letterbox_set_file(&target->letterbox, rules->dead_letters);
    target->is_durable = rules->durable;
    target->backlog_bytes = rules->backlog_bytes;
    target->messaging->generation++;
}

/* It lives on, for its dead letters, until the dispatcher releases it. */
static void target_close(struct target *target)
{
    target_post_poison(target);
    list_remove(&target->in_poisoned);
    reminder_close(&target->resize_reminder);
    reminder_close(&target->outage_reminder);
    router_close(target->router);
    target->is_closed = true;
    target->messaging->generation++;
}

void target_on_released(void *owner)
{
    struct target *target = owner;
    list_remove(&target->in_targets);
    letterbox_close(&target->letterbox);
    free(target->name);
    free(target);
}

static void open_direct(struct member *member)
{
    member->direct = target_open(member->messaging, ROUTER_DIRECT, member->node->name);
    target_configure(member->direct, member->node->section, ROUTING_NONE);
    router_add(member->direct->router, member->routee);
}

static enum prospect prospect_of(const struct node *node)
{
    if (node_is_leaving(node))
        return ROUTEE_LEAVING;
    if (!node_is_wanted(node) || node->section->protocol == PROTOCOL_NONE)
        return ROUTEE_STOPPED;
    if (node->state == STATE_IDLE)
        return ROUTEE_IDLE;
    bool is_delayed = node->state == STATE_BACKOFF || node->state == STATE_WAITING;
    return is_delayed ? ROUTEE_DELAYED : ROUTEE_COMING;
}

void member_refresh(struct member *member)
{
    routee_set_prospect(member->routee, prospect_of(member->node));
}

static struct target *pool_sync(struct messaging *messaging, const struct node *node)
{
    struct target *target = target_of(messaging, node);
    if (!target && node->section->protocol == PROTOCOL_NONE)
        return NULL;
    if (!target) {
        target = target_open(messaging, ROUTER_POOL, node->name);
        target->pool = target->idler = node;
        table_put(&messaging->pools, &target->pool, sizeof node, target);
    }
    target_configure(target, node->section, node->section->routing);
    return target;
}

static struct member *member_open(struct messaging *messaging, const struct node *node)
{
    struct member *member = xcalloc(1, sizeof *member);
    member->messaging = messaging;
    member->node = node;
    member->routee = routee_open(messaging->dispatcher, node->name, member);
    table_put(&messaging->members, &member->node, sizeof node, member);
    messaging->are_routers_stale = true;

    struct target *pool = node->instance ? pool_sync(messaging, node->parent) : NULL;
    if (pool) {
        router_add(pool->router, member->routee);
    } else {
        open_direct(member);
        member->direct->idler = node;
    }
    return member;
}

struct member *member_sync(struct messaging *messaging, const struct node *node)
{
    const struct section *section = node->section;
    struct member *member = member_of(messaging, node);
    if (!member && section->protocol == PROTOCOL_NONE)
        return NULL;
    if (!member)
        member = member_open(messaging, node);
    const struct message_rules *rules = section->messages;
    routee_configure(member->routee,
                     &(struct routee_rules){rules->window, microseconds(rules->timeout_ms),
                                            section->protocol, rules->remote, rules->retries});
    if (member->direct)
        target_configure(member->direct, section, ROUTING_NONE);
    member_refresh(member);
    return member;
}

static void member_close(struct member *member)
{
    if (member->direct)
        target_close(member->direct);
    routee_close(member->routee);
    free(member);
}

typedef VEC(struct routee *) routee_list;

static void collect_routees(const struct messaging *messaging, const struct node *top,
                            routee_list *routees)
{
    for (const struct node *node = top; node; node = node_next(node, top)) {
        const struct member *member = member_of(messaging, node);
        if (member)
            VEC_PUSH(routees, member->routee);
    }
}

static void router_sync(struct messaging *messaging, const struct section *section)
{
    struct target *target = table_get_name(&messaging->routers, section->name);
    if (!target) {
        target = target_open(messaging, ROUTER_GROUP, section->name);
        table_put_name(&messaging->routers, target->name, target);
    }
    target_configure(target, section, section->routing);
}

/* Its routees follow in targets_refresh_routers(), once all of the tree's changes are known. */
static void routers_sync(struct messaging *messaging, const struct spec *spec)
{
    VEC(struct target *) removed = {0};
    size_t cursor = 0;
    for (struct target *target; (target = table_next(&messaging->routers, &cursor));) {
        const struct section *section = spec_find(spec, target->name);
        if (!section || section->kind != SECTION_ROUTER)
            VEC_PUSH(&removed, target);
    }
    VEC_EACH (target, &removed)
        target_close(table_remove_name(&messaging->routers, (*target)->name));
    VEC_FREE(&removed);

    VEC_EACH (section, &spec->sections)
        if ((*section)->kind == SECTION_ROUTER)
            router_sync(messaging, *section);
    messaging->are_routers_stale = messaging->routers.count > 0;
    messaging->generation++;
}

void targets_refresh_routers(struct messaging *messaging)
{
    if (!messaging->are_routers_stale)
        return;
    messaging->are_routers_stale = false;
    const struct tree *tree = daemon_tree(messaging->daemon);
    routee_list routees = {0};
    size_t cursor = 0;
    for (struct target *target; (target = table_next(&messaging->routers, &cursor));) {
        routees.count = 0;
        VEC_EACH (section, &spec_find(tree_spec(tree), target->name)->routees)
            collect_routees(messaging, tree_find(tree, (*section)->name), &routees);
        router_set_routees(target->router, routees.items, routees.count);
    }
    VEC_FREE(&routees);
}

static void on_changed(struct messaging *messaging, const struct node *node)
{
    if (!node->parent)
        routers_sync(messaging, node->section->spec);
    else if (node->kind == NODE_POOL)
        pool_sync(messaging, node);
    else if (node->kind == NODE_WORKER)
        member_sync(messaging, node);
    struct target *target = target_of(messaging, node);
    if (target)
        target_watch_idleness(target);
}

static void on_removed(struct messaging *messaging, const struct node *node)
{
    struct member *member = table_remove(&messaging->members, &node, sizeof node);
    if (member)
        member_close(member);
    struct target *pool = table_remove(&messaging->pools, &node, sizeof node);
    if (pool)
        target_close(pool);
}

static void on_state(struct messaging *messaging, const struct node *node)
{
    struct member *member = member_of(messaging, node);
    if (member)
        member_refresh(member);
    struct target *target = target_of(messaging, node);
    if (target)
        target_watch_idleness(target);
}

void targets_hear(struct messaging *messaging, const struct effect *effect)
{
    if (effect->kind == EFFECT_ADDED || effect->kind == EFFECT_UPDATED)
        on_changed(messaging, effect->node);
    else if (effect->kind == EFFECT_REMOVED)
        on_removed(messaging, effect->node);
    else if (effect->kind == EFFECT_STATE)
        on_state(messaging, effect->node);
}

struct target *target_find(struct messaging *messaging, const char *name, enum fault *fault,
                           struct buf *reason)
{
    targets_refresh_routers(messaging);
    struct target *router = table_get_name(&messaging->routers, name);
    if (router)
        return router;
    const struct node *node = *name ? tree_find(daemon_tree(messaging->daemon), name) : NULL;
    if (!node) {
        *fault = FAULT_UNKNOWN_NAME;
        buf_printf(reason, "no worker, pool or router is named \"%s\"", name);
        return NULL;
    }
    if (node->section->protocol == PROTOCOL_NONE) {
        static const char *const remedies[] = {
            [NODE_GROUP] = "it is a group; name a worker, a pool or a router",
            [NODE_POOL] = "give the pool a `routing`",
            [NODE_WORKER] = "give it a `protocol`",
        };
        *fault = FAULT_NO_PROTOCOL;
        buf_printf(reason, "%s takes no messages: %s", name, remedies[node->kind]);
        return NULL;
    }
    struct member *member = member_of(messaging, node);
    if (member && !member->direct)
        open_direct(member);
    return target_of(messaging, node);
}

struct target *target_revive(struct messaging *messaging, const char *name, bool is_closed)
{
    struct buf reason = {0};
    struct target *target =
        is_closed ? NULL : target_find(messaging, name, &(enum fault){0}, &reason);
    buf_free(&reason);
    if (!target)
        target_close(target = target_open(messaging, ROUTER_GROUP, name));
    return target;
}

const struct tree *targets_tree(const struct messaging *messaging)
{
    return daemon_tree(messaging->daemon);
}

struct target *target_of_router(const struct messaging *messaging, const char *name)
{
    return table_get_name(&messaging->routers, name);
}

void targets_each(struct messaging *messaging, void (*visit)(void *context, struct target *target),
                  void *context)
{
    LIST_EACH (it, &messaging->targets) {
        struct target *target = CONTAINER_OF(it, struct target, in_targets);
        if (!target->is_closed)
            visit(context, target);
    }
}

void targets_close(struct messaging *messaging)
{
    size_t cursor = 0;
    for (struct member *member; (member = table_next(&messaging->members, &cursor));)
        member_close(member);
    table_free(&messaging->members);
    struct table *tables[] = {&messaging->pools, &messaging->routers};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        cursor = 0;
        for (struct target *target; (target = table_next(tables[i], &cursor));)
            target_close(target);
        table_free(tables[i]);
    }
}
