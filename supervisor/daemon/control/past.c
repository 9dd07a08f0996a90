#include "daemon/control/past.h"

#include "base/record.h"
#include "daemon/alarm.h"
#include "daemon/control/describe.h"
#include "daemon/control/scribe.h"
#include "daemon/log/notice.h"

enum {
    RESTART_FIRST_MS = 2,
    /* After a burst of writes there is one a second, with no more than a name's last ends. */
    BURST = 20,
    PACE_MS = 1000,
    WRITE_SIZE = 128 << 10,
    READ_PATIENCE_MS = 1000,
    EXIT_PATIENCE_S = 2,
};

/* A name whose last ends have yet to be described. */
struct arrear {
    struct list entry;
    size_t ends;
    char name[];
};

struct past {
    struct control *control;
    struct table arrears_by_name;
    struct list arrears;
    struct buf unwritten;
    struct scribe *scribe; /* null between visits */
    struct bookmark bookmark;
    uv_async_t bell;
    struct alarm *next_visit;
    struct alarm *impatience; /* null once requests no longer wait for the file */
    uint64_t paid_until;      /* when the writes so far would have ended, at the steady pace */
    bool is_due, was_read, has_failed, has_warned;
};

/* ---- What to write ---- */

/* Something failed; it was not an operator's doing, or a job that finished. */
static bool is_incident(const struct end *end)
{
    for (const struct cause *cause = end->cause; cause; cause = cause->because)
        if (cause->kind == CAUSE_FAILURE || cause->kind == CAUSE_MEMORY ||
            (cause->kind == CAUSE_EXIT && cause != end->cause))
            return true;
    return end->abnormal || end->is_setback;
}

static void describe_first_arrear(struct past *past)
{
    struct arrear *arrear = CONTAINER_OF(past->arrears.next, struct arrear, entry);
    const struct node *node = tree_find(control_tree(past->control), arrear->name);
    for (size_t age = arrear->ends; node && age-- > 0;) {
        const struct end *end = node_end(node, age);
        if (!end || !is_incident(end))
            continue;
        json_t *item = describe_end_of(past->control, node, end, WITH_OUTPUT);
        buf_append_json(&past->unwritten, item);
        buf_putc(&past->unwritten, '\n');
        json_decref(item);
    }
    list_remove(&arrear->entry);
    table_remove_name(&past->arrears_by_name, arrear->name);
    free(arrear);
}

static void describe_arrears(struct past *past, size_t size)
{
    while (!list_is_empty(&past->arrears) && past->unwritten.length < size)
        describe_first_arrear(past);
}

/* ---- Visits to the file ---- */

static void schedule(struct past *past)
{
    /* What could not be written goes with the next incident, so that an idle tree never wakes. */
    bool has_news = !list_is_empty(&past->arrears) || (past->unwritten.length && !past->has_failed);
    if (past->is_due || past->scribe || !has_news)
        return;
    uint64_t horizon = daemon_now(past->control->daemon) + (uint64_t)BURST * PACE_MS;
    past->is_due = true;
    alarm_set(past->next_visit,
              RESTART_FIRST_MS + (past->paid_until > horizon ? past->paid_until - horizon : 0));
}

static void let_requests_go(void *context)
{
    struct past *past = context;
    alarm_free(&past->impatience);
    LIST_EACH (entry, &past->control->responders) {
        struct responder *responder = CONTAINER_OF(entry, struct responder, entry);
        if (responder->produce_later)
            request_stream(responder->request, responder->produce_later);
    }
}

static void end_visit(struct past *past)
{
    struct scribe *scribe = past->scribe;
    past->scribe = NULL;
    past->bookmark = scribe->bookmark;
    if (scribe->incidents.text.length) {
        past->control->remembered = scribe->incidents;
        scribe->incidents = (struct incidents){0};
    }
    past->has_failed = scribe->error.length;
    past->was_read |= past->control->remembered.text.length || !past->has_failed;
    if (past->has_failed && scribe->ends.length < WRITE_SIZE)
        buf_append(&past->unwritten, scribe->ends.data, scribe->ends.length);
    /* Nothing in a supervisord file asks for them, and its `user` seldom has a home. */
    bool is_wanted = !tree_spec(control_tree(past->control))->dialect.is_stand_in;
    if (past->has_failed && scribe->ends.length && is_wanted && !past->has_warned) {
        notice("warning: incidents are not being kept for later runs: %s",
               buf_text(&scribe->error));
        past->has_warned = true;
    }
    scribe_free(scribe);
    if (past->impatience)
        let_requests_go(past);
    schedule(past);
}

static void begin_visit(void *context)
{
    struct past *past = context;
    struct daemon *daemon = past->control->daemon;
    uint64_t now = daemon_now(daemon);
    past->paid_until = (past->paid_until > now ? past->paid_until : now) + PACE_MS;
    past->is_due = false;
    describe_arrears(past, WRITE_SIZE);
    past->scribe = xmalloc(sizeof *past->scribe);
    *past->scribe = (struct scribe){
        .ends = past->unwritten, .bookmark = past->bookmark, .wants_incidents = !past->was_read};
    past->unwritten = (struct buf){0};
    if (!scribe_start(past->scribe, daemon_state_dir(daemon), &past->bell))
        end_visit(past);
}

/* False if the disk is stuck. */
static bool await_visit(struct past *past)
{
    if (past->scribe && !scribe_await(past->scribe, EXIT_PATIENCE_S))
        return false;
    if (past->scribe)
        end_visit(past);
    return true;
}

static void on_bell(uv_async_t *bell)
{
    struct past *past = CONTAINER_OF(bell, struct past, bell);
    if (past->scribe && scribe_is_done(past->scribe))
        await_visit(past);
}

static void on_effect(void *context, const struct effect *effect)
{
    struct past *past = context;
    if (effect->kind != EFFECT_ENDED)
        return;
    const char *name = effect->node->name;
    struct arrear *arrear = table_get_name(&past->arrears_by_name, name);
    if (!arrear && !is_incident(effect->end))
        return;
    if (!arrear) {
        arrear = xcalloc(1, sizeof *arrear + strlen(name) + 1);
        table_put_name(&past->arrears_by_name, memcpy(arrear->name, name, strlen(name) + 1),
                       arrear);
        list_append(&past->arrears, &arrear->entry);
    }
    arrear->ends += arrear->ends < ENDS_KEPT;
    schedule(past);
}

/* ---- An upgrade does not wait for the disk: the next supervisor writes what may be missing ----
 */

static void put_ends(struct buf *records, const struct buf *ends)
{
    record_begin(records, "incidents");
    record_put_bytes(records, "ends", bytes_in(ends));
    record_end(records);
}

static void pack(void *context, struct buf *records)
{
    struct past *past = context;
    describe_arrears(past, INCIDENTS_SIZE_MAX);
    if (past->scribe)
        put_ends(records, &past->scribe->ends);
    put_ends(records, &past->unwritten);
}

static void unpack(void *context, struct bytes records)
{
    struct past *past = context;
    for (struct record record; record_find(&records, "incidents", &record);) {
        struct bytes ends = record_bytes(&record, "ends");
        buf_append(&past->unwritten, ends.data, ends.size);
    }
}

void past_stream(struct responder *responder, void (*produce)(void *state))
{
    if (responder->control->past && responder->control->past->impatience)
        responder->produce_later = produce;
    else
        request_stream(responder->request, produce);
}

void past_open(struct control *control)
{
    uv_loop_t *loop = daemon_loop(control->daemon);
    struct past *past = control->past = xmalloc(sizeof *past);
    *past = (struct past){.control = control,
                          .next_visit = alarm_new(loop, begin_visit, past),
                          .impatience = alarm_new(loop, let_requests_go, past),
                          .is_due = true};
    list_init(&past->arrears);
    uv_async_init(loop, &past->bell, on_bell);
    alarm_set(past->next_visit, 0);
    alarm_set_deadline(past->impatience, READ_PATIENCE_MS);
    daemon_subscribe(control->daemon, on_effect, past);
    daemon_add_party(control->daemon,
                     (struct party){.context = past, .pack = pack, .unpack = unpack});
}

static void free_past(uv_handle_t *bell)
{
    free(CONTAINER_OF(bell, struct past, bell));
}

void past_close(struct past *past)
{
    bool is_moving = await_visit(past);
    describe_arrears(past, SIZE_MAX);
    if (is_moving && past->unwritten.length) {
        begin_visit(past);
        is_moving = await_visit(past);
    }
    if (!is_moving && past->scribe->ends.length + past->unwritten.length)
        notice("warning: the state_dir does not answer, so the last incidents are not kept");
    incidents_free(&past->control->remembered);
    table_free(&past->arrears_by_name);
    buf_free(&past->unwritten);
    alarm_free(&past->next_visit);
    alarm_free(&past->impatience);
    uv_close((uv_handle_t *)&past->bell, free_past);
}
