
#include "daemon/messages/internal.h"

static void post_outgoing(struct messaging *messaging)
{
    /* The core's answers may add to the list. */
    for (size_t i = 0; i < messaging->outgoing.count; i++) {
        struct outgoing outgoing = messaging->outgoing.items[i];
        const char *names[] = {outgoing.name};
        outgoing.event.name = outgoing.name;
        outgoing.event.text = outgoing.text;
        if (outgoing.event.kind == EVENT_COMMAND) {
            outgoing.event.command.names = names;
            outgoing.event.command.name_count = 1;
        }
        if (!messaging->is_closed)
            daemon_post(messaging->daemon, &outgoing.event);
        free(outgoing.name);
        free(outgoing.text);
    }
    messaging->outgoing.count = 0;
}

void messaging_post(struct messaging *messaging, struct event event)
{
    VEC_PUSH(&messaging->outgoing, (struct outgoing){event, event.name ? xstrdup(event.name) : NULL,
                                                     event.text ? xstrdup(event.text) : NULL});
}

static void flush(struct messaging *messaging)
{
    while (!list_is_empty(&messaging->runners_to_flush))
        runner_flush(CONTAINER_OF(messaging->runners_to_flush.next, struct runner, in_flush));
    while (!list_is_empty(&messaging->peers_to_flush))
        peer_flush(CONTAINER_OF(messaging->peers_to_flush.next, struct peer, in_flush));
}

static bool has_work(const struct messaging *messaging)
{
    return dispatcher_has_work(messaging->dispatcher) || casts_have_work(messaging->casts) ||
           messaging->are_routers_stale || messaging->outgoing.count > 0 ||
           !list_is_empty(&messaging->peers_to_resume) ||
           !list_is_empty(&messaging->peers_to_flush) ||
           !list_is_empty(&messaging->runners_to_flush);
}

static void on_dispatcher_reminder(void *messaging)
{
    messaging_stir(messaging);
}

static void on_turn(uv_idle_t *turn)
{
    struct messaging *messaging = CONTAINER_OF(turn, struct messaging, turn);
    dispatcher_set_time(messaging->dispatcher, now_us());
    targets_refresh_routers(messaging);
    dispatcher_run(messaging->dispatcher);
    casts_advance(messaging->casts);
    LIST_EACH (it, &messaging->peers_to_resume)
        peer_resume(CONTAINER_OF(it, struct peer, in_resume));
    if (dispatcher_has_work(messaging->dispatcher))
        dispatcher_run(messaging->dispatcher);
    casts_commit(messaging->casts);
    /* The core must have heard what a worker said before that worker counts as at rest. */
    post_outgoing(messaging);
    flush(messaging);
    reminder_set(&messaging->dispatcher_reminder, messaging->loop,
                 dispatcher_deadline(messaging->dispatcher), on_dispatcher_reminder, messaging);
    if (!messaging->is_closed && !has_work(messaging))
        uv_idle_stop(turn);
}

void messaging_stir(struct messaging *messaging)
{
    if (messaging->is_closed)
        return;
    dispatcher_set_time(messaging->dispatcher, now_us());
    uv_idle_start(&messaging->turn, on_turn);
}

static void trim(void *owner)
{
    (void)owner;
    keep_free_memory(false);
    return_free_memory();
}

void messaging_trim_soon(struct messaging *messaging)
{
    if (messaging->is_closed || messaging->trim_reminder.at)
        return;
    keep_free_memory(true);
    reminder_set(&messaging->trim_reminder, messaging->loop, now_us() + SECOND, trim, messaging);
}

static void on_effect(void *context, const struct effect *effect)
{
    struct messaging *messaging = context;
    if (messaging->is_closed)
        return;
    targets_hear(messaging, effect);
    serve_hear(messaging, effect);
    if (messaging->runners.count > 0)
        runners_hear(messaging, effect);
    if (effect->kind == EFFECT_OUTCOME)
        poison_hear(messaging, effect);
    if (has_work(messaging))
        messaging_stir(messaging);
}

static const struct dispatcher_hooks hooks = {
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

struct messaging *messaging_open(struct daemon *daemon, struct launcher *launcher,
                                 struct logs *logs, struct sockets *sockets)
{
    struct messaging *messaging = xmalloc(sizeof *messaging);
    *messaging = (struct messaging){.daemon = daemon,
                                    .loop = daemon_loop(daemon),
                                    .logs = logs,
                                    .sockets = sockets,
                                    .dispatcher = dispatcher_create(&hooks, now_us()),
                                    .ledger.tree = daemon_tree(daemon),
                                    .generation = 1};
    struct list *lists[] = {&messaging->peers,
                            &messaging->serve_sockets,
                            &messaging->poisoned,
                            &messaging->budget.line,
                            &messaging->peers_to_resume,
                            &messaging->peers_to_flush,
                            &messaging->runners_to_flush,
                            &messaging->targets};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    uv_idle_init(messaging->loop, &messaging->turn);
    messaging->casts = casts_open(messaging);
    struct channel_provider provider = runners_provider(messaging);
    launcher_provide_channels(launcher, &provider);
    daemon_subscribe(daemon, on_effect, messaging);
    daemon_add_party(daemon, messaging_party(messaging));
    return messaging;
}

static void free_messaging(uv_handle_t *turn)
{
    struct messaging *messaging = CONTAINER_OF(turn, struct messaging, turn);
    post_outgoing(messaging);
    VEC_FREE(&messaging->outgoing);
    VEC_FREE_ALL(&messaging->unbuffering);
    dispatcher_free(messaging->dispatcher);
    free(messaging);
}

void messaging_close(struct messaging *messaging)
{
    messaging->is_closed = true;
    serve_close(messaging);
    runners_close(messaging);
    ledger_close(&messaging->ledger);
    targets_close(messaging);
    dispatcher_run(messaging->dispatcher);
    casts_close(messaging->casts);
    flush(messaging);
    LIST_EACH (it, &messaging->peers)
        peer_close(CONTAINER_OF(it, struct peer, in_peers));
    reminder_close(&messaging->dispatcher_reminder);
    reminder_close(&messaging->trim_reminder);
    reminder_close(&messaging->budget.reminder);
    uv_close((uv_handle_t *)&messaging->turn, free_messaging);
}
