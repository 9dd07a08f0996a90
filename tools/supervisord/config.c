#include "supervisord/config.h"

#include "base/base64.h"
#include "base/quantity.h"
#include "wire/client.h"

struct record record_in(struct bytes records)
{
    struct record record;
    if (!record_next(&records, &record))
        record.count = 0;
    return record;
}

static char *text_or_empty(const struct record *record, const char *key)
{
    char *text = record_text(record, key);
    return text ? text : xstrdup("");
}

static struct process_group *add_group(struct config *config, const struct record *record)
{
    struct process_group *group = xmalloc(sizeof *group);
    *group = (struct process_group){
        .name = text_or_empty(record, "name"),
        .priority = (int64_t)record_number(record, "priority"),
        .events = (uint32_t)record_number(record, "events"),
        .buffer_size = record_number(record, "buffer_size"),
        .handler = record_number(record, "prints_events")      ? HANDLER_STDOUT
                   : record_number(record, "takes_any_result") ? HANDLER_OTHER
                                                               : HANDLER_DEFAULT,
        .source = record_bytes(record, "source")};
    VEC_PUSH(&config->groups, group);
    table_put_name(&config->groups_by_name, group->name, group);
    return group;
}

static int by_name(const void *left, const void *right)
{
    const struct process *a = *(struct process *const *)left, *b = *(struct process *const *)right;
    int order = strcmp(a->group->name, b->group->name);
    return order ? order : strcmp(a->name, b->name);
}

static void index_processes(struct config *config)
{
    VEC_EACH (group, &config->groups) {
        VEC_EACH (process, &(*group)->processes) {
            VEC_PUSH(&config->alphabetical, process);
            table_put_name(&config->processes_by_node, process->node, process);
        }
    }
    if (config->alphabetical.count)
        qsort(config->alphabetical.items, config->alphabetical.count, sizeof(struct process *),
              by_name);
}

struct config *config_parse(struct bytes manifest)
{
    struct config *config = xcalloc(1, sizeof *config);
    buf_append(&config->manifest, manifest.data, manifest.size);
    struct bytes rest = bytes_in(&config->manifest);
    if (!record_next(&rest, &config->daemon) || !record_is(&config->daemon, "supervisord")) {
        config_free(config);
        return NULL;
    }
    config->servers.data = rest.data;
    struct process_group *group = NULL;
    struct record record;
    for (const char *start = rest.data; record_next(&rest, &record); start = rest.data) {
        struct bytes whole = {start, (size_t)(rest.data - start)};
        if (record_is(&record, "server")) {
            config->servers.size += whole.size;
        } else if (record_is(&record, "group")) {
            group = add_group(config, &record);
        } else if (group && record_is(&record, "process")) {
            VEC_PUSH(&group->processes,
                     (struct process){text_or_empty(&record, "name"),
                                      text_or_empty(&record, "node"), group, .place = whole});
        } else if (group && group->processes.count && record_is(&record, "settings")) {
            struct process *process = &group->processes.items[group->processes.count - 1];
            process->settings = whole;
            process->startsecs = (int64_t)record_number(&record, "startsecs");
        }
    }
    index_processes(config);
    return config;
}

struct config *config_decode(const json_t *item)
{
    struct buf manifest = {0};
    base64_decode(&manifest, bytes_of(reply_text(item, "bytes")));
    struct config *config = config_parse(bytes_in(&manifest));
    buf_free(&manifest);
    return config;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    VEC_EACH (group, &config->groups) {
        VEC_EACH (process, &(*group)->processes) {
            free(process->name);
            free(process->node);
            free(process->history.spawn_error);
        }
        VEC_FREE(&(*group)->processes);
        free((*group)->name);
        free(*group);
    }
    VEC_FREE(&config->groups);
    VEC_FREE(&config->alphabetical);
    table_free(&config->groups_by_name);
    table_free(&config->processes_by_node);
    buf_free(&config->manifest);
    free(config);
}

bool config_find(const struct config *config, const char *name, const struct process_group **group,
                 struct process **process)
{
    const char *colon = strchrnul(name, ':'), *own = *colon ? colon + 1 : name;
    *process = NULL;
    *group = table_get(&config->groups_by_name, name, (size_t)(colon - name));
    if (!*group || (*colon && (!*own || !strcmp(own, "*"))))
        return *group;
    struct process key = {.name = (char *)own, .group = *group}, *wanted = &key;
    struct process **found = bsearch(&wanted, config->alphabetical.items,
                                     config->alphabetical.count, sizeof(struct process *), by_name);
    *process = found ? *found : NULL;
    return found;
}

bool groups_are_alike(const struct process_group *one, const struct process_group *other)
{
    bool is_same = one->priority == other->priority && one->events == other->events &&
                   one->buffer_size == other->buffer_size && one->handler == other->handler &&
                   one->processes.count == other->processes.count;
    for (size_t i = 0; is_same && i < one->processes.count; i++) {
        const struct process *a = &one->processes.items[i], *b = &other->processes.items[i];
        is_same = !strcmp(a->name, b->name) && bytes_equal(a->settings, b->settings);
    }
    return is_same;
}

char *process_full_name(const struct process *process)
{
    return strcmp(process->group->name, process->name) != 0
               ? xasprintf("%s:%s", process->group->name, process->name)
               : xstrdup(process->name);
}

void process_list_exit_codes(const struct process *process, json_t *codes)
{
    struct record settings = record_in(process->settings);
    char *list = record_text(&settings, "exitcodes"), *rest = list;
    if (!list)
        json_array_append_new(codes, json_integer(0));
    for (const char *code; (code = strsep(&rest, ", \t\n"));)
        if (*code)
            json_array_append_new(codes, json_integer(strtol(code, NULL, 10)));
    free(list);
}

bool process_succeeds_with(const struct process *process, int exit_status)
{
    json_t *codes = json_array();
    process_list_exit_codes(process, codes);
    bool is_listed = false;
    for (size_t i = 0; i < json_array_size(codes); i++)
        is_listed |= json_integer_value(json_array_get(codes, i)) == exit_status;
    json_decref(codes);
    return is_listed;
}

char *config_path(const struct config *config, struct bytes path)
{
    struct bytes directory = record_bytes(&config->daemon, "directory");
    if (path.size && *path.data == '/')
        return xstrndup(path.data, path.size);
    return xasprintf("%.*s/%.*s", (int)directory.size, directory.data, (int)path.size,
                     path.size ? path.data : "");
}

const struct passwd *find_user(const char *name)
{
    uint64_t number;
    return parse_count(name, &number) ? getpwuid((uid_t)number) : getpwnam(name);
}

const struct passwd *config_user(const struct config *config)
{
    char *name = record_text(&config->daemon, "user");
    const struct passwd *user = name ? find_user(name) : NULL;
    free(name);
    return user;
}
