#include "client/metrics.h"

#include "base/vec.h"
#include "wire/client.h"

/* Whose field a metric is. Workers are apart from groups, so that a sum counts nothing twice. */
enum source {
    OF_TREE,
    OF_SAMPLE,
    OF_WORKER,
    OF_USAGE,
    OF_GROUP,
    OF_POOL,
    OF_TARGET,
    OF_MESSAGES,
    OF_ROUTEE,
    OF_PORT,
    OF_SERVER
};

enum { SOURCES = OF_SERVER + 1 };

struct series {
    struct buf *out;
    const char *metric;
    const char *name; /* null: there is no such label */
};

struct metric {
    const char *name, *type;
    enum source source;
    const char *field;
    const char *help;
    void (*write)(const struct series *series, const json_t *owner, const json_t *value);
};

static void put_label(struct buf *out, const char *key, const char *value)
{
    buf_putc(out, out->data[out->length - 1] == '"' ? ',' : '{');
    buf_puts(out, key);
    buf_puts(out, "=\"");
    for (size_t plain; value[plain = strcspn(value, "\\\"\n")]; value += plain + 1) {
        buf_append(out, value, plain);
        buf_putc(out, '\\');
        buf_append(out, value[plain] == '\n' ? "n" : value + plain, 1);
    }
    buf_puts(out, value);
    buf_putc(out, '"');
}

static void begin_line(const struct series *series, const char *suffix)
{
    buf_puts(series->out, "coppice_");
    buf_puts(series->out, series->metric);
    buf_puts(series->out, suffix);
    if (series->name)
        put_label(series->out, "name", series->name);
}

static void end_line(struct buf *out, double value)
{
    buf_puts(out, out->data[out->length - 1] == '"' ? "} " : " ");
    if (value == 0 || value == 1)
        buf_puts(out, value == 0 ? "0\n" : "1\n");
    else
        buf_printf(out, "%.15g\n", value);
}

static void write_number(const struct series *series, const json_t *owner, const json_t *value)
{
    (void)owner;
    begin_line(series, "");
    end_line(series->out, json_is_true(value) ? 1 : json_number_value(value));
}

static void write_states(const struct series *series, const json_t *owner, const json_t *value)
{
    static const char *const states[] = {"waiting", "starting", "running", "stopping", "backoff",
                                         "stopped", "done",     "failed",  "idle"};
    (void)owner;
    for (size_t i = 0; i < COUNT_OF(states); i++) {
        begin_line(series, "");
        put_label(series->out, "state", states[i]);
        end_line(series->out,
                 json_is_string(value) && !strcmp(json_string_value(value), states[i]));
    }
}

static void write_tree_info(const struct series *series, const json_t *tree, const json_t *value)
{
    (void)value;
    begin_line(series, "");
    put_label(series->out, "tree", reply_text(tree, "name"));
    put_label(series->out, "version", reply_text(tree, "version"));
    end_line(series->out, 1);
}

static void write_health(const struct series *series, const json_t *tree, const json_t *value)
{
    (void)value;
    write_number(series, tree, json_boolean(strcmp(reply_text(tree, "state"), "healthy") == 0));
}

static void write_presence(const struct series *series, const json_t *owner, const json_t *value)
{
    write_number(series, owner, json_boolean(!json_is_null(value)));
}

/* From ms to seconds, and 0 for never. */
static void write_time(const struct series *series, const json_t *owner, const json_t *value)
{
    (void)owner;
    begin_line(series, "");
    end_line(series->out, json_number_value(value) / 1000);
}

static void write_group(const struct series *series, const json_t *node, const json_t *value)
{
    (void)value;
    begin_line(series, "");
    put_label(series->out, "group", reply_text(node, "group"));
    end_line(series->out, 1);
}

/* Bucket N counts what took under 2^N microseconds, and the last has no bound. */
static void write_latency(const struct series *series, const json_t *owner, const json_t *latency)
{
    (void)owner;
    const json_t *buckets = json_object_get(latency, "buckets");
    double count = 0;
    for (size_t i = 0; i < json_array_size(buckets) && i < 64; i++) {
        char bound[32] = "+Inf";
        if (i + 1 < json_array_size(buckets))
            snprintf(bound, sizeof bound, "%.15g", (double)(UINT64_C(1) << i) / 1e6);
        count += json_number_value(json_array_get(buckets, i));
        begin_line(series, "_bucket");
        put_label(series->out, "le", bound);
        end_line(series->out, count);
    }
    begin_line(series, "_sum");
    end_line(series->out, reply_real(latency, "sum_us") / 1e6);
    begin_line(series, "_count");
    end_line(series->out, count);
}

#define GAUGE(name, source, field, help)                 \
    {                                                    \
        name, "gauge", source, field, help, write_number \
    }
#define COUNTER(name, source, field, help)                          \
    {                                                               \
        name "_total", "counter", source, field, help, write_number \
    }

static const struct metric metrics[] = {
    {"tree_info", "gauge", OF_TREE, "name", "The tree's name and Coppice's version.",
     write_tree_info},
    {"tree_healthy", "gauge", OF_TREE, "state",
     "1 if no worker is down or flapping, and it is not stopping.", write_health},
    {"tree_config_changed", "gauge", OF_TREE, "changed_file",
     "1 if the config differs from what was loaded.", write_presence},
    GAUGE("tree_workers", OF_TREE, "total", "Workers, routees included."),
    GAUGE("tree_workers_down", OF_TREE, "down", "Workers that are not as configured."),
    GAUGE("tree_workers_flapping", OF_TREE, "flapping", "Workers that keep ending."),
    COUNTER("supervisor_cpu_seconds", OF_SAMPLE, "cpu_seconds", "CPU time of Coppice itself."),
    GAUGE("supervisor_memory_bytes", OF_SAMPLE, "memory_bytes",
          "Resident memory of Coppice itself."),

    {"worker_info", "gauge", OF_WORKER, "group", "The worker's group or pool.", write_group},
    {"state", "gauge", OF_WORKER, "state", "1 for the state that the worker is in.", write_states},
    GAUGE("ready", OF_WORKER, "ready", "1 if the worker is ready."),
    GAUGE("down", OF_WORKER, "down", "1 if the worker is not as configured."),
    GAUGE("flapping", OF_WORKER, "flapping", "1 if the worker keeps ending."),
    GAUGE("overdue", OF_WORKER, "overdue", "1 if the job has run past its next turn."),
    {"last_success_timestamp_seconds", "gauge", OF_WORKER, "last_success_ms",
     "When the one-shot last succeeded, or 0.", write_time},
    {"next_run_timestamp_seconds", "gauge", OF_WORKER, "next_run_ms",
     "When the job is next due, or 0.", write_time},
    COUNTER("restarts", OF_WORKER, "restarts", "Restarts of the worker."),
    GAUGE("uptime_seconds", OF_WORKER, "uptime_seconds", "Age of the worker's process."),
    COUNTER("cpu_seconds", OF_USAGE, "cpu_seconds", "CPU time of all runs, with descendants."),
    GAUGE("memory_bytes", OF_USAGE, "memory_bytes", "Resident memory, with descendants."),
    GAUGE("processes", OF_USAGE, "processes", "The worker's process and its descendants."),
    GAUGE("log_waiting", OF_WORKER, "log_waiting", "1 if the worker waits for a slow log."),
    GAUGE("log_waiting_bytes", OF_USAGE, "log_waiting_bytes", "Output that waits for its log."),
    COUNTER("log_dropped_bytes", OF_USAGE, "log_dropped_bytes", "Bytes of output dropped."),
    COUNTER("log_dropped_lines", OF_WORKER, "log_dropped_lines", "Lines of output dropped."),

    {"group_state", "gauge", OF_GROUP, "state", "1 for the state that the group or pool is in.",
     write_states},
    COUNTER("group_restarts", OF_GROUP, "restarts", "Restarts of the group or pool as a whole."),
    GAUGE("pool_size", OF_POOL, "size", "Routees of the pool or router."),

    GAUGE("routees_busy", OF_TARGET, "busy", "Routees that hold a message."),
    GAUGE("messages_queued", OF_TARGET, "queued", "Messages that wait for a routee."),
    GAUGE("messages_held", OF_TARGET, "held", "Messages that routees are working on."),
    GAUGE("messages_blocked", OF_TARGET, "blocked", "Messages that wait for room in a mailbox."),
    COUNTER("messages_accepted", OF_MESSAGES, "accepted", "Messages taken in."),
    COUNTER("messages_replied", OF_MESSAGES, "replied", "Messages that ended in a reply."),
    COUNTER("messages_failed", OF_MESSAGES, "failed", "Messages that ended in a failure."),
    COUNTER("messages_cancelled", OF_MESSAGES, "cancelled", "Messages that their sender gave up."),
    COUNTER("messages_retried", OF_MESSAGES, "retried", "Messages sent again after a crash."),
    COUNTER("messages_refused", OF_MESSAGES, "refused", "Messages that were not taken in."),
    {"message_duration_seconds", "histogram", OF_MESSAGES, "latency",
     "Time from a message's acceptance to its reply.", write_latency},

    GAUGE("routee_queued", OF_ROUTEE, "queued", "Messages in the routee's own mailbox."),
    GAUGE("routee_held", OF_ROUTEE, "held", "Messages that the routee is working on."),
    COUNTER("routee_replied", OF_ROUTEE, "replied", "Replies of the routee."),
    COUNTER("routee_failed", OF_ROUTEE, "failed", "Messages that failed at the routee."),

    GAUGE("requests_active", OF_PORT, "active", "Requests that processes are working on."),
    GAUGE("requests_waiting", OF_PORT, "waiting", "Requests that wait for a ready process."),
    COUNTER("requests", OF_PORT, "total", "Requests that came to the port."),
    COUNTER("requests_failed", OF_PORT, "failed", "Requests that ended in a status of 500 or up."),
    GAUGE("routee_requests_active", OF_SERVER, "active", "Requests that the routee is working on."),
    COUNTER("routee_requests", OF_SERVER, "total", "Requests that the routee's process was given."),
};

/* A metric's lines must stand together, and an item has something for many metrics. */
struct scrape {
    struct buf lines[COUNT_OF(metrics)];
};

static void find_owners(const json_t *item, const json_t *owners[SOURCES])
{
    const char *kind = reply_text(item, "kind");
    const json_t *messages = json_object_get(item, "messages");
    owners[OF_TREE] = !strcmp(kind, "tree") ? item : NULL;
    owners[OF_SAMPLE] = !strcmp(kind, "sample") ? item : NULL;
    owners[OF_USAGE] = !strcmp(kind, "usage") ? item : NULL;
    owners[OF_WORKER] = owners[OF_ROUTEE] = !strcmp(kind, "process") ? item : NULL;
    owners[OF_GROUP] = !strcmp(kind, "group") || !strcmp(kind, "pool") ? item : NULL;
    owners[OF_POOL] = item;
    owners[OF_TARGET] = messages ? item : NULL;
    owners[OF_MESSAGES] = messages;
    owners[json_object_get(item, "port") ? OF_PORT : OF_SERVER] = json_object_get(item, "requests");
}

static void write_series(const struct metric *metric, const json_t *owner, const char *name,
                         struct buf *out)
{
    const json_t *value = owner ? json_object_get(owner, metric->field) : NULL;
    if (!value)
        return;
    if (!out->length)
        buf_printf(out, "# HELP coppice_%s %s\n# TYPE coppice_%s %s\n", metric->name, metric->help,
                   metric->name, metric->type);
    metric->write(&(struct series){out, metric->name, name}, owner, value);
}

struct scrape *metrics_begin(void)
{
    return xcalloc(1, sizeof(struct scrape));
}

void metrics_add(void *context, json_t *item)
{
    struct scrape *scrape = context;
    const json_t *owners[SOURCES] = {0};
    find_owners(item, owners);
    const char *name = owners[OF_TREE] || owners[OF_SAMPLE] ? NULL : reply_text(item, "name");
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        write_series(&metrics[i], owners[metrics[i].source], name, &scrape->lines[i]);
}

void metrics_end(struct scrape *scrape, struct buf *out)
{
    for (size_t i = 0; i < COUNT_OF(metrics); i++) {
        if (out)
            buf_append(out, scrape->lines[i].data, scrape->lines[i].length);
        buf_free(&scrape->lines[i]);
    }
    free(scrape);
}
