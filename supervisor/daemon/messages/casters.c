/* The sender's side of a durable cast: waiting for room on disk, and then for the commit. */
#include "daemon/messages/casts.h"

enum { BATCH_BYTES = 1024 * 1024 }; /* of additions, at which senders wait for the next batch */

/* One peer's dealings with one spool. It outlasts the peer while it has messages. */
struct caster {
    struct peer *peer; /* or null */
    struct spool *spool;
    struct list in_peer, in_spool;
    struct list parked;
    size_t receipts;
};

/* A cast that waits for room, or any other message that must not overtake casts. */
struct parked {
    struct list in_caster;
    enum send_kind kind;
    uint64_t id;
    bool is_durable, may_repeat;
    int64_t follows; /* the last cast that goes first; -1 until that is known */
    struct stored_cast *contents;
};

static struct caster *find_caster(const struct peer *peer, const struct spool *spool)
{
    LIST_EACH (it, &peer->casters)
        if (CONTAINER_OF(it, struct caster, in_peer)->spool == spool)
            return CONTAINER_OF(it, struct caster, in_peer);
    return NULL;
}

static struct caster *open_caster(struct peer *peer, struct spool *spool)
{
    struct caster *caster = xmalloc(sizeof *caster);
    *caster = (struct caster){.peer = peer, .spool = spool};
    list_init(&caster->in_peer);
    if (peer)
        list_append(&peer->casters, &caster->in_peer);
    list_init(&caster->in_spool);
    list_init(&caster->parked);
    return caster;
}

static void release(struct caster *caster)
{
    if (!list_is_empty(&caster->parked))
        return;
    list_remove(&caster->in_spool);
    if (caster->receipts > 0)
        return;
    list_remove(&caster->in_peer);
    free(caster);
}

void casters_forget_peer(struct peer *peer)
{
    LIST_EACH (it, &peer->casters) {
        CONTAINER_OF(it, struct caster, in_peer)->peer = NULL;
        list_remove(it);
    }
}

/* ---- Casts ---- */

static bool is_backlog_full(const struct spool *spool, const struct target *target)
{
    return spool->waiting_bytes + spool->unwritten_bytes >= target->backlog_bytes;
}

static bool is_batch_full(const struct spool *spool)
{
    return spool->casts->addition_bytes >= BATCH_BYTES;
}

static void add(struct caster *caster, const struct submission *what)
{
    struct spool *spool = caster->spool;
    size_t size = what->key.size + what->body.size + ROW_OVERHEAD;
    additions_append(&spool->additions, what->key, what->body);
    VEC_PUSH(&spool->receipts, (struct receipt){caster, what->id});
    spool->unwritten_bytes += size;
    spool->casts->addition_bytes += size;
    caster->receipts++;
    if (caster->peer) {
        caster->peer->stored_load.unanswered++;
        caster->peer->stored_load.unanswered_bytes += what->body.size;
    }
    if (size >= LARGE_BYTES)
        messaging_trim_soon(spool->casts->messaging);
}

void casters_answer(struct spool *spool, const char *error)
{
    struct bytes rest = bytes_in(&spool->work.additions), key, body;
    const struct target *target = spool_target(spool);
    VEC_EACH (receipt, &spool->committing_receipts) {
        struct peer *peer = receipt->caster->peer;
        additions_next(&rest, &key, &body);
        spool->unwritten_bytes -= key.size + body.size + ROW_OVERHEAD;
        if (error && target)
            router_count_refusal(target->router);
        if (peer) {
            peer->stored_load.unanswered--;
            peer->stored_load.unanswered_bytes -= body.size;
            if (error)
                peer_fail(peer, receipt->id, FAULT_STORAGE, error);
            else
                peer_on_answer(peer, &(struct answer){.kind = ANSWER_DONE, .id = receipt->id});
        }
        receipt->caster->receipts--;
        release(receipt->caster);
    }
    VEC_FREE(&spool->committing_receipts);
}

/* ---- Parked messages ---- */

static void park(struct caster *caster, const struct submission *what, bool is_durable)
{
    struct parked *parked = xmalloc(sizeof *parked);
    *parked = (struct parked){.kind = what->kind,
                              .may_repeat = what->may_repeat,
                              .id = what->id,
                              .is_durable = is_durable,
                              .follows = -1,
                              .contents = stored_cast_make(0, 0, what->key, what->body)};
    list_append(&caster->parked, &parked->in_caster);
    list_append_once(&caster->spool->casters, &caster->in_spool);
    caster->spool->parked++;
    if (!caster->peer)
        return;
    struct sender_load *load = &caster->peer->stored_load;
    load->blocked++;
    load->unanswered++;
    load->unanswered_bytes += what->body.size;
}

static void unpark(struct caster *caster, struct parked *parked)
{
    struct peer *peer = caster->peer;
    caster->spool->parked--;
    if (peer) {
        peer->stored_load.unanswered--;
        peer->stored_load.unanswered_bytes -= parked->contents->body.size;
        if (--peer->stored_load.blocked == 0)
            peer_on_unblocked(peer);
    }
    list_remove(&parked->in_caster);
    free(parked->contents);
    free(parked);
}

static void refuse(struct caster *caster, const struct submission *what)
{
    struct letterbox *letterbox = &caster->spool->letterbox;
    if (caster->peer) {
        char *reason = xasprintf("%s has stopped taking messages", letterbox->name);
        peer_fail(caster->peer, what->id, FAULT_STOPPED, reason);
        free(reason);
    } else if (what->kind == SEND_CAST) {
        letterbox_post(
            letterbox,
            &(struct dead_letter){.fault = FAULT_STOPPED,
                                  .reason = bytes_of("its sender left while it waited for room"),
                                  .key = what->key,
                                  .body = what->body,
                                  .is_unheard = true});
    }
}

static bool must_wait_for_casts(struct caster *caster, struct parked *parked)
{
    struct spool *spool = caster->spool;
    if (caster->receipts > 0 || spool->casts->is_recovering)
        return true;
    if (parked->follows < 0)
        parked->follows = spool->last_added;
    return !spool_has_sent(spool, parked->follows);
}

static struct submission submission_of(const struct parked *parked)
{
    return (struct submission){.kind = parked->kind,
                               .may_repeat = parked->may_repeat,
                               .id = parked->id,
                               .key = parked->contents->key,
                               .body = parked->contents->body};
}

/* False if it must stay parked. */
static bool send_on(struct caster *caster, struct parked *parked)
{
    struct spool *spool = caster->spool;
    struct target *target = spool_target(spool);
    struct submission what = submission_of(parked);
    if (!target || (!parked->is_durable && !caster->peer)) {
        refuse(caster, &what);
    } else if (!parked->is_durable) {
        if (router_has_routees(target->router) && must_wait_for_casts(caster, parked))
            return false;
        sender_submit(caster->peer->sender, target->router, &what);
    } else if (is_backlog_full(spool, target)) {
        if (caster->peer && router_is_accepting(target->router))
            return false;
        refuse(caster, &what);
    } else if (is_batch_full(spool)) {
        return false;
    } else {
        add(caster, &what);
    }
    return true;
}

void casters_advance(struct spool *spool)
{
    /* Those who got somewhere go to the back, so that senders take turns at what room there is. */
    struct list served;
    list_init(&served);
    LIST_EACH (it, &spool->casters) {
        struct caster *caster = CONTAINER_OF(it, struct caster, in_spool);
        LIST_EACH (entry, &caster->parked) {
            struct parked *parked = CONTAINER_OF(entry, struct parked, in_caster);
            if (!send_on(caster, parked))
                break;
            unpark(caster, parked);
            list_remove(it);
            list_append(&served, it);
        }
        release(caster);
    }
    LIST_EACH (it, &served) {
        list_remove(it);
        list_append(&spool->casters, it);
    }
}

size_t casters_count_blocked(const struct target *target)
{
    size_t blocked = router_counters(target->router)->blocked;
    const struct spool *spool = table_get_name(&target->messaging->casts->spools, target->name);
    if (!spool || spool->target != target)
        return blocked;
    return blocked - sender_load(spool->sender)->blocked + spool->parked;
}

/* ---- New messages ---- */

/* Only a router that keeps order makes other messages wait for the casts on disk. */
static bool may_overtake(struct peer *peer, const struct target *target)
{
    const struct casts *casts = peer->messaging->casts;
    if (!router_keeps_order(target->router))
        return true;
    const struct spool *spool = table_get_name(&casts->spools, target->name);
    return !casts->is_recovering &&
           (!spool || (!find_caster(peer, spool) && spool_has_sent(spool, spool->last_added)));
}

void casters_submit(struct peer *peer, struct target *target, const struct submission *what)
{
    bool is_durable = what->kind == SEND_CAST && target->is_durable;
    /* The router itself tells a sender why it refuses a message. */
    if ((!is_durable && may_overtake(peer, target)) || !router_would_take(target->router, what)) {
        sender_submit(peer->sender, target->router, what);
        return;
    }
    struct spool *spool = spool_of(peer->messaging->casts, target->name);
    struct caster *caster = find_caster(peer, spool);
    if (!caster)
        caster = open_caster(peer, spool);
    if (is_durable && list_is_empty(&caster->parked) && !is_backlog_full(spool, target) &&
        !is_batch_full(spool))
        add(caster, what);
    else
        park(caster, what, is_durable);
    spool->casts->has_work = true;
}

/* ---- An upgrade ---- */

static void pack_message(const struct caster *caster, const struct submission *what,
                         const struct parked *parked, struct buf *out)
{
    record_begin(out, "unstored");
    record_put_text(out, "spool", caster->spool->letterbox.name);
    record_put_number(out, "parked", parked != NULL);
    record_put_number(out, "durable", parked && parked->is_durable);
    if (caster->peer)
        sender_save(caster->peer->sender, out);
    submission_save(what, out);
    record_end(out);
}

void casters_pack(struct spool *spool, struct buf *out)
{
    struct bytes rest = bytes_in(&spool->additions);
    VEC_EACH (receipt, &spool->receipts) {
        struct submission what = {.kind = SEND_CAST, .id = receipt->id};
        additions_next(&rest, &what.key, &what.body);
        pack_message(receipt->caster, &what, NULL, out);
    }
    LIST_EACH (it, &spool->casters) {
        const struct caster *caster = CONTAINER_OF(it, struct caster, in_spool);
        LIST_EACH (entry, &caster->parked) {
            const struct parked *parked = CONTAINER_OF(entry, struct parked, in_caster);
            struct submission what = submission_of(parked);
            pack_message(caster, &what, parked, out);
        }
    }
}

void casters_unpack(struct spool *spool, const struct record *record, const struct revival *revival)
{
    struct peer *peer = revival_sender_owner(revival, record);
    struct caster *caster = peer ? find_caster(peer, spool) : NULL;
    struct submission what = submission_restore(record);
    if (!caster)
        caster = open_caster(peer, spool);
    if (record_number(record, "parked"))
        park(caster, &what, record_number(record, "durable"));
    else
        add(caster, &what);
}
