#include "supervisord/site.h"

#include <unistd.h>

#include "wire/json_text.h"

enum {
    PATIENCE_MS = 60000,
    NAMES_AT_ONCE = 500, /* which fit a request */
    RECONNECT_MS = 100,
    DESCRIPTORS_MAX = 3,
};

/* ---- Asking ---- */

/* A connection each time, so that none has been closed by a crash of the supervisor. */
json_t *site_ask(const struct site *site, json_t *request, json_t *items, int *fds)
{
    struct client client = {.patience_ms = PATIENCE_MS};
    json_t *reply = NULL;
    for (size_t i = 0; fds && i < DESCRIPTORS_MAX; i++)
        fds[i] = -1;
    if ((client.fd = wire_connect(&site->target, &client.error)) >= 0) {
        client_send(&client, json_incref(request));
        if (fds)
            client_receive_descriptors(&client, fds, DESCRIPTORS_MAX);
        while (client_receive(&client, &reply) == REPLY_ITEM) {
            json_array_append(items, reply);
            json_decref(reply);
        }
    }
    if (!reply)
        reply = json_pack("{si so}", "code", OUTCOME_FAILED, "error",
                          json_from_bytes(client.error.data, client.error.length));
    json_decref(request);
    client_close(&client);
    return reply;
}

bool site_order(const struct site *site, json_t *request, struct buf *error)
{
    bool waits = !json_object_get(request, "no_wait");
    json_t *items = json_array(), *result = site_ask(site, request, items, NULL);
    /* A worker that fails at once has still been started, and the feed tells the rest. */
    bool is_done =
        reply_number(result, "code") == OUTCOME_DONE || (!waits && *reply_text(result, "name"));
    for (size_t i = 0; !is_done && error && i < json_array_size(items); i++) {
        const char *text = reply_text(json_array_get(items, i), "text");
        if (item_is(json_array_get(items, i), "diagnostic") && !strstr(text, ": warning: "))
            buf_printf(error, "%s; ", text);
    }
    if (!is_done && error)
        buf_puts(error, reply_text(result, "error"));
    json_decref(result);
    json_decref(items);
    return is_done;
}

bool site_order_each(const struct site *site, json_t *request, json_t *nodes, struct buf *error)
{
    bool is_done = true;
    json_object_set_new(request, "no_wait", json_true());
    for (size_t at = 0; is_done && at < json_array_size(nodes);) {
        json_t *names = json_array();
        while (at < json_array_size(nodes) && json_array_size(names) < NAMES_AT_ONCE)
            json_array_append(names, json_array_get(nodes, at++));
        json_object_set_new(request, "names", names);
        is_done = site_order(site, json_incref(request), error);
    }
    json_decref(request);
    json_decref(nodes);
    return is_done;
}

/* ---- Telling ---- */

void site_log(const struct site *site, enum level level, const char *format, ...)
{
    if (!site->observer || site_is_catching_up(site))
        return;
    struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    site->observer->on_log(site->observer->context, level, buf_text(&text));
    buf_free(&text);
}

void site_notify(const struct site *site, enum notice_type type, const char *format, ...)
{
    if (!site->observer || site_is_catching_up(site))
        return;
    struct buf payload = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&payload, format, args);
    va_end(args);
    site->observer->on_notice(site->observer->context, type, bytes_in(&payload));
    buf_free(&payload);
}

static void log_the_living(const struct site *site)
{
    struct buf names = {0};
    VEC_EACH (group, &site->config->groups)
        VEC_EACH (process, &(*group)->processes)
            if (process->history.pid)
                buf_printf(&names, "%s%s", names.length ? ", " : "", process->name);
    if (names.length)
        site_log(site, LEVEL_INFO, "waiting for %s to die", buf_text(&names));
    buf_free(&names);
}

void site_wind_down(struct site *site, enum mood mood)
{
    if (site->mood == MOOD_RUNNING && site->config) {
        site_notify(site, NOTICE_SUPERVISOR_STOPPING, "%s", "");
        log_the_living(site);
    }
    site->mood = mood;
}

/* Each group of `config` that `other` lacks. */
static void notify_of_groups(const struct site *site, enum notice_type type,
                             const struct config *config, const struct config *other)
{
    VEC_EACH (group, &config->groups)
        if (!other || !table_get_name(&other->groups_by_name, (*group)->name))
            site_notify(site, type, "groupname:%s\n", (*group)->name);
}

static void announce(const struct site *site)
{
    if (site->config->servers.size)
        site_log(site, LEVEL_INFO, "RPC interface 'supervisor' initialized");
    site_log(site, LEVEL_INFO, "supervisord started with pid %d", site->pid);
    notify_of_groups(site, NOTICE_GROUP_ADDED, site->config, NULL);
    site_notify(site, NOTICE_SUPERVISOR_RUNNING, "%s", "");
}

/* ---- Following ---- */

static int by_priority(const void *left, const void *right)
{
    const struct process_group *a = *(struct process_group *const *)left,
                               *b = *(struct process_group *const *)right;
    if (a->priority != b->priority)
        return a->priority < b->priority ? -1 : 1;
    return a->arrival != b->arrival ? (a->arrival < b->arrival ? -1 : 1) : strcmp(a->name, b->name);
}

static void order_groups(const struct site *site, struct config *config, const struct config *old)
{
    VEC_EACH (group, &config->groups) {
        const struct process_group *before = table_get_name(&old->groups_by_name, (*group)->name);
        (*group)->arrival = before ? before->arrival : site->configs;
    }
    if (config->groups.count)
        qsort(config->groups.items, config->groups.count, sizeof(struct process_group *),
              by_priority);
}

static void take_config(struct site *site, struct config *config)
{
    struct config *old = site->config;
    site->config = config;
    site->configs++;
    if (!old)
        return;
    order_groups(site, config, old);
    VEC_EACH (process, &config->alphabetical) {
        struct process *before = table_get_name(&old->processes_by_node, (*process)->node);
        struct record settings = record_in((*process)->settings);
        if (before) {
            (*process)->history = before->history;
            before->history.spawn_error = NULL;
        } else if (!record_number(&settings, "autostart")) {
            /* Its state does not change, so the feed says nothing of it. */
            (*process)->history.course = COURSE_DOWN;
        }
    }
    if (site->observer)
        site->observer->on_config(site->observer->context);
    if (site->mood != MOOD_RESTARTING) {
        notify_of_groups(site, NOTICE_GROUP_REMOVED, old, config);
        notify_of_groups(site, NOTICE_GROUP_ADDED, config, old);
    } else if (site->restart_step == RESTART_LOADING) {
        site->mood = MOOD_RUNNING;
        site->has_booted = false;
        announce(site);
    }
    config_free(old);
}

static void hear_of_stop(struct site *site, const char *why)
{
    const char *signal = strstr(why, "got SIG");
    if (signal && site->mood != MOOD_SHUTDOWN) {
        signal += strlen("got ");
        site_log(site, LEVEL_WARN, "received %.*s indicating exit request",
                 (int)strcspn(signal, " "), signal);
    }
    site_wind_down(site, MOOD_SHUTDOWN);
}

static bool has_anything_run(const struct site *site)
{
    VEC_EACH (process, &site->config->alphabetical)
        if ((*process)->history.starts)
            return true;
    return false;
}

static bool has_booted(const struct site *site)
{
    VEC_EACH (process, &site->config->alphabetical)
        if (!(*process)->history.starts && !process_is_down(*process))
            return false;
    return true;
}

static void hear(struct site *site, const json_t *item)
{
    if (item_is(item, "manifest")) {
        struct config *config = config_decode(item);
        /* The file may have been rewritten as a native one. */
        site->has_ended = !config;
        if (config)
            take_config(site, config);
    } else if (item_is(item, "present")) {
        site->pid = (int)reply_number(item, "pid");
        bool is_new = site_is_catching_up(site) && !has_anything_run(site);
        site->is_current = true;
        if (is_new)
            announce(site);
    } else if (item_is(item, "stopping")) {
        hear_of_stop(site, reply_text(item, "text"));
    } else if (item_is(item, "lost")) {
        client_give_up(&site->feed);
    } else if (site->config) {
        struct process *process =
            table_get_name(&site->config->processes_by_node, reply_text(item, "name"));
        if (process && !item_is(item, "output"))
            states_hear(site, process, item);
        else if (process && site->observer)
            site->observer->on_output(site->observer->context, process, item);
    }
}

static void connect_feed(struct site *site, struct buf *error)
{
    client_close(&site->feed);
    site->is_current = false;
    site->feeds++;
    site->feed.fd = wire_connect(&site->target, error);
    if (site->feed.fd >= 0)
        client_send(&site->feed, json_pack("{ss}", "verb", "launches"));
}

void site_advance(struct site *site)
{
    if (site->feed.fd >= 0)
        client_read(&site->feed);
    while (!site->has_ended && client_has_reply(&site->feed)) {
        json_t *reply;
        enum reply_kind kind = client_receive(&site->feed, &reply);
        if (kind == REPLY_ITEM)
            hear(site, reply);
        else if (kind == REPLY_RESULT && reply_number(reply, "code") == OUTCOME_DONE)
            site->has_ended = true;
        else
            client_give_up(&site->feed);
        json_decref(reply);
    }
    buf_slacken(&site->feed.in);
    /* The supervisor has crashed, or we fell behind. The next feed tells what we missed. */
    if (!site->has_ended && (site->feed.fd < 0 || site->feed.has_ended)) {
        struct buf error = {0};
        connect_feed(site, &error);
        site->has_ended = site->feed.fd < 0 && !site->observer;
        buf_free(&error);
    }
    if (site->config && site->is_current) {
        site->has_booted = site->has_booted || has_booted(site);
        states_tick(site);
        site_continue_restart(site);
    }
}

int site_timeout(const struct site *site)
{
    if (site->feed.fd < 0 || site->mood == MOOD_RESTARTING)
        return RECONNECT_MS;
    return site->due_at && site->is_current ? ms_until(site->due_at) : -1;
}

struct site *site_make(const struct wire_target *target, int feed, struct config *config)
{
    struct site *site = xmalloc(sizeof *site);
    *site = (struct site){.target = {target->socket ? xstrdup(target->socket) : NULL,
                                     target->config ? xstrdup(target->config) : NULL,
                                     target->only_reads},
                          .feed.fd = feed,
                          .config = config,
                          .mood = MOOD_RUNNING};
    return site;
}

struct site *site_open(const struct wire_target *target, struct buf *error)
{
    enum { ATTEMPTS = 5 };
    struct site *site = site_make(target, -1, NULL);
    connect_feed(site, error);
    while (site->feed.fd >= 0 && !site->is_current && !site->has_ended && site->feeds <= ATTEMPTS &&
           poll(&(struct pollfd){site->feed.fd, POLLIN, 0}, 1, PATIENCE_MS))
        site_advance(site);
    if (site->is_current && site->config)
        return site;
    if (!error->length)
        buf_puts(error, site->has_ended && site->feed.fd >= 0
                            ? "that tree does not run a supervisord file; use coppicectl"
                            : "the tree does not answer");
    site_close(site);
    return NULL;
}

void site_close(struct site *site)
{
    client_close(&site->feed);
    config_free(site->config);
    config_free(site->offer);
    free((char *)site->target.socket);
    free((char *)site->target.config);
    free(site);
}
