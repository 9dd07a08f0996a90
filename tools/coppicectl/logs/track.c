/* Reading the wanted lines of one log's files. */
#include "base/screen.h"
#include "base/text.h"
#include "coppicectl/logs/archive.h"
#include "wire/client.h"

bool query_wants(const struct query *query, const struct entry *entry)
{
    if (entry->time_ms < query->since_ms)
        return false;
    if (entry_is_mark(entry))
        return !query->grep;
    if (query->grep && query->follows && entry->kind == ENTRY_UNFINISHED)
        return false; /* it may match no longer once it is whole */
    return (entry->streams & query->streams) &&
           (!query->grep || grep_matches(query->grep, entry->text));
}

static bool has_other_writers(const struct log_file *file)
{
    return file->is_own || file->is_shared || (file->named && file->raw);
}

bool track_is_blind(const struct track *track)
{
    return track == track->file->raw && has_other_writers(track->file);
}

/* A worker that is gone is wanted with the whole tree, and a routee that is gone with its pool. */
static bool was_asked_for(const struct query *query, struct bytes name)
{
    const char *dot = memrchr(name.data, '.', name.size);
    struct bytes pool = {name.data, dot ? (size_t)(dot - name.data) : 0};
    for (size_t i = 0; i < json_array_size(query->names); i++) {
        struct bytes typed = bytes_of(json_string_value(json_array_get(query->names, i)));
        if (bytes_equal(typed, bytes_of("all")) || bytes_equal(typed, pool))
            return true;
    }
    return !json_array_size(query->names);
}

static bool is_of_track(const struct track *track, const struct archive *archive,
                        const struct query *query, struct bytes name)
{
    const struct writer *writer = table_get(&archive->writers_by_name, name.data, name.size);
    if (writer)
        return writer->out == track || writer->err == track;
    return !(track->file->is_own && bytes_equal(name, bytes_of("coppice"))) &&
           was_asked_for(query, name);
}

/* Puts it in `head`. False if it is another's line. */
static bool read_line(struct track *track, const struct archive *archive, const struct query *query,
                      struct bytes line)
{
    struct entry *head = &track->head;
    line.size -= line.data[line.size - 1] == '\n';
    *head = (struct entry){ENTRY_LINE, track->streams, 0, bytes_of(track->label), line};
    bool is_named = track == track->file->named && entry_from_line(line, head, &track->decoded);
    if (is_named ? !is_of_track(track, archive, query, head->name) : has_other_writers(track->file))
        return false;
    buf_clear(&track->settled);
    screen_settle(&track->settled, head->text.data, head->text.size);
    head->text = (struct bytes){buf_text(&track->settled), track->settled.length};
    /* With no time of its own, it goes before all else, unless it may be from this run. */
    if (head->time_ms || !track->is_timed)
        track->head_ms = head->time_ms ? head->time_ms : track->has_forgotten ? track->next_ms : 0;
    return !track->reel.is_broken;
}

static bool can_read(const struct track *track, const struct query *query)
{
    return !track->reel.is_broken && (track->is_timed || !query->since_ms);
}

bool track_next(struct track *track, const struct archive *archive, const struct query *query)
{
    while (track->start < track->end && can_read(track, query)) {
        struct bytes lines = reel_lines(&track->reel, track->start, track->end);
        size_t skipped =
            query->grep ? grep_skip(query->grep, &track->scan, lines, track->start) : 0;
        track->head_at = track->start += skipped;
        if (skipped == lines.size)
            continue;
        struct bytes rest = {lines.data + skipped, lines.size - skipped};
        struct bytes line = bytes_before(rest, '\n');
        line.size += line.size < rest.size;
        track->start += line.size;
        if (read_line(track, archive, query, line) && query_wants(query, &track->head))
            return true;
    }
    return false;
}

bool track_previous(struct track *track, const struct archive *archive, const struct query *query,
                    uint64_t *cursor)
{
    while (*cursor > track->start && can_read(track, query)) {
        struct bytes line = reel_last_line(&track->reel, track->start, *cursor);
        track->head_at = *cursor -= line.size;
        if ((!query->grep || !grep_skip(query->grep, &(struct grep_scan){0}, line, 0)) &&
            read_line(track, archive, query, line) && query_wants(query, &track->head))
            return true;
    }
    return false;
}

/* What came through JSON has lost its bad bytes. */
static bool is_same_line(const struct track *track, const struct entry *remembered)
{
    if (track == track->file->named && !bytes_equal(track->head.name, remembered->name))
        return false;
    struct buf text = {0};
    text_utf8(&text, track->head.text.data, track->head.text.size);
    bool is_same = bytes_equal(bytes_in(&text), remembered->text);
    buf_free(&text);
    return is_same;
}

static void leave_unfinished_to_memory(struct track *track)
{
    bool has_unfinished = false;
    VEC_EACH (line, &track->lines)
        has_unfinished |= (*line)->entry.kind == ENTRY_UNFINISHED;
    if (!has_unfinished || !track->end)
        return;
    struct bytes last = reel_last_line(&track->reel, 0, track->end);
    if (last.data[last.size - 1] != '\n')
        track->end -= last.size;
}

bool track_find_mark(const struct track *track, const struct memory *mark, uint64_t *position)
{
    const json_t *places = json_object_get(mark->item, "places");
    for (size_t i = 0; i < json_array_size(places); i++) {
        const json_t *place = json_array_get(places, i);
        if (reel_find(&track->reel, (uint64_t)reply_number(place, "file"),
                      (uint64_t)reply_number(place, "offset"), position))
            return true;
    }
    return false;
}

/*
 * The two may differ, as for a line that was split or dropped. Memory is then used if it goes back
 * to a known place in the file, and otherwise only as far as they agree.
 */
void track_align(struct track *track, const struct archive *archive, const struct query *query)
{
    const struct query any = {.streams = FROM_BOTH, .names = query->names};
    size_t left = track->reel.lacks_edge ? 0 : track->lines.count;
    if (left)
        leave_unfinished_to_memory(track);
    for (uint64_t cursor = track->end; left; left--) {
        const struct entry *remembered = &track->lines.items[left - 1]->entry;
        if (remembered->kind == ENTRY_UNFINISHED)
            continue;
        if (!track_previous(track, archive, &any, &cursor))
            left = 0;
        if (!left || !is_same_line(track, remembered))
            break;
        track->end = cursor;
    }
    if (left && !track->has_forgotten && track->first_start && !track->reel.is_past_edge &&
        track_find_mark(track, track->first_start, &track->end))
        left = 0;
    for (size_t i = 0; i < left; i++)
        track->lines.items[i]->is_hidden = track->lines.items[i]->entry.kind == ENTRY_LINE;
    track->has_forgotten |= left > 0;
    if (left < track->lines.count)
        track->next_ms = track->lines.items[left]->entry.time_ms;
    else if (left)
        track->next_ms = track->lines.items[left - 1]->entry.time_ms;
    track->head_ms = 0;
}
