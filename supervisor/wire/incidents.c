#include "wire/incidents.h"

#include "base/vec.h"
#include "wire/client.h"

struct identity {
    int64_t run, launch, incident;
};

/* One name's ends, newest first. */
struct name_ends {
    uint64_t last_crash;
    size_t count;
    struct {
        struct identity identity;
        size_t from_end, size; /* where it is in the text */
    } ends[INCIDENTS_FOR_A_NAME];
    char name[];
};

static json_t *load(struct bytes line)
{
    return json_loadb(line.size ? line.data : "", line.size, JSON_ALLOW_NUL, NULL);
}

int64_t incidents_format(struct bytes file)
{
    json_t *heading = load(bytes_before(file, '\n'));
    int64_t format = reply_number(heading, "format");
    json_decref(heading);
    return format;
}

static struct identity identity_of(const json_t *end)
{
    return (struct identity){reply_number(end, "run"), reply_number(end, "launch"),
                             reply_number(end, "incident")};
}

static bool is_same(struct identity one, struct identity other)
{
    return one.run == other.run && one.launch == other.launch && one.incident == other.incident;
}

bool incidents_are_same(const json_t *end, const json_t *other)
{
    return is_same(identity_of(end), identity_of(other));
}

static bool has_lines(const json_t *object)
{
    const json_t *lines = json_object_get(object, "lines");
    for (size_t i = 0; i < json_array_size(lines); i++)
        if (!json_is_string(json_array_get(lines, i)))
            return false;
    return json_is_array(lines);
}

/* It has all that clients count on. */
static bool is_sound(const json_t *end)
{
    const json_t *causes = json_object_get(end, "causes"), *origin = json_object_get(end, "origin");
    for (size_t i = 0; i < json_array_size(causes); i++)
        if (!*reply_text(json_array_get(causes, i), "text"))
            return false;
    return item_is(end, "end") && json_is_string(json_object_get(end, "name")) &&
           *reply_text(end, "how") && reply_number(end, "time_ms") > 0 && json_is_array(causes) &&
           has_lines(end) && (json_is_null(origin) || has_lines(origin));
}

static bool is_own_crash(const json_t *end)
{
    const json_t *nearest = json_array_get(json_object_get(end, "causes"), 0);
    return reply_flag(end, "abnormal") &&
           strcmp(reply_text(nearest, "subject"), reply_text(end, "name")) == 0;
}

/* Returns whether the name had room for it, and did not have it yet. */
static bool add(struct incidents *incidents, const json_t *end, size_t from_end, size_t size)
{
    const char *name = reply_text(end, "name");
    struct name_ends *known = table_get_name(&incidents->by_name, name);
    if (!known) {
        known = xcalloc(1, sizeof *known + strlen(name) + 1);
        table_put_name(&incidents->by_name, memcpy(known->name, name, strlen(name) + 1), known);
    }
    if (known->count == INCIDENTS_FOR_A_NAME)
        return false;
    for (size_t i = 0; i < known->count; i++)
        if (is_same(known->ends[i].identity, identity_of(end)))
            return false;
    known->ends[known->count].identity = identity_of(end);
    known->ends[known->count].from_end = from_end;
    known->ends[known->count++].size = size;
    if (!known->last_crash && is_own_crash(end))
        known->last_crash = (uint64_t)reply_number(end, "time_ms");
    return true;
}

static struct bytes take_last_line(struct bytes *text)
{
    const char *before = memrchr(text->data, '\n', text->size - 1);
    size_t start = before ? (size_t)(before - text->data) + 1 : 0;
    struct bytes line = {text->data + start, text->size - start};
    text->size = start;
    return bytes_before(line, '\n');
}

void incidents_parse(struct incidents *incidents, struct bytes file)
{
    VEC(struct bytes) kept = {0};
    size_t size = 0;
    while (file.size) {
        struct bytes line = take_last_line(&file);
        json_t *end = size + line.size < INCIDENTS_SIZE_MAX ? load(line) : NULL;
        if (is_sound(end) && add(incidents, end, size + line.size + 1, line.size)) {
            VEC_PUSH(&kept, line);
            size += line.size + 1;
        }
        json_decref(end);
    }
    buf_printf(&incidents->text, "{\"format\":%d}\n", INCIDENTS_FORMAT);
    buf_reserve(&incidents->text, size);
    while (kept.count)
        buf_append_line(&incidents->text, kept.items[--kept.count]);
    VEC_FREE(&kept);
}

void incidents_free(struct incidents *incidents)
{
    size_t cursor = 0;
    for (struct name_ends *known; (known = table_next(&incidents->by_name, &cursor));)
        free(known);
    table_free(&incidents->by_name);
    buf_free(&incidents->text);
}

json_t *incidents_of(const struct incidents *incidents, const char *name)
{
    const struct name_ends *known = table_get_name(&incidents->by_name, name);
    json_t *ends = json_array();
    for (size_t i = 0; known && i < known->count; i++) {
        size_t start = incidents->text.length - known->ends[i].from_end;
        json_array_append_new(
            ends, load((struct bytes){incidents->text.data + start, known->ends[i].size}));
    }
    return ends;
}

uint64_t incidents_last_crash(const struct incidents *incidents, const char *name)
{
    const struct name_ends *known = table_get_name(&incidents->by_name, name);
    return known ? known->last_crash : 0;
}
