#include "spec/timezone.h"

#include <strings.h>

#include "base/zone.h"
#include "spec/storage.h"

#define MACHINE_ZONE "/etc/localtime"

static bool read_zone_file(const struct scope *environment, const char *name, zone_spans *spans,
                           bool *exists)
{
    const char *directory = scope_get(environment, "TZDIR");
    char *path = path_join(directory && *directory ? directory : "/usr/share/zoneinfo", name);
    struct buf bytes = {0};
    *exists = file_read_bytes(path, &bytes);
    bool is_good = *exists && zone_read_file(bytes_in(&bytes), spans);
    buf_free(&bytes);
    free(path);
    return is_good;
}

/* In a rule, UTC+2 is two hours behind UTC, which nobody who writes it in a config means. */
static bool is_bare_offset(const char *name)
{
    return !strchr(name, ',') && strpbrk(name, "0123456789");
}

static bool read_zone(const struct scope *environment, const char *name, bool is_machines,
                      zone_spans *spans, struct buf *error)
{
    bool exists = false;
    if (read_zone_file(environment, name, spans, &exists))
        return true;
    if (exists) {
        buf_printf(error, "\"%.80s\" is not a time zone's file", name);
        return false;
    }
    /* A container often has no zone files at all. */
    bool is_utc =
        !strcasecmp(name, "UTC") || !strcmp(name, "Etc/UTC") || !strcmp(name, MACHINE_ZONE);
    if ((is_machines || !is_bare_offset(name)) && zone_read_rule(is_utc ? "UTC0" : name, spans))
        return true;
    buf_printf(error,
               "there is no time zone \"%.80s\"%s; give a name such as Europe/Berlin or UTC, and "
               "install tzdata if that is missing",
               name, is_machines ? ", which $TZ names" : "");
    return false;
}

static const char *machine_zone(const struct scope *environment)
{
    const char *name = scope_get(environment, "TZ");
    if (!name)
        return MACHINE_ZONE;
    name += *name == ':';
    return *name ? name : "UTC";
}

const struct zone *timezone_find(struct spec *spec, const char *name, struct buf *error)
{
    struct spec_storage *storage = storage_of(spec);
    bool is_machines = !name;
    name = name ? name : machine_zone(&storage->inherited);
    struct zone *zone = table_get_name(&storage->zones, name);
    zone_spans spans = {0};
    if (!zone && read_zone(&storage->inherited, name, is_machines, &spans, error)) {
        zone = arena_alloc(&storage->arena, sizeof *zone);
        zone->name = arena_text(&storage->arena, name);
        zone->spans = arena_copy(&storage->arena, spans.items, spans.count * sizeof *spans.items);
        zone->count = spans.count;
        table_put_name(&storage->zones, zone->name, zone);
    }
    VEC_FREE(&spans);
    return zone;
}
