/*
 * Under `lines` a stray print is taken for a reply, and shows only when the true reply follows. So
 * a sender may wait until the routees that answered it are back at their stdin, with no more to
 * say.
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
    uint64_t id, began_at;
    struct table heard;     /* the peer's when this began; later replies need another request */
    VEC(uint64_t) launches; /* those of them that are still to be seen */
    struct reminder reminder;
};

void settle_note_reply(struct peer *peer, struct runner *runner)
{
    if (runner->last_listener == peer->epoch || runner->protocol != PROTOCOL_LINES)
        return;
    runner->last_listener = peer->epoch;
    table_put(&peer->heard, &runner->launch, sizeof runner->launch, runner);
}

static bool has_heard(const struct peer *peer, const struct runner *runner)
{
    return table_get(&peer->heard, &runner->launch, sizeof runner->launch) ||
           (peer->settling &&
            table_get(&peer->settling->heard, &runner->launch, sizeof runner->launch));
}

void settle_cast_doubt(struct runner *runner, const char *reason)
{
    LIST_EACH (it, &runner->member->pump->peers) {
        struct peer *peer = CONTAINER_OF(it, struct peer, in_peers);
        if (!has_heard(peer, runner))
            continue;
        if (peer->kind == PEER_LINES)
            serve_doubt(peer, reason);
        else
            frames_send(peer,
                        &(struct wire_message){.type = MESSAGE_DOUBT, .body = bytes_of(reason)});
    }
}

void settle_forget_runner(struct runner *runner)
{
    if (runner->last_listener == 0)
        return;
    LIST_EACH (it, &runner->member->pump->peers) {
        struct peer *peer = CONTAINER_OF(it, struct peer, in_peers);
        table_remove(&peer->heard, &runner->launch, sizeof runner->launch);
        if (peer->settling)
            table_remove(&peer->settling->heard, &runner->launch, sizeof runner->launch);
    }
}

static void end_settling(struct peer *peer)
{
    table_free(&peer->settling->heard);
    reminder_close(&peer->settling->reminder);
    VEC_FREE(&peer->settling->launches);
    free(peer->settling);
    peer->settling = NULL;
}

void settle_forget_peer(struct peer *peer)
{
    table_free(&peer->heard);
    if (peer->settling)
        end_settling(peer);
}

static bool has_settled(struct runner *runner, uint64_t waited)
{
    /* One that works for another sender by now cannot be told from one that has more to say. */
    if (!runner || runner->stage >= RUNNER_FINISHED || port_held(runner->port) > 0)
        return true;
    enum activity activity = family_activity(runner->pid);
    bool is_back = activity == ACTIVITY_READING || activity == ACTIVITY_POLLING;
    if (!is_back && waited < (runner->is_opaque ? SHORT_PATIENCE : PATIENCE))
        return false;
    runner->is_opaque |= !is_back;
    runner_catch_up(runner);
    return true;
}

static uint64_t pause_after(uint64_t waited)
{
    return waited / 2 < LONGEST_PAUSE ? waited / 2 : LONGEST_PAUSE;
}

uint64_t settle_trial_deadline(const struct runner *runner)
{
    bool has_replied = runner->is_on_trial && port_held(runner->port) == 0;
    return has_replied ? runner->trial_look_at : NEVER;
}

/* A program that prints too much for every message is caught at its first, however busy it is. */
void settle_trial(struct runner *runner)
{
    uint64_t now = pump_clock();
    if (!runner->trial_began_at)
        runner->trial_began_at = now;
    uint64_t waited = now - runner->trial_began_at;
    runner->trial_look_at = now + pause_after(waited);
    if (has_settled(runner, waited)) {
        runner->is_on_trial = false;
        port_resume(runner->port);
    }
}

static void look(void *owner)
{
    struct peer *peer = owner;
    struct pump *pump = peer->pump;
    struct settling *settling = peer->settling;
    pump_stir(pump);
    uint64_t now = pump_clock(), waited = now - settling->began_at, pause = 0;
    for (int looks = 0; looks < LOOKS_AT_ONCE && settling->launches.count > 0; looks++) {
        uint64_t launch = settling->launches.items[settling->launches.count - 1];
        if (!has_settled(runner_of(pump, launch), waited)) {
            pause = pause_after(waited);
            break;
        }
        settling->launches.count--;
    }
    if (settling->launches.count > 0) {
        reminder_set(&settling->reminder, pump->loop, now + pause, look, peer);
        return;
    }
    frames_send(peer, &(struct wire_message){.type = MESSAGE_DONE, .id = settling->id});
    end_settling(peer);
}

void settle_begin(struct peer *peer, uint64_t id)
{
    if (peer->settling) {
        peer_fail(peer, id, FAULT_BUSY, "a request to settle is open already");
        return;
    }
    struct settling *settling = peer->settling = xcalloc(1, sizeof *settling);
    settling->id = id;
    settling->began_at = pump_clock();
    settling->heard = peer->heard;
    peer->heard = (struct table){0};
    peer->epoch = ++peer->pump->serial;
    size_t cursor = 0;
    for (const struct runner *runner; (runner = table_next(&settling->heard, &cursor));)
        VEC_PUSH(&settling->launches, runner->launch);
    look(peer);
}
