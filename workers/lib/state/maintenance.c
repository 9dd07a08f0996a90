/*
 * Rounds of maintenance. Each period, whichever process first claims the round in the file visits
 * every key that asked for it. While no key does, there is no timer.
 */
#include "../clock.h"
#include "store.h"

/* How long until the next round. */
static uint64_t time_to_round(struct service *service, uint64_t now_ms)
{
    uint64_t last = file_last_round(service->store->file, service->shelf.service);
    uint64_t period = service->code.maintenance_ms;
    /* A clock that was set back costs one early round, not a long silence. */
    return now_ms < last || now_ms - last >= period ? 0 : period - (now_ms - last);
}

/* Returns 0 if this process is to do the round now, or else how long to wait. */
static uint64_t claim_round(struct service *service)
{
    struct state_file *file = service->store->file;
    file_begin(file, ACCESS_WRITE);
    uint64_t now = wall_ms(), wait = time_to_round(service, now);
    if (!wait)
        file_set_last_round(file, service->shelf.service, now);
    return batch_end_transaction(service->store) ? service->code.maintenance_ms : wait;
}

static bool stop_at_once(struct coppice_bytes key, const struct revision *revision, void *context)
{
    (void)key, (void)revision, (void)context;
    return false;
}

static void on_timer(void *context)
{
    struct service *service = context;
    struct store *store = service->store;
    service->round = ROUND_NONE;
    if (store->runtime->stop_asked)
        return;

    file_begin(store->file, ACCESS_READ);
    struct state_key first = {service->shelf.service, coppice_text("")};
    bool is_wanted = file_visit_maintained(store->file, first, stop_at_once, NULL);
    uint64_t wait = time_to_round(service, wall_ms());
    if (batch_end_transaction(store) < 0)
        wait = service->code.maintenance_ms;
    else if (!is_wanted)
        return;
    if (!wait)
        wait = claim_round(service);
    if (wait) {
        maintenance_consider(service, wait);
        return;
    }
    service->round = ROUND_UNDER_WAY;
    buf_clear(&service->round_from);
    batch_post(store);
}

void maintenance_consider(struct service *service, uint64_t ms)
{
    if (service->code.maintenance && service->round == ROUND_NONE &&
        coppice_after(service->store->runtime, ms, on_timer, service) > 0)
        service->round = ROUND_TIMED;
}

struct visit {
    key_visitor *visit;
    void *context;
    struct state_file *file;
    struct coppice_bytes service;
    struct buf next;
};

static bool visit_unless_expired(struct coppice_bytes key, const struct revision *revision,
                                 void *context)
{
    struct visit *visit = context;
    uint64_t expires_ms = file_expiry(visit->file, (struct state_key){visit->service, key});
    if ((expires_ms && expires_ms <= wall_ms()) || !file_is_ok(visit->file) ||
        visit->visit(key, revision, visit->context))
        return true;
    /* The very next key that there can be. */
    buf_append(&visit->next, key.data, key.size);
    buf_putc(&visit->next, '\0');
    return false;
}

void maintenance_continue(struct service *service, key_visitor *visit, void *context)
{
    struct store *store = service->store;
    if (service->round != ROUND_UNDER_WAY || store->runtime->stop_asked)
        return;
    struct buf *from = &service->round_from;
    struct state_key first = {service->shelf.service, {from->data, from->length}};
    struct visit slice = {visit, context, store->file, first.service, {0}};
    bool has_more = file_visit_maintained(store->file, first, visit_unless_expired, &slice);
    buf_free(from);
    *from = slice.next;
    if (has_more) {
        batch_post(store);
    } else {
        service->round = ROUND_NONE;
        maintenance_consider(service, 0);
    }
}
