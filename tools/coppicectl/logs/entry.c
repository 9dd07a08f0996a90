#include "coppicectl/logs/entry.h"

#include "base/timestamp.h"
#include "wire/client.h"
#include "wire/json_text.h"

static const char *const kinds[] = {[ENTRY_LINE] = "line",
                                    [ENTRY_UNFINISHED] = "unfinished",
                                    [ENTRY_START] = "start",
                                    [ENTRY_END] = "end"};
static const char *const stream_names[] = {
    [FROM_STDOUT] = "stdout", [FROM_STDERR] = "stderr", [FROM_BOTH] = "both"};

unsigned streams_from_name(const char *name)
{
    return strcmp(name, stream_names[FROM_STDOUT]) == 0   ? FROM_STDOUT
           : strcmp(name, stream_names[FROM_STDERR]) == 0 ? FROM_STDERR
                                                          : FROM_BOTH;
}

bool entry_from_item(const json_t *item, struct entry *entry)
{
    for (enum entry_kind kind = ENTRY_LINE; kind <= ENTRY_END; kind++) {
        if (!item_is(item, kinds[kind]))
            continue;
        *entry = (struct entry){
            kind,
            streams_from_name(reply_text(item, "stream")),
            reply_number(item, "time_ms"),
            bytes_of(reply_text(item, "name")),
            {reply_text(item, "text"), json_string_length(json_object_get(item, "text"))}};
        return true;
    }
    return false;
}

json_t *entry_to_item(const struct entry *entry)
{
    return json_pack("{ss so so ss so}", "kind", kinds[entry->kind], "name",
                     json_from_bytes(entry->name.data, entry->name.size), "time_ms",
                     entry->time_ms ? json_integer(entry->time_ms) : json_null(), "stream",
                     stream_names[entry->streams], "text",
                     json_from_bytes(entry->text.data, entry->text.size));
}

static bool take_text(struct bytes *rest, const char *text)
{
    bool is_there = bytes_start_with(*rest, text);
    bytes_take(rest, is_there ? strlen(text) : 0);
    return is_there;
}

static bool take_time(struct bytes *rest, struct entry *entry)
{
    entry->time_ms = (int64_t)timestamp_read(*rest);
    bytes_take(rest, entry->time_ms ? TIMESTAMP_LENGTH : 0);
    return entry->time_ms;
}

/* A message that is an object is shown as the worker wrote it, which a parse would not keep. */
static bool read_record(struct bytes rest, struct entry *entry, struct buf *room)
{
    if (!take_time(&rest, entry) || !take_text(&rest, "\",\"name\":\""))
        return false;
    entry->name = bytes_take(&rest, bytes_before(rest, '"').size);
    if (take_text(&rest, "\",\"stream\":\"stdout"))
        entry->streams = FROM_STDOUT;
    else if (take_text(&rest, "\",\"stream\":\"stderr"))
        entry->streams = FROM_STDERR;
    if (!take_text(&rest, "\",\"message\":") || !rest.size || rest.data[--rest.size] != '}')
        return false;
    entry->text = rest;
    if (*rest.data == '{')
        return true;
    json_t *message = json_loadb(rest.data, rest.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    bool is_text = json_is_string(message);
    buf_clear(room);
    if (is_text)
        buf_append(room, json_string_value(message), json_string_length(message));
    entry->text = (struct bytes){buf_text(room), room->length};
    json_decref(message);
    return is_text;
}

static bool read_text(struct bytes rest, struct entry *entry)
{
    if (take_time(&rest, entry) && !take_text(&rest, " "))
        return false;
    entry->name = bytes_take(&rest, bytes_before(rest, ' ').size);
    bool is_named = entry->name.size && take_text(&rest, " | ");
    entry->text = rest;
    return is_named;
}

bool entry_from_line(struct bytes line, struct entry *entry, struct buf *room)
{
    struct entry read = *entry;
    if (!(take_text(&line, "{\"time\":\"") ? read_record(line, &read, room)
                                           : read_text(line, &read)))
        return false;
    *entry = read;
    return true;
}
