/* What a target's load asks of the core: to resize it, wake it, let it idle or stop it. */
#include "daemon/messages/internal.h"

static void post_command(struct target *target, struct command command)
{
    messaging_post(target->messaging,
                   (struct event){.kind = EVENT_COMMAND, .name = target->name, .command = command});
}

static void on_resize_reminder(void *owner)
{
    struct target *target = owner;
    messaging_stir(target->messaging);
    target_on_changed(target);
}

static void resize(struct target *target)
{
    const struct section *section = target->pool->section;
    const struct router_counters *counters = router_counters(target->router);
    uint64_t deadline = UNLIMITED;
    if (section->min_size < section->max_size && counters->up > 0 && node_is_wanted(target->pool)) {
        struct router_load work = router_load(target->router);
        struct pool_load load = {
            node_size(target->pool), counters->up, counters->coming, work.busy, work.queued,
            work.last_busy};
        uint64_t now = now_us() / MILLISECOND;
        uint64_t size = resizer_observe(&target->resizer, section, &load, now);
        if (size != load.size)
            post_command(target, (struct command){.verb = COMMAND_SCALE, .size = size});
        deadline = resizer_deadline(&target->resizer, section);
    } else {
        target->resizer = (struct resizer){0};
    }
    reminder_set(&target->resize_reminder, target->messaging->loop, microseconds(deadline),
                 on_resize_reminder, target);
}

void target_on_changed(void *owner)
{
    struct target *target = owner;
    if (target->pool)
        resize(target);
    silence_watch_outage(target);
    if (router_is_empty(target->router))
        target_post_poison(target);
}

void member_on_demand(void *owner)
{
    struct member *member = owner;
    messaging_post(member->messaging,
                   (struct event){.kind = EVENT_DEMAND, .name = member->node->name});
}

void target_on_idle(void *owner)
{
    struct target *target = owner;
    messaging_post(target->messaging, (struct event){.kind = EVENT_IDLE, .name = target->name});
}

void target_watch_idleness(struct target *target)
{
    const struct node *node = target->idler;
    bool may_idle = node && node->section->on_demand && node->state == STATE_RUNNING;
    dispatcher_set_time(target->messaging->dispatcher, now_us());
    router_watch_idleness(
        target->router, may_idle ? microseconds(node->section->messages->idle_timeout_ms) : NEVER);
}

uint64_t target_poison(struct target *target)
{
    if (list_is_empty(&target->in_poisoned)) {
        list_append(&target->messaging->poisoned, &target->in_poisoned);
        target->poison_command = daemon_command_id(target->messaging->daemon);
        target->is_poison_posted = false;
        router_set_refusing(target->router, true);
        messaging_stir(target->messaging);
    }
    return target->poison_command;
}

void target_post_poison(struct target *target)
{
    if (list_is_empty(&target->in_poisoned) || target->is_poison_posted)
        return;
    target->is_poison_posted = true;
    post_command(target, (struct command){.verb = COMMAND_STOP, .id = target->poison_command});
}

void poison_hear(struct messaging *messaging, const struct effect *outcome)
{
    LIST_EACH (it, &messaging->poisoned) {
        struct target *target = CONTAINER_OF(it, struct target, in_poisoned);
        if (target->poison_command == outcome->command) {
            list_remove(it);
            router_set_refusing(target->router, false);
        }
    }
}
