#include "spec/import/stand_in.h"

#include "base/hash.h"
#include "base/record.h"

void overrides_add(struct buf *overrides, const char *key, const char *value)
{
    record_begin(overrides, "override");
    record_put_text(overrides, "key", key);
    record_put_text(overrides, "value", value);
    record_end(overrides);
}

void overrides_apply(struct conversion *conversion)
{
    const char *overrides = conversion->import->dialect->overrides;
    struct bytes rest = bytes_of(overrides ? overrides : "");
    struct buf value = {0};
    for (struct record record; record_next(&rest, &record); buf_clear(&value)) {
        char *key = record_text(&record, "key");
        struct bytes given = record_bytes(&record, "value");
        for (size_t i = 0; i < given.size; i++)
            buf_printf(&value, given.data[i] == '%' ? "%%%c" : "%c", given.data[i]);
        if (!strcmp(key, LOG_SECRET_KEY))
            conversion->log_secret = hash_bytes(given.data, given.size);
        else
            ini_override(&conversion->ini, "supervisord", key, buf_text(&value));
        free(key);
    }
    buf_free(&value);
}

static unsigned tag_of(const char *config)
{
    return (uint32_t)hash_bytes(config, strlen(config));
}

const char *auto_log_path(struct reading *reading, const char *process, const char *stream)
{
    const struct conversion *conversion = reading->conversion;
    struct buf path = {0};
    buf_printf(&path, "%s/%s-%s", conversion->log_directory, process, stream);
    if (conversion->import->dialect->is_stand_in) {
        const char *group = reading->names.group_name ? reading->names.group_name : "";
        uint64_t name = hash_add(hash_bytes(path.data, path.length), group, strlen(group));
        uint64_t secret = conversion->log_secret;
        buf_printf(&path, "---%s-%08x%08x", conversion->identifier,
                   tag_of(conversion->import->document->path),
                   (uint32_t)hash_mix(hash_mix(name ^ secret) + secret));
    }
    buf_puts(&path, ".log");
    const char *kept = arena_text(&reading->arena, buf_text(&path));
    buf_free(&path);
    return kept;
}

char *auto_log_pattern(const char *config)
{
    return xasprintf("*---*-%08x????????.log*", tag_of(config));
}
