/*
 * Rounds of maintenance. Each period, whichever process first claims the round in the file visits
 * every key that asked for it. While no key does, there is no timer.
 */
#include "../clock.h"
#include "store.h"

enum { KEYS_PER_LISTING = 256 };

/* How long until the next round, by the wall clock, which alone outlasts a reboot. */
static uint64_t time_to_round(struct service *service, uint64_t now_ms)
{
    uint64_t last = file_last_round(service->store->file, service->shelf.service);
    uint64_t period = service->code.maintenance_ms;
    /* A clock that was set back costs one early round, not a long silence. */
    return now_ms < last || now_ms - last >= period ? 0 : period - (now_ms - last);
}

static uint64_t wall_ms(void)
{
    return clock_ns(CLOCK_REALTIME) / NS_PER_MS;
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

static void on_timer(void *context)
{
    struct service *service = context;
    struct store *store = service->store;
    service->round = ROUND_NONE;
    if (store->runtime->stop_asked)
        return;

    file_begin(store->file, ACCESS_READ);
    struct state_key first = {service->shelf.service, coppice_text("")};
    bool is_wanted = file_list_maintained(store->file, first, 1, NULL, NULL);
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
    maintenance_continue(service);
    file_checkpoint_if_due(store->file);
}

void maintenance_consider(struct service *service, uint64_t ms)
{
    if (service->code.maintenance && service->round == ROUND_NONE &&
        coppice_after(service->store->runtime, ms, on_timer, service) > 0)
        service->round = ROUND_TIMED;
}

static void add_turn(struct coppice_bytes key, void *context)
{
    struct service *service = context;
    service->round_turns++;
    batch_add(service->store, turn_for_maintenance(&service->code, &service->shelf, key));
}

static void list_more(struct service *service)
{
    struct store *store = service->store;
    struct buf *from = &service->round_from;
    struct state_key first = {service->shelf.service, {from->data, from->length}};
    file_begin(store->file, ACCESS_READ);
    size_t count = file_list_maintained(store->file, first, KEYS_PER_LISTING, add_turn, service);
    if (batch_end_transaction(store) < 0 || count < KEYS_PER_LISTING) {
        service->round = ROUND_LISTED;
        return;
    }
    /* The very next key that there can be. */
    struct coppice_bytes last = turn_of(store->waiting.last)->message.key;
    buf_clear(from);
    buf_append(from, last.data, last.size);
    buf_putc(from, '\0');
}

void maintenance_continue(struct service *service)
{
    if (service->round_turns || service->store->runtime->stop_asked)
        return;
    if (service->round == ROUND_UNDER_WAY)
        list_more(service);
    if (service->round == ROUND_LISTED && !service->round_turns) {
        service->round = ROUND_NONE;
        maintenance_consider(service, 0);
    }
}
