/*
 * Messages in an upgrade. Nothing is paused or waited for but the store's thread: every
 * connection, buffer and message goes over as it is.
 */
#include "daemon/messages/casts.h"

#define PEER_OF(entry) CONTAINER_OF(entry, struct peer, in_peers)
#define TARGET_OF(entry) CONTAINER_OF(entry, struct target, in_targets)

static const char *const resizer_phases[] = {
    [RESIZER_RESTING] = "resting",     [RESIZER_PRESSED] = "pressed",
    [RESIZER_MEASURING] = "measuring", [RESIZER_SHRINKING] = "shrinking",
    [RESIZER_OVERDUE] = "overdue",
};
static const char *const runner_stages[] = {
    [RUNNER_OPEN] = "open",
    [RUNNER_HUNG_UP] = "hung_up",
    [RUNNER_FINISHED] = "finished",
    [RUNNER_CONDEMNED] = "condemned",
};

static const struct field target_fields[] = {
    ENUM_FIELD("resizer", struct target, resizer.phase, resizer_phases),
    NUMBER_FIELD("since", struct target, resizer.since),
    NUMBER_FIELD("observed_at", struct target, resizer.observed_at),
    NUMBER_FIELD("busy", struct target, resizer.busy),
    NUMBER_FIELD("busy_ms", struct target, resizer.busy_ms),
    NUMBER_FIELD("size", struct target, resizer.size),
    {0},
};

static const struct field member_fields[] = {
    NUMBER_FIELD("has_replied", struct member, has_replied),
    {0},
};

static const struct field runner_fields[] = {
    NUMBER_FIELD("launch", struct runner, launch),
    ENUM_FIELD("stage", struct runner, stage, runner_stages),
    NUMBER_FIELD("has_answered", struct runner, has_answered),
    NUMBER_FIELD("logged_lines", struct runner, logged_lines),
    NUMBER_FIELD("written", struct runner, written),
    NUMBER_FIELD("begun", struct runner, begun),
    NUMBER_FIELD("hung_up_at", struct runner, hung_up_at),
    NUMBER_FIELD("advice_at", struct runner, advice_at),
    NUMBER_FIELD("first_sent_at", struct runner, first_sent_at),
    NUMBER_FIELD("loading_look_at", struct runner, loading_look_at),
    NUMBER_FIELD("has_printed", struct runner, has_printed),
    NUMBER_FIELD("tag_offset", struct runner, tags.offset),
    NUMBER_FIELD("tag_factor", struct runner, tags.factor),
    NUMBER_FIELD("tag_inverse", struct runner, tags.inverse),
    NUMBER_FIELD("echoed_id", struct runner, echoed_id),
    NUMBER_FIELD("echoed_at", struct runner, echoed_at),
    NUMBER_FIELD("echo_advice_at", struct runner, echo_advice_at),
    {0},
};

static const struct field peer_fields[] = {
    NUMBER_FIELD("input_ended", struct peer, has_input_ended),
    NUMBER_FIELD("last_size", struct peer, share.last_size),
    NUMBER_FIELD("to_skip", struct peer, to_skip),
    NUMBER_FIELD("unread_frames", struct peer, unread_frames),
    NUMBER_FIELD("lines_taken", struct peer, lines_taken),
    NUMBER_FIELD("lines_answered", struct peer, replies.next),
    {0},
};

static size_t count_descriptors(const struct runner *runner)
{
    return (size_t) !!runner->input +
           (runner->output || (runner->channel && runner->channel->descriptor));
}

/* ---- The old supervisor ---- */

static const char *settle(void *context)
{
    struct messaging *messaging = context;
    if (!casts_settle(messaging->casts))
        return "casts are still being written to disk";
    return messaging->outgoing.count > 0 ? "routees have news that is not handled yet" : NULL;
}

static void pack_target(const struct target *target, struct buf *out)
{
    record_begin(out, "target");
    record_put_text(out, "name", target->name);
    record_put_number(out, "closed", target->is_closed);
    record_put_number(out, "poisoned", !list_is_empty(&target->in_poisoned));
    record_put_number(out, "unheard", target->letterbox.unheard);
    record_put_fields(out, target_fields, target);
    router_save(target->router, out);
    record_end(out);
}

static void pack_member(const struct member *member, struct buf *out)
{
    record_begin(out, "member");
    record_put_text(out, "name", member->node->name);
    record_put_fields(out, member_fields, member);
    routee_save(member->routee, out);
    record_end(out);
}

static void pack_runner(const struct runner *runner, struct buf *out)
{
    record_begin(out, "runner");
    record_put_fields(out, runner_fields, runner);
    record_put_number(out, "descriptors", count_descriptors(runner));
    record_put_number(out, "takes_batches", runner->entry->takes_batches);
    record_put_bytes(out, "to_input", bytes_in(&runner->to_input));
    record_put_bytes(out, "from_output", bytes_in(&runner->from_output));
    record_put_bytes(out, "last_reply", bytes_in(&runner->last_reply));
    record_put_numbers(out, "starts", runner->starts.items, runner->starts.count);
    port_save(runner->port, out);
    record_end(out);
}

/* Its early replies and its casters' messages follow it. */
static void pack_peer(const struct peer *peer, struct buf *out)
{
    record_begin(out, "peer");
    if (peer->runner) {
        record_put_number(out, "launch", peer->runner->launch);
    } else {
        descriptor_keep(peer->descriptor, 0, "sender", (uint64_t)descriptor_fd(peer->descriptor));
        record_put_number(out, "number", (uint64_t)descriptor_fd(peer->descriptor));
    }
    record_put_number(out, "takes_lines", peer->kind == PEER_LINES);
    record_put_fields(out, peer_fields, peer);
    record_put_bytes(out, "name", bytes_in(&peer->target_name));
    record_put_bytes(out, "in", bytes_in(&peer->in));
    record_put_bytes(out, "out", bytes_in(&peer->out));
    sender_save(peer->sender, out);
    record_end(out);
    for (uint64_t number = peer->replies.next; number < peer->lines_taken; number++) {
        if (!reorder_has(&peer->replies, number))
            continue;
        record_begin(out, "early_reply");
        record_put_number(out, "number", number);
        record_put_bytes(out, "line", reorder_early(&peer->replies, number));
        record_end(out);
    }
}

/* Each record refers only to those before it. */
static void pack(void *context, struct buf *records)
{
    struct messaging *messaging = context;
    struct table saved = {0};
    struct buf out = {0};
    size_t cursor = 0;
    LIST_EACH (it, &messaging->targets)
        pack_target(TARGET_OF(it), &out);
    for (const struct member *member; (member = table_next(&messaging->members, &cursor));)
        pack_member(member, &out);
    cursor = 0;
    for (const struct runner *runner; (runner = table_next(&messaging->runners, &cursor));) {
        pack_runner(runner, &out);
        port_save_messages(runner->port, &saved, &out);
    }
    LIST_EACH (it, &messaging->peers)
        pack_peer(PEER_OF(it), &out);
    casts_pack(messaging->casts, &out);
    LIST_EACH (it, &messaging->targets)
        router_save_messages(TARGET_OF(it)->router, &saved, &out);

    record_begin(records, "messages");
    record_put_number(records, "at", now_us());
    record_put_bytes(records, "records", bytes_in(&out));
    record_end(records);
    table_free(&saved);
    buf_free(&out);
}

static void stay(void *context)
{
    struct messaging *messaging = context;
    LIST_EACH (it, &messaging->peers)
        if (!PEER_OF(it)->runner)
            descriptor_let_go(PEER_OF(it)->descriptor);
    casts_stay(messaging->casts);
}

/* ---- The new one ---- */

static void fill(struct buf *buf, const struct record *record, const char *key)
{
    /* The boot may have added to it, and that goes last. */
    struct buf later = *buf;
    struct bytes bytes = record_bytes(record, key);
    *buf = (struct buf){0};
    buf_append(buf, bytes.data, bytes.size);
    buf_append(buf, later.data, later.length);
    buf_free(&later);
}

static void unpack_target(struct messaging *messaging, const struct record *record,
                          struct revival *revival)
{
    char *name = record_text(record, "name");
    struct target *target = target_revive(messaging, name, record_number(record, "closed"));
    free(name);
    record_get_fields(record, target_fields, target);
    router_restore(target->router, record, revival);
    letterbox_count_unheard(&target->letterbox, record_number(record, "unheard"));
    if (record_number(record, "poisoned") && !target->is_closed)
        target_poison(target);
}

static void unpack_member(struct messaging *messaging, const struct record *record,
                          struct revival *revival)
{
    char *name = record_text(record, "name");
    const struct node *node = tree_find(daemon_tree(messaging->daemon), name);
    struct member *member = node ? member_of(messaging, node) : NULL;
    free(name);
    if (!member)
        return;
    record_get_fields(record, member_fields, member);
    routee_restore(member->routee, record, revival);
}

static void unpack_runner(struct messaging *messaging, const struct record *record,
                          struct revival *revival)
{
    struct runner *runner = runner_of(messaging, record_number(record, "launch"));
    if (!runner)
        return;
    enum runner_stage ordered = runner->stage;
    record_get_fields(record, runner_fields, runner);
    runner->stage = ordered > runner->stage ? ordered : runner->stage;
    runner->hung_up_at += revival->lost;
    fill(&runner->to_input, record, "to_input");
    fill(&runner->from_output, record, "from_output");
    fill(&runner->last_reply, record, "last_reply");
    for (size_t i = 0; i < record_count(record, "starts"); i++)
        VEC_PUSH(&runner->starts, record_number_at(record, "starts", i));
    runner->entry->takes_batches = (uint32_t)record_number(record, "takes_batches");
    runner->entry->last_id = record_number(record, "last_id");
    port_restore(runner->port, record, revival);
    list_append_once(&messaging->runners_to_flush, &runner->in_flush);
    /* The keeper was out of descriptors. */
    if (count_descriptors(runner) < record_number(record, "descriptors") &&
        runner->stage != RUNNER_FINISHED)
        runner_cut_off(runner);
}

static struct peer *reopen_peer(struct messaging *messaging, const struct record *record)
{
    const struct runner *runner = runner_of(messaging, record_number(record, "launch"));
    if (runner)
        return runner->channel;
    struct descriptor *descriptor =
        descriptor_take(messaging->loop, NULL, "sender", record_number(record, "number"));
    /* At a crash its client must see the connection end. */
    descriptor_let_go(descriptor);
    enum peer_kind kind = record_number(record, "takes_lines") ? PEER_LINES : PEER_CLIENT;
    return descriptor ? peer_open(messaging, kind, descriptor) : NULL;
}

static struct peer *unpack_peer(struct messaging *messaging, const struct record *record,
                                struct revival *revival)
{
    struct peer *peer = reopen_peer(messaging, record);
    if (!peer)
        return NULL;
    record_get_fields(record, peer_fields, peer);
    fill(&peer->target_name, record, "name");
    fill(&peer->in, record, "in");
    fill(&peer->out, record, "out");
    sender_restore(peer->sender, record, revival);
    list_append_once(&messaging->peers_to_resume, &peer->in_resume);
    return peer;
}

static void unpack(void *context, struct bytes records)
{
    struct messaging *messaging = context;
    struct record record;
    if (!record_find(&records, "messages", &record))
        return;
    struct revival revival = {.lost = now_us() - record_number(&record, "at")};
    struct peer *peer = NULL;
    records = record_bytes(&record, "records");
    messaging_stir(messaging);
    for (struct bytes rest = records; record_next(&rest, &record);) {
        if (record_is(&record, "target"))
            unpack_target(messaging, &record, &revival);
        else if (record_is(&record, "member"))
            unpack_member(messaging, &record, &revival);
        else if (record_is(&record, "runner"))
            unpack_runner(messaging, &record, &revival);
        else if (record_is(&record, "peer"))
            peer = unpack_peer(messaging, &record, &revival);
        else if (record_is(&record, "early_reply") && peer)
            reorder_put(&peer->replies, record_number(&record, "number"),
                        record_bytes(&record, "line"), &peer->out);
        else
            casts_unpack(messaging->casts, &record, &revival);
    }
    dispatcher_restore_messages(messaging->dispatcher, records, &revival);
    messaging_trim_soon(messaging);
}

struct party messaging_party(struct messaging *messaging)
{
    return (struct party){messaging, settle, pack, stay, unpack};
}
