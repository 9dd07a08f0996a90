#include <malloc.h>

#include "daemon/pump/internal.h"

static void post_outgoing(struct pump *pump)
{
    /* The core's answers may add to the list. */
    for (size_t i = 0; i < pump->outgoing.count; i++) {
        struct outgoing outgoing = pump->outgoing.items[i];
        const char *names[] = {outgoing.name};
        outgoing.event.name = outgoing.name;
        outgoing.event.text = outgoing.text;
        if (outgoing.event.kind == EVENT_COMMAND) {
            outgoing.event.command.names = names;
            outgoing.event.command.name_count = 1;
        }
        if (!pump->is_closed)
            daemon_post(pump->daemon, &outgoing.event);
        free(outgoing.name);
        free(outgoing.text);
    }
    pump->outgoing.count = 0;
}

void pump_post(struct pump *pump, struct event event)
{
    VEC_PUSH(&pump->outgoing, (struct outgoing){event, event.name ? xstrdup(event.name) : NULL,
                                                event.text ? xstrdup(event.text) : NULL});
}

static void flush(struct pump *pump)
{
    while (!list_is_empty(&pump->runners_to_flush))
        runner_flush(CONTAINER_OF(pump->runners_to_flush.next, struct runner, in_flush));
    while (!list_is_empty(&pump->peers_to_flush))
        peer_flush(CONTAINER_OF(pump->peers_to_flush.next, struct peer, in_flush));
}

static bool has_work(const struct pump *pump)
{
    return hub_has_work(pump->hub) || casts_have_work(pump->casts) || pump->are_routers_stale ||
           pump->outgoing.count > 0 || !list_is_empty(&pump->peers_to_resume) ||
           !list_is_empty(&pump->peers_to_flush) || !list_is_empty(&pump->runners_to_flush);
}

static void on_hub_reminder(void *pump)
{
    pump_stir(pump);
}

static void on_turn(uv_idle_t *turn)
{
    struct pump *pump = CONTAINER_OF(turn, struct pump, turn);
    hub_set_time(pump->hub, pump_clock());
    targets_refresh_routers(pump);
    hub_run(pump->hub);
    casts_advance(pump->casts);
    LIST_EACH (it, &pump->peers_to_resume)
        peer_resume(CONTAINER_OF(it, struct peer, in_resume));
    if (hub_has_work(pump->hub))
        hub_run(pump->hub);
    casts_commit(pump->casts);
    /* The core must have heard what a worker said before that worker counts as at rest. */
    post_outgoing(pump);
    flush(pump);
    reminder_set(&pump->hub_reminder, pump->loop, hub_deadline(pump->hub), on_hub_reminder, pump);
    if (!pump->is_closed && !has_work(pump))
        uv_idle_stop(turn);
}

void pump_stir(struct pump *pump)
{
    if (pump->is_closed)
        return;
    hub_set_time(pump->hub, pump_clock());
    uv_idle_start(&pump->turn, on_turn);
}

static void trim(void *owner)
{
    (void)owner;
    malloc_trim(0);
}

void pump_trim_soon(struct pump *pump)
{
    if (!pump->is_closed && !pump->trim_reminder.at)
        reminder_set(&pump->trim_reminder, pump->loop, pump_clock() + SECOND, trim, pump);
}

static void on_effect(void *context, const struct effect *effect)
{
    struct pump *pump = context;
    if (pump->is_closed)
        return;
    targets_hear(pump, effect);
    doors_hear(pump, effect);
    if (pump->runners.count > 0)
        runners_hear(pump, effect);
    if (effect->kind == EFFECT_OUTCOME)
        poison_hear(pump, effect);
    if (has_work(pump))
        pump_stir(pump);
}

static const struct hub_hooks hooks = {
    .answer = peer_on_answer,
    .unblocked = peer_on_unblocked,
    .deliver = runner_on_deliver,
    .forget = runner_on_forget,
    .drained = runner_on_drained,
    .demand = member_on_demand,
    .dead_letter = letters_on_dead,
    .cast_news = spool_on_news,
    .changed = target_on_changed,
    .released = target_on_released,
    .idle = target_on_idle,
    .proven = runner_on_proven,
};

struct pump *pump_open(struct daemon *daemon, struct launcher *launcher, struct logs *logs,
                       struct sockets *sockets)
{
    struct pump *pump = xmalloc(sizeof *pump);
    *pump = (struct pump){.daemon = daemon,
                          .loop = daemon_loop(daemon),
                          .logs = logs,
                          .sockets = sockets,
                          .hub = hub_create(&hooks, pump_clock()),
                          .ledger.tree = daemon_tree(daemon),
                          .generation = 1};
    struct list *lists[] = {
        &pump->peers,           &pump->doors,          &pump->poisoned,         &pump->budget.line,
        &pump->peers_to_resume, &pump->peers_to_flush, &pump->runners_to_flush, &pump->targets};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    uv_idle_init(pump->loop, &pump->turn);
    pump->casts = casts_open(pump);
    struct channel_provider provider = runners_provider(pump);
    launcher_provide_channels(launcher, &provider);
    daemon_subscribe(daemon, on_effect, pump);
    daemon_add_party(daemon, pump_party(pump));
    return pump;
}

static void free_pump(uv_handle_t *turn)
{
    struct pump *pump = CONTAINER_OF(turn, struct pump, turn);
    post_outgoing(pump);
    VEC_FREE(&pump->outgoing);
    VEC_EACH (cure, &pump->cures)
        free(*cure);
    VEC_FREE(&pump->cures);
    hub_free(pump->hub);
    free(pump);
}

void pump_close(struct pump *pump)
{
    pump->is_closed = true;
    doors_close(pump);
    runners_close(pump);
    ledger_close(&pump->ledger);
    targets_close(pump);
    hub_run(pump->hub);
    casts_close(pump->casts);
    flush(pump);
    LIST_EACH (it, &pump->peers)
        peer_close(CONTAINER_OF(it, struct peer, in_peers));
    reminder_close(&pump->hub_reminder);
    reminder_close(&pump->trim_reminder);
    reminder_close(&pump->budget.reminder);
    uv_close((uv_handle_t *)&pump->turn, free_pump);
}
