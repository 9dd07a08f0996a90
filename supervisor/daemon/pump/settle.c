/*
 * Under `lines` a stray print is taken for a reply, and shows only when the true reply follows. So
 * a sender may have the routees that answered it put on trial: they get no new message until they
 * have been back at their stdin, with no more to say.
 */
#include "daemon/pump/internal.h"
#include "os/activity.h"

enum {
    PATIENCE = 2 * SECOND,
    /* For a routee that has used up the patience once, as one with a busy background thread does.
     */
    SHORT_PATIENCE = 10 * MILLISECOND,
    LONGEST_PAUSE = 50 * MILLISECOND,
    LOOKS_AT_ONCE = 16,
};

struct settling {
    struct list entry;
    struct peer *peer;
    uint64_t id;
    struct table on_trial; /* runners, by launch; later replies need another request */
    struct reminder limit; /* other senders may prolong a trial */
};

static bool has_runner(const struct table *table, const struct runner *runner)
{
    return table_get(table, &runner->launch, sizeof runner->launch);
}

void settle_note_reply(struct peer *peer, struct runner *runner)
{
    if (runner->last_listener == peer->epoch || runner->protocol != PROTOCOL_LINES)
        return;
    runner->last_listener = peer->epoch;
    table_put(&peer->heard, &runner->launch, sizeof runner->launch, runner);
}

void settle_cast_doubt(struct runner *runner, const char *reason)
{
    LIST_EACH (it, &runner->member->pump->peers) {
        struct peer *peer = CONTAINER_OF(it, struct peer, in_peers);
        if (!has_runner(&peer->heard, runner) &&
            !(peer->settling && has_runner(&peer->settling->on_trial, runner)))
            continue;
        if (peer->kind == PEER_LINES)
            serve_doubt(peer, reason);
        else
            frames_send(peer,
                        &(struct wire_message){.type = MESSAGE_DOUBT, .body = bytes_of(reason)});
    }
}

static void free_settling(struct settling *settling)
{
    settling->peer->settling = NULL;
    list_remove(&settling->entry);
    table_free(&settling->on_trial);
    reminder_close(&settling->limit);
    free(settling);
}

static void conclude(void *owner)
{
    struct settling *settling = owner;
    pump_stir(settling->peer->pump);
    frames_send(settling->peer, &(struct wire_message){.type = MESSAGE_DONE, .id = settling->id});
    free_settling(settling);
}

void settle_forget_peer(struct peer *peer)
{
    table_free(&peer->heard);
    if (peer->settling)
        free_settling(peer->settling);
}

static void end_trial(struct runner *runner)
{
    runner->trial = TRIAL_NONE;
    LIST_EACH (it, &runner->member->pump->settlings) {
        struct settling *settling = CONTAINER_OF(it, struct settling, entry);
        if (table_remove(&settling->on_trial, &runner->launch, sizeof runner->launch) &&
            settling->on_trial.count == 0)
            conclude(settling);
    }
}

void settle_forget_runner(struct runner *runner)
{
    if (runner->last_listener == 0)
        return;
    end_trial(runner);
    LIST_EACH (it, &runner->member->pump->peers)
        table_remove(&CONTAINER_OF(it, struct peer, in_peers)->heard, &runner->launch,
                     sizeof runner->launch);
}

/* A lone sender's stream is spared the system call: it is checked as a whole at its end. */
static bool has_lone_listener(const struct runner *runner)
{
    const struct list *peers = &runner->member->pump->peers;
    return !list_is_empty(peers) && peers->next->next == peers &&
           CONTAINER_OF(peers->next, struct peer, in_peers)->epoch == runner->last_listener;
}

bool settle_is_too_early(struct runner *runner)
{
    runner->has_kept_step = runner->is_lockstep && !has_lone_listener(runner);
    return runner->has_kept_step && runner_has_left_last_unread(runner);
}

/* One that has read a further message was back at its stdin then, however long that one takes. */
static bool has_moved_on(struct runner *runner)
{
    if (!runner->is_lockstep || !runner->has_kept_step || port_held(runner->port) == 0 ||
        !runner_has_read_all(runner))
        return false;
    runner_catch_up(runner);
    return port_held(runner->port) > 0;
}

static bool has_settled(struct runner *runner, uint64_t waited)
{
    if (runner->stage >= RUNNER_FINISHED || has_moved_on(runner))
        return true;
    enum activity activity = family_activity(runner->pid);
    bool is_back = activity == ACTIVITY_READING || activity == ACTIVITY_POLLING;
    bool may_show = !runner->is_opaque && activity != ACTIVITY_HIDDEN;
    if (!is_back && waited < (may_show ? PATIENCE : SHORT_PATIENCE))
        return false;
    runner->is_opaque |= !is_back && may_show && port_held(runner->port) == 0;
    runner_catch_up(runner);
    return true;
}

static void begin_trial(struct runner *runner, uint64_t first_look_at)
{
    runner->trial = TRIAL_OPEN;
    runner->trial_began_at = pump_clock();
    runner->trial_look_at = first_look_at;
    port_pause(runner->port);
}

uint64_t settle_trial_deadline(const struct runner *runner)
{
    return runner->trial == TRIAL_OPEN ? runner->trial_look_at : NEVER;
}

void settle_trial(struct runner *runner)
{
    uint64_t now = pump_clock(), waited = now - runner->trial_began_at;
    runner->trial_look_at = now + (waited / 2 < LONGEST_PAUSE ? waited / 2 : LONGEST_PAUSE);
    if (has_settled(runner, waited))
        end_trial(runner);
    /* That resumes its port, or sets the time of the next look. */
    list_append_once(&runner->member->pump->runners_to_flush, &runner->in_flush);
}

/* A program that prints too much for every message is caught at its first, however busy it is. */
void settle_note_output(struct runner *runner)
{
    if (runner->trial == TRIAL_AT_REPLY && port_held(runner->port) == 0)
        begin_trial(runner, pump_clock());
}

void settle_begin(struct peer *peer, uint64_t id)
{
    if (peer->settling) {
        peer_fail(peer, id, FAULT_BUSY, "a request to settle is open already");
        return;
    }
    struct pump *pump = peer->pump;
    struct settling *settling = peer->settling = xmalloc(sizeof *settling);
    *settling = (struct settling){.peer = peer, .id = id};
    struct table heard = peer->heard;
    peer->heard = (struct table){0};
    peer->epoch = ++pump->serial;

    /* One that settles as it goes must not empty the pipeline each time. It stays a listener. */
    bool is_streaming = sender_load(peer->sender)->unanswered > 0;
    uint64_t now = pump_clock();
    size_t cursor = 0, looks = 0;
    for (struct runner *runner; (runner = table_next(&heard, &cursor));) {
        if (is_streaming && port_held(runner->port) > 0) {
            settle_note_reply(peer, runner);
            continue;
        }
        table_put(&settling->on_trial, &runner->launch, sizeof runner->launch, runner);
        uint64_t round = looks++ / LOOKS_AT_ONCE;
        begin_trial(runner, now + round * MILLISECOND);
        if (round == 0)
            settle_trial(runner);
        else
            runner_rearm(runner);
        if (runner->trial == TRIAL_NONE)
            table_remove(&settling->on_trial, &runner->launch, sizeof runner->launch);
    }
    table_free(&heard);
    list_append(&pump->settlings, &settling->entry);
    if (settling->on_trial.count == 0)
        conclude(settling);
    else
        reminder_set(&settling->limit, pump->loop, now + PATIENCE + 2 * LONGEST_PAUSE, conclude,
                     settling);
}
