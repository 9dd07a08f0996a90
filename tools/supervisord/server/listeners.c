#include "supervisord/server/listeners.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/list.h"
#include "base/text.h"
#include "supervisord/server/dialogue.h"

enum {
    POOL_BYTES_MAX = 64 << 20,
    /* The start of a tree overflows no buffer: until this long after a pool can first take events.
     */
    GRACE_MS = 1000,
    /* At a shutdown a listener takes what waits, unless it is silent for this long. */
    DRAIN_PATIENCE_MS = 500,
    READ_SIZE = 4096,
    READS_AT_ONCE = 16,
};

struct event {
    struct list link;
    enum notice_type type;
    uint64_t serial, pool_serial;
    size_t size;
    char payload[];
};

enum { INPUT, OUTPUT, LOG, PIPES };

struct listener {
    char *node;
    uint64_t launch;
    int pipes[PIPES];
    struct dialogue dialogue;
    struct buf unwritten;
    struct event *event; /* the one that it is busy with */
    uint64_t stop_at;    /* while it is being drained */
};

struct pool {
    char *name;
    struct list events;
    size_t count, bytes;
    size_t allowance;     /* by which `count` may pass `buffer_size` */
    uint64_t grace_until; /* UINT64_MAX until it can take events */
    uint64_t serial;
    VEC(struct listener) members;
};

struct listeners {
    struct site *site;
    VEC(struct pool *) pools;
    uint64_t serial;
    uint64_t second; /* since 1970, at the last look */
};

static const struct {
    enum notice_type type;
    uint64_t seconds;
} ticks[] = {{NOTICE_TICK_5, 5}, {NOTICE_TICK_60, 60}, {NOTICE_TICK_3600, 3600}};

static const struct process_group *group_of(const struct listeners *listeners,
                                            const struct pool *pool)
{
    return table_get_name(&listeners->site->config->groups_by_name, pool->name);
}

/* ---- Queues ---- */

static void enqueue(struct pool *pool, struct event *event, bool goes_first)
{
    list_append(goes_first ? pool->events.next : &pool->events, &event->link);
    pool->count++;
    pool->bytes += sizeof *event + event->size;
}

static struct event *dequeue(struct pool *pool)
{
    struct event *event = CONTAINER_OF(pool->events.next, struct event, link);
    pool->events.next = event->link.next;
    event->link.next->prev = &pool->events;
    pool->count--;
    pool->bytes -= sizeof *event + event->size;
    return event;
}

static void accept_event(const struct listeners *listeners, struct pool *pool, struct event *event)
{
    if (event->type < NOTICE_REMOTE && monotonic_ms() < pool->grace_until)
        pool->allowance++;
    uint64_t most = group_of(listeners, pool)->buffer_size + pool->allowance;
    while (pool->count && (pool->count >= most || pool->bytes > POOL_BYTES_MAX)) {
        struct event *oldest = dequeue(pool);
        site_log(listeners->site, LEVEL_ERROR,
                 "pool %s event buffer overflowed, discarding event %" PRIu64, pool->name,
                 oldest->serial);
        free(oldest);
    }
    enqueue(pool, event, false);
}

void listeners_raise(struct listeners *listeners, enum notice_type type, struct bytes payload)
{
    struct buf text = {0};
    bool is_wanted = false;
    VEC_EACH (pool, &listeners->pools) {
        if (!(group_of(listeners, *pool)->events & 1U << type))
            continue;
        if (!is_wanted)
            text_utf8(&text, payload.data, payload.size);
        is_wanted = true;
        struct event *event = xmalloc(sizeof *event + text.length);
        *event = (struct event){.type = type,
                                .serial = listeners->serial,
                                .pool_serial = (*pool)->serial++,
                                .size = text.length};
        memcpy(event->payload, buf_text(&text), text.length);
        accept_event(listeners, *pool, event);
    }
    listeners->serial += is_wanted;
    buf_free(&text);
}

/* ---- One listener ---- */

static void close_pipe(struct listener *listener, size_t which)
{
    fd_close(&listener->pipes[which]);
}

static void give_back(struct pool *pool, struct listener *listener)
{
    if (listener->event)
        enqueue(pool, listener->event, true);
    listener->event = NULL;
}

/* As supervisor-stdout's handler does: each line behind the process's name and its channel. */
static void print_output(const struct event *event)
{
    if (event->type != NOTICE_LOG_STDOUT && event->type != NOTICE_LOG_STDERR)
        return;
    const char *name = event->payload + strlen("processname:"), *end = event->payload + event->size;
    const char *name_end = memchr(name, ' ', (size_t)(end - name));
    const char *newline = memchr(name, '\n', (size_t)(end - name));
    struct buf text = {0};
    while (newline && newline + 1 < end) {
        const char *line = newline + 1;
        newline = memchr(line, '\n', (size_t)(end - line));
        buf_printf(&text, "%.*s %s | ", (int)(name_end - name), name,
                   event->type == NOTICE_LOG_STDOUT ? "stdout" : "stderr");
        buf_append(&text, line, (size_t)((newline ? newline : end) - line));
        buf_putc(&text, '\n');
    }
    (void)!write(STDOUT_FILENO, buf_text(&text), text.length);
    buf_free(&text);
}

static void heed(const struct listeners *listeners, struct pool *pool, struct listener *listener,
                 enum utterance said)
{
    const struct process_group *group = group_of(listeners, pool);
    if (said == SAID_FAIL && group->handler != HANDLER_DEFAULT)
        said = SAID_OK;
    switch (said) {
    case SAID_NOTHING:
    case SAID_READY:
        return;
    case SAID_OK:
        if (group->handler == HANDLER_STDOUT)
            print_output(listener->event);
        free(listener->event);
        listener->event = NULL;
        listener->stop_at = 0;
        return;
    case SAID_FAIL:
        site_log(listeners->site, LEVEL_WARN, "%s: event was rejected", listener->node);
        break;
    case SAID_NONSENSE:
        site_log(
            listeners->site, LEVEL_WARN,
            "%s: has entered the UNKNOWN state and will no longer receive events, this usually "
            "indicates the process violated the eventlistener protocol",
            listener->node);
        break;
    }
    give_back(pool, listener);
}

static void read_from(const struct listeners *listeners, struct pool *pool,
                      struct listener *listener)
{
    char bytes[READ_SIZE];
    for (int i = 0; i < READS_AT_ONCE && listener->pipes[OUTPUT] >= 0; i++) {
        ssize_t size = read(listener->pipes[OUTPUT], bytes, sizeof bytes);
        if (size == 0)
            close_pipe(listener, OUTPUT);
        if (size <= 0)
            return;
        /* Its log is a courtesy, and must not hold events up. */
        if (poll(&(struct pollfd){listener->pipes[LOG], POLLOUT, 0}, 1, 0) > 0)
            (void)!write(listener->pipes[LOG], bytes, (size_t)size);
        for (struct bytes rest = {bytes, (size_t)size}; rest.size;)
            heed(listeners, pool, listener, dialogue_hear(&listener->dialogue, &rest));
    }
}

static void write_to(struct pool *pool, struct listener *listener)
{
    struct buf *out = &listener->unwritten;
    ssize_t size = out->length ? write(listener->pipes[INPUT], out->data, out->length) : 0;
    if (size > 0) {
        buf_consume(out, (size_t)size);
        buf_slacken(out);
    } else if (size < 0 && errno != EAGAIN) {
        buf_free(out);
        listener->dialogue.stage = DIALOGUE_BROKEN;
        give_back(pool, listener);
    }
}

/* supervisord counts characters, and its own library for listeners reads that many. */
static size_t length_of(const struct event *event)
{
    return text_count_characters(event->payload, event->size);
}

static void send_event(const struct listeners *listeners, struct pool *pool,
                       struct listener *listener)
{
    struct bytes server = record_bytes(&listeners->site->config->daemon, "identifier");
    server = server.data ? server : bytes_of("supervisor");
    const struct event *event = listener->event = dequeue(pool);
    if (pool->allowance > pool->count)
        pool->allowance = pool->count;
    buf_printf(&listener->unwritten,
               "ver:3.0 server:%.*s serial:%" PRIu64 " pool:%s poolserial:%" PRIu64
               " eventname:%s len:%zu\n",
               (int)server.size, server.data, event->serial, pool->name, event->pool_serial,
               notice_names[event->type], length_of(event));
    buf_append(&listener->unwritten, event->payload, event->size);
    listener->dialogue.stage = DIALOGUE_BUSY;
}

static void drain(const struct listeners *listeners, const struct pool *pool,
                  struct listener *listener, struct process *process)
{
    bool has_work = listeners->site->mood != MOOD_RUNNING && (pool->count || listener->event) &&
                    listener->dialogue.stage != DIALOGUE_BROKEN;
    if (has_work && !listener->stop_at)
        listener->stop_at = monotonic_ms() + DRAIN_PATIENCE_MS;
    if (has_work && monotonic_ms() < listener->stop_at)
        return;
    listener->stop_at = 0;
    process->history.is_draining = false;
    site_order(listeners->site,
               json_pack("{ss sI}", "verb", "drained", "launch", (json_int_t)listener->launch),
               NULL);
}

static void advance(const struct listeners *listeners, struct pool *pool, struct listener *listener)
{
    struct process *process =
        table_get_name(&listeners->site->config->processes_by_node, listener->node);
    if (process && process->history.state == PROCESS_RUNNING &&
        listener->dialogue.stage == DIALOGUE_READY) {
        if (pool->grace_until == UINT64_MAX)
            pool->grace_until = monotonic_ms() + GRACE_MS;
        if (pool->count)
            send_event(listeners, pool, listener);
    }
    write_to(pool, listener);
    if (process && process->history.is_draining)
        drain(listeners, pool, listener, process);
    else
        listener->stop_at = 0;
}

static void dismiss(struct pool *pool, struct listener *listener)
{
    give_back(pool, listener);
    for (size_t i = 0; i < PIPES; i++)
        close_pipe(listener, i);
    buf_free(&listener->unwritten);
    free(listener->node);
    *listener = pool->members.items[--pool->members.count];
}

static void enrol(const struct listeners *listeners, struct pool *pool,
                  const struct process *process)
{
    struct listener listener = {xstrdup(process->node), .launch = process->history.launch};
    json_t *request = json_pack("{ss sI}", "verb", "pipes", "launch", (json_int_t)listener.launch);
    json_decref(site_ask(listeners->site, json_incref(request), NULL, listener.pipes));
    /* The supervisor may have crashed over the first request. */
    if (listener.pipes[OUTPUT] < 0)
        json_decref(site_ask(listeners->site, json_incref(request), NULL, listener.pipes));
    json_decref(request);
    fcntl(listener.pipes[INPUT], F_SETFL, O_NONBLOCK);
    fcntl(listener.pipes[OUTPUT], F_SETFL, O_NONBLOCK);
    /* What it said to an earlier coppice-rpc is not known. */
    if (site_is_catching_up(listeners->site)) {
        listener.dialogue.stage = DIALOGUE_BROKEN;
        site_order_each(listeners->site, json_pack("{ss}", "verb", "restart"),
                        json_pack("[s]", process->node), NULL);
    }
    VEC_PUSH(&pool->members, listener);
}

/* ---- Pools ---- */

static struct pool *find_pool(const struct listeners *listeners, const char *name)
{
    VEC_EACH (pool, &listeners->pools)
        if (!strcmp((*pool)->name, name))
            return *pool;
    return NULL;
}

void listeners_follow_launch(struct listeners *listeners, const struct process *process)
{
    struct pool *pool = process->group->events ? find_pool(listeners, process->group->name) : NULL;
    if (!pool)
        return;
    VEC_EACH (listener, &pool->members) {
        if (!strcmp(listener->node, process->node)) {
            read_from(listeners, pool, listener);
            dismiss(pool, listener);
            break;
        }
    }
    if (process->history.pid)
        enrol(listeners, pool, process);
}

static void free_pool(struct pool *pool)
{
    while (pool->members.count)
        dismiss(pool, pool->members.items);
    LIST_EACH (link, &pool->events)
        free(CONTAINER_OF(link, struct event, link));
    VEC_FREE(&pool->members);
    free(pool->name);
    free(pool);
}

void listeners_follow_config(struct listeners *listeners)
{
    size_t count = 0;
    VEC_EACH (pool, &listeners->pools) {
        const struct process_group *group = group_of(listeners, *pool);
        if (group && group->events)
            listeners->pools.items[count++] = *pool;
        else
            free_pool(*pool);
    }
    listeners->pools.count = count;
    VEC_EACH (group, &listeners->site->config->groups) {
        if (!(*group)->events || find_pool(listeners, (*group)->name))
            continue;
        struct pool *pool = xmalloc(sizeof *pool);
        *pool = (struct pool){xstrdup((*group)->name), .grace_until = UINT64_MAX};
        list_init(&pool->events);
        VEC_PUSH(&listeners->pools, pool);
    }
}

void listeners_prepare(const struct listeners *listeners, struct polling *polling)
{
    VEC_EACH (pool, &listeners->pools) {
        for (size_t i = 0; i < COUNT_OF(ticks); i++) {
            uint64_t period = ticks[i].seconds * 1000;
            if (group_of(listeners, *pool)->events & 1U << ticks[i].type)
                polling_limit(polling, (int)(period - wall_clock_ms() % period));
        }
        VEC_EACH (listener, &(*pool)->members) {
            polling_add(polling, listener->pipes[OUTPUT], POLLIN);
            if (listener->unwritten.length)
                polling_add(polling, listener->pipes[INPUT], POLLOUT);
            if (listener->stop_at)
                polling_limit(polling, ms_until(listener->stop_at));
        }
    }
}

void listeners_advance(struct listeners *listeners)
{
    uint64_t second = wall_clock_ms() / 1000;
    for (size_t i = 0; i < COUNT_OF(ticks); i++)
        if (second / ticks[i].seconds != listeners->second / ticks[i].seconds)
            site_notify(listeners->site, ticks[i].type, "when:%" PRIu64,
                        second - second % ticks[i].seconds);
    listeners->second = second;
    VEC_EACH (pool, &listeners->pools) {
        /* What one gives back, another may take. */
        VEC_EACH (listener, &(*pool)->members)
            read_from(listeners, *pool, listener);
        VEC_EACH (listener, &(*pool)->members)
            advance(listeners, *pool, listener);
    }
}

struct listeners *listeners_open(struct site *site)
{
    struct listeners *listeners = xmalloc(sizeof *listeners);
    *listeners = (struct listeners){site, .second = wall_clock_ms() / 1000};
    listeners_follow_config(listeners);
    return listeners;
}

void listeners_close(struct listeners *listeners)
{
    VEC_EACH (pool, &listeners->pools)
        free_pool(*pool);
    VEC_FREE(&listeners->pools);
    free(listeners);
}
