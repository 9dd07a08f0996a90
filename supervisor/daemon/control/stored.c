/* `dead-letters` and `purge`. Each joins a batch, so it sees all that happened before it. */
#include "base/text.h"
#include "daemon/control/verbs.h"
#include "daemon/messages/casts.h"

enum {
    SHOWN_BYTES = 1024, /* of a message, unless it is asked for whole */
    MOST_ITEM_BYTES = 60 * 1024 * 1024,
};

enum job_stage { JOB_DUE, JOB_COMMITTING, JOB_SENDING };
enum walk_action { WALK_LIST, WALK_RETRY, WALK_DELETE };

/* The start of both kinds. It outlasts its request while the store has it. */
struct store_request {
    struct list entry;
    struct casts *casts;
    struct request *request; /* or null */
    struct selection selection;
    enum job_stage stage;
    uint64_t count;

    /* Of a walk through the dead letters. */
    enum walk_action action;
    struct selection gone,
        met; /* names that are not in the tree; those of them that have letters */
    struct letter_work work;
    size_t sent; /* of the page */
    uint64_t passed_over;
};

#define JOB_OF(at) CONTAINER_OF(at, struct store_request, entry)

static const struct tree *tree_of(const struct store_request *job)
{
    return daemon_tree(job->casts->messaging->daemon);
}

static void free_job(struct store_request *job)
{
    list_remove(&job->entry);
    selection_free(&job->selection);
    selection_free(&job->gone);
    selection_free(&job->met);
    letter_work_clear(&job->work);
    free(job);
}

static void on_released(void *state)
{
    struct store_request *job = state;
    job->request = NULL;
    if (job->stage != JOB_COMMITTING)
        free_job(job);
}

static struct store_request *begin_job(struct messaging *messaging, struct list *jobs,
                                       struct request *request)
{
    struct store_request *job = xcalloc(1, sizeof *job);
    job->casts = messaging->casts;
    job->request = request;
    list_append(jobs, &job->entry);
    request_hold(request, on_released, job);
    messaging_stir(messaging);
    return job;
}

/* ---- dead-letters ---- */

static bool is_wanted(struct store_request *job, const struct stored_letter *letter)
{
    if (selection_has(&job->gone, letter->target))
        selection_add(&job->met, letter->target);
    return selection_has(&job->met, letter->target) ||
           selection_covers_name(&job->selection, tree_of(job), letter->target);
}

static json_t *describe(struct stored_letter *kept, size_t most_bytes)
{
    struct bytes *body = &kept->letter.body, whole = *body;
    body->size = text_fit(whole.data, whole.size, most_bytes);
    json_t *item = letter_describe(kept);
    put_text(item, "kind", "dead_letter");
    put_number(item, "size", whole.size);
    put_flag(item, "truncated", body->size < whole.size);
    *body = whole;
    return item;
}

static void send_letter(struct store_request *job, struct stored_letter *kept)
{
    if (!is_wanted(job, kept))
        return;
    json_t *item = describe(kept, request_flag(job->request, "whole") ? SIZE_MAX : SHOWN_BYTES);
    if (kept->letter.body.size > MOST_ITEM_BYTES / 16 &&
        json_dumpb(item, NULL, 0, JSON_COMPACT) > MOST_ITEM_BYTES) {
        json_decref(item);
        item = describe(kept, SHOWN_BYTES);
    }
    request_send(job->request, item);
}

static void turn_page(struct store_request *job)
{
    job->work.after = job->work.page.items[job->work.page.count - 1]->id;
    letter_list_free(&job->work.page);
    job->sent = 0;
    job->stage = JOB_DUE;
    messaging_stir(job->casts->messaging);
}

static void send_some(void *state)
{
    struct store_request *job = state;
    send_letter(job, job->work.page.items[job->sent++]);
    if (job->sent < job->work.page.count)
        return;
    request_stream(job->request, NULL);
    turn_page(job);
}

static bool takes_messages(struct messaging *messaging, const char *name, struct buf *reason)
{
    return target_find(messaging, name, &(enum fault){0}, reason);
}

static void choose_moves(struct store_request *job)
{
    const char *chosen = request_text(job->request, "to");
    struct buf reason = {0};
    VEC_EACH (it, &job->work.page) {
        const struct stored_letter *kept = *it;
        const char *to = chosen ? chosen : kept->target;
        buf_clear(&reason);
        if (!is_wanted(job, kept))
            continue;
        if (job->action == WALK_DELETE)
            VEC_PUSH(&job->work.moves, (struct letter_move){kept->id, NULL});
        else if (!kept->letter.is_broadcast && takes_messages(job->casts->messaging, to, &reason))
            VEC_PUSH(&job->work.moves, (struct letter_move){kept->id, xstrdup(to)});
        else
            job->passed_over++;
    }
    buf_free(&reason);
    turn_page(job);
}

static void finish_walk(struct store_request *job)
{
    VEC_EACH (name, &job->gone.names) {
        if (!selection_has(&job->met, *name)) {
            select_refuse(job->request, tree_of(job), *name);
            return;
        }
    }
    json_t *result = json_object();
    put_number(result, "forgotten", job->work.dropped + job->casts->letters_dropped);
    if (job->action != WALK_LIST) {
        put_number(result, "count", job->count);
        put_number(result, "left", job->passed_over);
    }
    request_finish(job->request, result);
}

static void hear_walk(struct store_request *job)
{
    struct casts *casts = job->casts;
    const char *error = casts->batch.errors[PART_MOVES];
    bool is_unwritten = casts->batch.errors[PART_LETTERS] && casts->letters.count > 0;
    job->count += job->work.moved;
    VEC_EACH (move, &job->work.moves)
        free(move->to);
    VEC_FREE(&job->work.moves);

    if (!error && job->work.page.count > 0) {
        if (job->action == WALK_LIST)
            request_stream(job->request, send_some);
        else
            choose_moves(job);
        return;
    }
    if (job->action == WALK_LIST && is_unwritten)
        VEC_EACH (letter, &casts->letters)
            send_letter(job, *letter);
    /* Where no file could be made, memory has all that there is. */
    if (job->action == WALK_LIST && error && !store_exists(casts->dir))
        error = NULL;
    if (job->action != WALK_LIST && is_unwritten && !error)
        error = casts->batch.errors[PART_LETTERS];
    if (error)
        request_fail(job->request, OUTCOME_FAILED, "%s", error);
    else
        finish_walk(job);
}

/* A pool that is gone can still be named. If false, it has failed the request. */
static bool select_letters(struct store_request *job)
{
    json_t *names = request_names(job->request);
    for (size_t i = json_array_size(names); i-- > 0;) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!*name || strpbrk(name, "*?[:") ||
            select_name(&job->selection, tree_of(job), SELECT_NODES_AND_ROUTERS, name))
            continue;
        selection_add(&job->gone, name);
        json_array_remove(names, i);
    }
    if (job->gone.names.count > 0 && json_array_size(names) == 0)
        return true;
    /* A failure frees the job. */
    struct selection selection = {0};
    if (!select_names(job->request, tree_of(job), SELECT_NODES_AND_ROUTERS, &selection))
        return false;
    selection_free(&job->selection);
    job->selection = selection;
    return true;
}

/* If false, it has failed the request. */
static bool check_walk(struct messaging *messaging, struct request *request)
{
    bool retries = request_flag(request, "retry"), deletes = request_flag(request, "purge");
    const char *to = request_text(request, "to");
    struct buf reason = {0};
    if ((retries && deletes) || (to && !retries))
        request_fail(request, OUTCOME_USAGE, "give --retry, with or without --to, or --purge");
    else if (to && !takes_messages(messaging, to, &reason))
        request_fail(request, OUTCOME_FAILED, "%s", buf_text(&reason));
    buf_free(&reason);
    return request_is_open(request) && (!(retries || deletes) || request_has_names(request));
}

void serve_dead_letters(void *context, struct request *request)
{
    struct control *control = context;
    struct messaging *messaging = control->messaging;
    struct casts *casts = messaging->casts;
    if (!check_walk(messaging, request))
        return;
    struct store_request *job = begin_job(messaging, &control->walks, request);
    job->action = request_flag(request, "retry")   ? WALK_RETRY
                  : request_flag(request, "purge") ? WALK_DELETE
                                                   : WALK_LIST;
    /* Asking makes no file. */
    if (select_letters(job) && !casts->store && !casts->is_unread && casts->letters.count == 0)
        finish_walk(job);
}

/* ---- purge ---- */

void serve_purge(void *context, struct request *request)
{
    struct control *control = context;
    struct messaging *messaging = control->messaging;
    struct selection selection = {0};
    if (request_has_names(request) &&
        select_names(request, daemon_tree(messaging->daemon), SELECT_NODES_AND_ROUTERS, &selection))
        begin_job(messaging, &control->purges, request)->selection = selection;
}

static void finish_purge(struct store_request *job)
{
    request_finish(job->request, json_pack("{sI}", "count", (json_int_t)job->count));
}

static void purge_target(void *context, struct target *target)
{
    struct store_request *job = context;
    if (!selection_covers_name(&job->selection, tree_of(job), target->name))
        return;
    job->count += router_purge(target->router);
    struct spool *spool = table_get_name(&job->casts->spools, target->name);
    if (spool && !spool->work.purges) {
        size_t count = spool_purge(spool);
        router_count_purged(target->router, count);
        job->count += count;
    }
}

static void hear_purge(struct store_request *job)
{
    const struct store_batch *batch = &job->casts->batch;
    const char *error = batch->errors[batch->errors[PART_ENDS] ? PART_ENDS : PART_PURGES];
    for (size_t i = 0; !batch->errors[PART_PURGES] && i < batch->queues.count; i++) {
        struct queue_work *work = batch->queues.items[i];
        struct target *target = spool_target(CONTAINER_OF(work, struct spool, work));
        if (target && selection_covers_name(&job->selection, tree_of(job), work->name)) {
            router_count_purged(target->router, work->purged);
            job->count += work->purged;
            work->purged = 0;
        }
    }
    if (job->request && error)
        request_fail(job->request, OUTCOME_FAILED, "%s", error);
    else if (job->request)
        finish_purge(job);
    else
        free_job(job);
}

/* ---- Batches ---- */

/* A request sees the dead letters of a pool that was removed before it. */
static bool is_any_burying(struct casts *casts)
{
    LIST_EACH (it, &casts->active)
        if (spool_is_burying(CONTAINER_OF(it, struct spool, in_active)))
            return !casts->retry_at[PART_FETCHES] && !casts->retry_at[PART_LETTERS];
    return false;
}

static bool join_batch(void *context)
{
    struct control *control = context;
    struct casts *casts = control->messaging->casts;
    bool has_joined = false;
    if (casts->is_recovering)
        return false;
    LIST_EACH (it, &control->purges) {
        struct store_request *job = JOB_OF(it);
        targets_each(casts->messaging, purge_target, job);
        has_joined = casts->store;
        if (casts->store)
            job->stage = JOB_COMMITTING;
        else
            finish_purge(job);
    }
    LIST_EACH (it, &control->walks) {
        struct store_request *job = JOB_OF(it);
        if (job->stage != JOB_DUE || is_any_burying(casts))
            continue;
        job->stage = JOB_COMMITTING;
        VEC_PUSH(&casts->batch.walks, &job->work);
        has_joined = true;
    }
    return has_joined;
}

static void hear_batch(void *context)
{
    struct control *control = context;
    struct list *lists[] = {&control->purges, &control->walks};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        LIST_EACH (it, lists[i]) {
            struct store_request *job = JOB_OF(it);
            if (job->stage != JOB_COMMITTING)
                continue;
            job->stage = JOB_SENDING;
            if (lists[i] == &control->purges)
                hear_purge(job);
            else if (job->request)
                hear_walk(job);
            else
                free_job(job);
        }
    }
}

void stored_open(struct control *control)
{
    list_init(&control->walks);
    list_init(&control->purges);
    control->messaging->casts->guest = (struct batch_guest){control, join_batch, hear_batch};
}
