/* Pulling as many jobs as the pool can start, and as it will get through in a moment. */
#include <inttypes.h>

#include "base/announce.h"
#include "base/bounds.h"
#include "nats/bridge.h"

enum {
    ROOM_INTERVAL_MS = 100,
    MOST_REQUESTED = 256,
    SPELL_MS = 20, /* of work, which is fetched ahead */
    MOST_AHEAD = 256,
    MOST_HELD_BYTES = 64 * 1024 * 1024,
    SPARE_UNSTORED = 64, /* finished jobs beyond one for each slot */
};

void intake_hear_room(struct bridge *bridge, struct bytes body)
{
    struct intake *intake = &bridge->intake;
    struct message_room *room = &intake->room;
    intake->is_asking = false;
    if (!message_room_parse(body, room))
        *room = (struct message_room){0};
    /* Answers come in order, so the figures count each running job that was sent before the ask. */
    uint64_t running = bridge->counts[JOB_RUNNING], load = room->held + room->queued;
    uint64_t own = running - smaller(intake->sent_since, running);
    intake->foreign = load - smaller(own, load);
    if (room->slots + room->held > 0)
        intake->lifeless_since_ms = 0;
    else if (!intake->lifeless_since_ms)
        intake->lifeless_since_ms = bridge->now_ms;
}

static void end_refusal(struct intake *intake)
{
    if (intake->is_refused)
        announce_status("");
    intake->is_refused = false;
}

void intake_hear_job(struct bridge *bridge)
{
    bridge->intake.requested -= bridge->intake.requested > 0;
    end_refusal(&bridge->intake);
}

/* Whatever it says, the next beat looks at the consumer and pulls again. */
void intake_hear_status(struct bridge *bridge, natsMsg *status)
{
    static const char *const passing[] = {"Leadership Change", "Server Shutdown",
                                          "Consumer Deleted"};
    const char *code = header_of(status, "Status"), *reason = header_of(status, "Description");
    if (code && strcmp(code, "408") == 0) /* it was open until it expired */
        end_refusal(&bridge->intake);
    if (!code || !reason || (strcmp(code, "400") != 0 && strcmp(code, "409") != 0) ||
        bridge->intake.is_refused)
        return;
    for (size_t i = 0; i < COUNT_OF(passing); i++)
        if (strcmp(reason, passing[i]) == 0)
            return;
    char *text = xasprintf("the server refuses to hand out jobs: %s", reason);
    complain(OUTCOME_DONE, "%s; trying again", text);
    announce_status(text);
    free(text);
    bridge->intake.is_refused = true;
}

bool intake_is_stuck(const struct bridge *bridge)
{
    uint64_t since = bridge->intake.lifeless_since_ms;
    return since && bridge->counts[JOB_RUNNING] > 0 &&
           bridge->now_ms >= since + bridge->queue.ack_wait_ms;
}

bool intake_is_unanswered(const struct bridge *bridge)
{
    return bridge->intake.is_asking &&
           bridge->now_ms >
               bridge->intake.asked_ms + smaller(bridge->queue.ack_wait_ms, LINK_PATIENCE_MS);
}

uint64_t intake_capacity(const struct bridge *bridge)
{
    const struct message_room *room = &bridge->intake.room;
    /* A pool grows only while messages wait without a break, even as others are being fetched. */
    bool may_grow = room->slots > 0 && room->slots < room->max_slots;
    return room->slots + (may_grow ? room->slots / 2 + 2 : 0);
}

bool intake_is_ahead(const struct bridge *bridge)
{
    uint64_t when = bridge->intake.fetched_ahead_ms;
    return when && bridge->now_ms < when + WAITING_PATIENCE_MS;
}

static void note_pace(struct bridge *bridge)
{
    struct intake *intake = &bridge->intake;
    uint64_t elapsed = bridge->now_ms - intake->spell_began_ms;
    if (elapsed < SPELL_MS)
        return;
    intake->pace = (bridge->replied - intake->replied_before) * SPELL_MS / elapsed;
    intake->replied_before = bridge->replied;
    intake->spell_began_ms = bridge->now_ms;
}

/* None unless jobs are so quick that a slot takes several in a spell. */
static uint64_t worth_fetching_ahead(const struct bridge *bridge)
{
    const struct intake *intake = &bridge->intake;
    uint64_t lately = bridge->replied - intake->replied_before;
    uint64_t pace = lately > intake->pace ? lately : intake->pace;
    return intake->foreign ? 0 : smaller(pace - smaller(intake->room.slots, pace), MOST_AHEAD);
}

/*
 * Open pulls expire together, so one that the server has lost is not waited for past that. It is
 * at the next beat, or within a spell if they fetch ahead: a later job may be of another kind.
 */
static void renew_pulls(struct bridge *bridge)
{
    struct intake *intake = &bridge->intake;
    if (intake->requested > 0 && bridge->now_ms < intake->pulls_end_ms)
        return;
    intake->requested = 0;
    intake->are_pulls_brief = worth_fetching_ahead(bridge) > 0;
    intake->pulls_end_ms =
        smaller(bridge->next_beat_ms, intake->are_pulls_brief ? bridge->now_ms + SPELL_MS : NEVER);
}

static uint64_t wanted(const struct bridge *bridge)
{
    const struct intake *intake = &bridge->intake;
    const size_t *counts = bridge->counts;
    uint64_t ahead = intake->are_pulls_brief ? worth_fetching_ahead(bridge) : 0;
    if (intake->room.slots == 0 || bridge->held_bytes > MOST_HELD_BYTES ||
        counts[JOB_FINISHED] + counts[JOB_STORING] > intake->room.slots + ahead + SPARE_UNSTORED)
        return 0;
    uint64_t most = intake_capacity(bridge) + ahead;
    uint64_t taken =
        intake->foreign + intake->requested + counts[JOB_WAITING] + counts[JOB_RUNNING];
    uint64_t room = most - smaller(taken, most);
    /* A pull costs as much as a job, so it waits until it is worth while. */
    return room < ahead / 2 ? 0 : smaller(room, MOST_REQUESTED - intake->requested);
}

static void pull(struct bridge *bridge, uint64_t count)
{
    struct intake *intake = &bridge->intake;
    char *request = xasprintf("{\"batch\":%" PRIu64 ",\"expires\":%" PRIu64 "}", count,
                              (intake->pulls_end_ms - bridge->now_ms) * NS_PER_MS);
    link_tell(&bridge->queue.link, intake->pull_subject, intake->inbox, bytes_of(request));
    intake->requested += count;
    if (intake->are_pulls_brief)
        intake->fetched_ahead_ms = bridge->now_ms;
    free(request);
}

uint64_t intake_step(struct bridge *bridge)
{
    struct intake *intake = &bridge->intake;
    if (!intake->is_asking && bridge->now_ms >= intake->asked_ms + ROOM_INTERVAL_MS) {
        message_append(&bridge->pool.out,
                       &(struct wire_message){.type = MESSAGE_ROOM,
                                              .id = ROOM_ID,
                                              .name = bytes_of(bridge->queue.pool)});
        intake->is_asking = true;
        intake->asked_ms = bridge->now_ms;
        intake->sent_since = 0;
    }

    note_pace(bridge);
    renew_pulls(bridge);
    uint64_t count = wanted(bridge);
    if (!bridge->is_attached || bridge->stage != BRIDGE_SERVING || intake_is_unanswered(bridge))
        count = 0;
    for (uint64_t batch; (batch = smaller(count, bridge->queue.max_batch)); count -= batch)
        pull(bridge, batch);
    bool is_idle = intake->room.slots > 0 && intake->foreign + bridge->counts[JOB_RUNNING] == 0;
    return smaller(is_idle || intake->is_asking ? NEVER : intake->asked_ms + ROOM_INTERVAL_MS,
                   intake->requested > 0 ? intake->pulls_end_ms : NEVER);
}
