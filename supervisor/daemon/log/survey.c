#include "daemon/log/survey.h"

#include "base/text.h"
#include "base/vec.h"
#include "spec/characters.h"
#include "spec/host.h"
#include "spec/storage.h"

enum { UNWRITTEN_PIECE = 256 << 10 };

/* One stream's log. */
struct way {
    const struct outlet *outlet; /* null if the worker has not run under this supervisor */
    const char *path;            /* null if it is no file */
    bool is_stdout;              /* as written in the config, which decides the default format */
};

struct ways {
    struct way out, err;
    const struct source *source;
    struct plan *plan;
};

json_t *survey_mark(const struct mark *mark)
{
    json_t *item = new_item(mark->is_start ? "start" : "end"), *places = json_array();
    put_text(item, "name", mark->name);
    put_number(item, "time_ms", mark->wall_ms);
    put_number(item, "serial", mark->serial);
    put_text(item, "text", mark->text);
    const struct sink_place *both[] = {&mark->out, &mark->err};
    for (size_t i = 0; i < COUNT_OF(both); i++)
        if (both[i]->file)
            json_array_append_new(places, json_pack("{sI sI}", "file", (json_int_t)both[i]->file,
                                                    "offset", (json_int_t)both[i]->offset));
    put_value(item, "places", places);
    return item;
}

static int oldest_first(const void *left, const void *right)
{
    uint64_t one = (*(struct mark *const *)left)->serial;
    uint64_t other = (*(struct mark *const *)right)->serial;
    return (one > other) - (one < other);
}

void survey_marks(struct survey *survey, const char *const *names, size_t name_count, size_t limit)
{
    VEC(struct mark *) marks = {0};
    for (size_t i = 0; i < name_count; i++) {
        struct source *source = table_get_name(&survey->sources->by_name, names[i]);
        if (source)
            LIST_EACH (link, &source->marks)
                VEC_PUSH(&marks, mark_of(link));
    }
    if (marks.count)
        qsort(marks.items, marks.count, sizeof(struct mark *), oldest_first);
    for (size_t i = marks.count > limit ? marks.count - limit : 0; i < marks.count; i++)
        survey->send(survey->context, survey_mark(marks.items[i]));
    VEC_FREE(&marks);
}

static struct way planned_way(const struct survey *survey, struct log_target target)
{
    if (target.kind == LOG_TO_STDOUT)
        return (struct way){.path = survey->own_log, .is_stdout = true};
    /* These would mean something else in the client. */
    bool is_file = target.path && !after_prefix(target.path, "/proc/") &&
                   (!after_prefix(target.path, "/dev/") || after_prefix(target.path, "/dev/shm/"));
    return (struct way){.path = is_file ? target.path : NULL};
}

static struct way way_of(const struct outlet *outlet)
{
    if (!outlet)
        return (struct way){0};
    const struct sink *sink = outlet_sink(outlet);
    return (struct way){outlet, sink_edge(sink).path, sink_is_for(sink, NULL)};
}

static struct ways find_ways(const struct survey *survey, const char *name,
                             const struct section *section, unsigned instance)
{
    const struct source *source =
        survey->sources ? table_get_name(&survey->sources->by_name, name) : NULL;
    if (source && source->has_run)
        return (struct ways){way_of(source->out), way_of(source->err), source, NULL};
    struct host host = {0};
    char *const *variables =
        survey->sources ? NULL : host_user_variables(&host, section->worker.user);
    struct plan *plan = plan_draft(section, instance, variables, NULL, NULL);
    host_free(&host);
    return (struct ways){planned_way(survey, plan->log), planned_way(survey, plan->stderr_log),
                         source, plan};
}

static void send_unwritten(struct survey *survey, const char *path, struct buf *text)
{
    while (text->length) {
        size_t size = text_fit(text->data, text->length, UNWRITTEN_PIECE);
        json_t *item = new_item("unwritten");
        put_text(item, "path", path);
        put_value(item, "text", json_from_bytes(text->data, size));
        survey->send(survey->context, item);
        buf_consume(text, size);
    }
    buf_free(text);
}

/* What a sink holds is told once, with the first of its users. */
static void send_file(struct survey *survey, const struct way *way)
{
    struct buf unwritten = {0};
    if (!table_get_name(&survey->paths, way->path)) {
        char *path = xstrdup(way->path);
        table_put_name(&survey->paths, path, path);
        const struct sink *sink =
            way->outlet       ? outlet_sink(way->outlet)
            : survey->sources ? sinks_find(survey->sources->sinks, way->is_stdout ? NULL : path)
                              : NULL;
        json_t *item = new_item("file");
        put_text(item, "path", path);
        put_flag(item, "own", survey->own_log && strcmp(path, survey->own_log) == 0);
        if (sink) {
            put_number(item, "file", sink_edge(sink).file);
            put_number(item, "offset", sink_edge(sink).offset);
            sink_copy_unwritten(sink, &unwritten);
        }
        survey->send(survey->context, item);
    }
    if (way->outlet)
        outlet_copy_backlog(way->outlet, &unwritten);
    send_unwritten(survey, way->path, &unwritten);
}

static void send_way(struct survey *survey, json_t *item, const struct way *way, const char *stream,
                     enum log_format format)
{
    static const char *const formats[] = {[LOG_PREFIXED] = "prefixed",
                                          [LOG_RAW] = "raw",
                                          [LOG_TIMESTAMPED] = "timestamped",
                                          [LOG_JSON] = "json"};
    if (way->path)
        send_file(survey, way);
    put_text(item, "stream", stream);
    put_text(item, "path", way->path);
    put_text(item, "format",
             formats[format != LOG_DEFAULT ? format
                     : way->is_stdout      ? LOG_PREFIXED
                                           : LOG_RAW]);
    survey->send(survey->context, item);
}

void survey_worker(struct survey *survey, const char *name, const struct section *section,
                   unsigned instance)
{
    struct ways ways = find_ways(survey, name, section, instance);
    json_t *item = new_item("log");
    put_text(item, "name", name);
    put_number(item, "keep", section->worker.log_keep);
    put_flag(item, "forgotten", ways.source && ways.source->recent.has_forgotten);
    put_number(item, "dropped_lines", ways.source ? ways.source->dropped_lines : 0);
    const char *out = ways.out.path, *err = ways.err.path;
    bool is_one = text_equal(out, err);
    if (!is_one)
        send_way(survey, json_copy(item), &ways.out, "stdout", section->worker.log_format);
    send_way(survey, item, &ways.err, is_one ? "both" : "stderr", section->worker.log_format);
    plan_free(ways.plan);
}

void survey_other(struct survey *survey, const char *name, const struct section *section,
                  unsigned instance)
{
    if (!survey->paths.count)
        return;
    struct ways ways = find_ways(survey, name, section, instance);
    const char *paths[] = {ways.out.path, ways.err.path};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        char *path = paths[i] ? table_remove_name(&survey->paths, paths[i]) : NULL;
        if (!path)
            continue;
        json_t *item = new_item("shared");
        put_text(item, "path", path);
        survey->send(survey->context, item);
        free(path);
    }
    plan_free(ways.plan);
}

void survey_end(struct survey *survey)
{
    size_t cursor = 0;
    for (char *path; (path = table_next(&survey->paths, &cursor));)
        free(path);
    table_free(&survey->paths);
}
