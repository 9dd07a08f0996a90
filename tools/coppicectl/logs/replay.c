/* Merges the tracks and the memory of an archive: backward to find the start, then forward. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "client/verb.h"
#include "coppicectl/logs/archive.h"

enum { MOST_REMARKS = 5 };

struct replay {
    struct archive *archive;
    const struct query *query;
    bool is_backward;
    /* The tracks that have a line in `head`, by their index. The next to be taken is the last. */
    VEC(size_t) queue;
    uint64_t *cursors, *starts;
    size_t first_memory;
    uint64_t spent;
    size_t excess, shown, remarks;
    bool is_closed; /* nobody reads any more */
};

static struct track *track_at(const struct replay *replay, size_t index)
{
    return replay->archive->tracks.items[index];
}

static struct track *next_track(const struct replay *replay)
{
    return replay->queue.count ? track_at(replay, replay->queue.items[replay->queue.count - 1])
                               : NULL;
}

static bool goes_first(const struct replay *replay, size_t one, size_t other)
{
    int64_t ms = track_at(replay, one)->head_ms, other_ms = track_at(replay, other)->head_ms;
    return (ms != other_ms ? ms < other_ms : one < other) != replay->is_backward;
}

static void show(struct replay *replay, const struct entry *entry)
{
    bool is_line = !entry_is_mark(entry);
    size_t excess = is_line && !replay->shown ? replay->excess : 0;
    replay->shown += is_line;
    replay->is_closed |= !replay->query->show(replay->query->context, entry, excess);
}

static void show_marks_until(struct replay *replay, struct track *track, uint64_t position)
{
    for (; track->next_mark < track->marks.count; track->next_mark++) {
        const struct memory *mark = track->marks.items[track->next_mark];
        if (mark->position > position)
            break;
        if (query_wants(replay->query, &mark->entry))
            show(replay, &mark->entry);
    }
}

/* Reads the track's next line, and queues it by that. */
static void advance(struct replay *replay, size_t index)
{
    struct track *track = track_at(replay, index);
    if (replay->is_backward
            ? !track_previous(track, replay->archive, replay->query, &replay->cursors[index])
            : !track_next(track, replay->archive, replay->query)) {
        if (!replay->is_backward && (track->is_timed || !replay->query->since_ms))
            show_marks_until(replay, track, UINT64_MAX);
        return;
    }
    VEC_PUSH(&replay->queue, index);
    size_t *items = replay->queue.items, at = replay->queue.count - 1;
    for (; at && goes_first(replay, items[at - 1], index); at--)
        items[at] = items[at - 1];
    items[at] = index;
}

static bool is_wanted(const struct replay *replay, const struct memory *memory)
{
    return !memory->is_hidden && query_wants(replay->query, &memory->entry);
}

static void spend(struct replay *replay, const struct entry *line)
{
    const struct query *query = replay->query;
    replay->spent += query->cost ? query->cost(query->context, line) : 1;
}

static bool is_spent(const struct replay *replay)
{
    return replay->spent >= replay->query->budget;
}

static void step_back_in_memory(struct replay *replay)
{
    const struct memory *memory = &replay->archive->memories.items[--replay->first_memory];
    if (is_wanted(replay, memory) && !entry_is_mark(&memory->entry))
        spend(replay, &memory->entry);
}

/* A first line comes with the start of its run, if that is just above it. */
static void take_in_start(struct replay *replay)
{
    const struct memory *memories = replay->archive->memories.items;
    while (replay->query->budget && replay->first_memory &&
           memories[replay->first_memory - 1].entry.kind == ENTRY_START)
        replay->first_memory--;
}

static void find_start(struct replay *replay)
{
    struct archive *archive = replay->archive;
    size_t count = archive->tracks.count;
    replay->is_backward = true;
    replay->cursors = xcalloc(count + 1, sizeof *replay->cursors);
    replay->starts = xcalloc(count + 1, sizeof *replay->starts);
    replay->first_memory = archive->memories.count;
    for (size_t i = 0; i < count; i++) {
        replay->cursors[i] = replay->starts[i] = track_at(replay, i)->end;
        advance(replay, i);
    }
    while (!is_spent(replay) && (replay->first_memory || replay->queue.count)) {
        const struct track *track = next_track(replay);
        if (replay->first_memory &&
            (!track ||
             archive->memories.items[replay->first_memory - 1].entry.time_ms >= track->head_ms)) {
            step_back_in_memory(replay);
            continue;
        }
        size_t index = replay->queue.items[--replay->queue.count];
        replay->starts[index] = track->head_at;
        spend(replay, &track->head);
        if (!is_spent(replay))
            advance(replay, index);
    }
    take_in_start(replay);
    for (size_t i = 0; i < count && is_spent(replay); i++) {
        struct track *track = track_at(replay, i);
        track->start = replay->starts[i];
        while (track->next_mark < track->marks.count &&
               (track->marks.items[track->next_mark]->position < track->start ||
                (track->marks.items[track->next_mark]->position == track->start &&
                 track->marks.items[track->next_mark]->entry.kind == ENTRY_END)))
            track->next_mark++;
    }
    replay->excess = is_spent(replay) ? (size_t)(replay->spent - replay->query->budget) : 0;
    replay->queue.count = 0;
    replay->is_backward = false;
    free(replay->cursors);
    free(replay->starts);
}

static void show_all(struct replay *replay)
{
    struct archive *archive = replay->archive;
    for (size_t i = 0; i < archive->tracks.count; i++) {
        track_at(replay, i)->head_ms = 0;
        advance(replay, i);
    }
    size_t next = replay->first_memory;
    while (!replay->is_closed && (next < archive->memories.count || replay->queue.count)) {
        struct track *track = next_track(replay);
        if (track && (next == archive->memories.count ||
                      track->head_ms <= archive->memories.items[next].entry.time_ms)) {
            show_marks_until(replay, track, track->head_at);
            show(replay, &track->head);
            advance(replay, replay->queue.items[--replay->queue.count]);
        } else if (is_wanted(replay, &archive->memories.items[next++])) {
            show(replay, &archive->memories.items[next - 1].entry);
        }
    }
}

/* ---- What could not be shown ---- */

PRINTF_LIKE(2, 3) static void remark(struct replay *replay, const char *format, ...)
{
    if (++replay->remarks > MOST_REMARKS)
        return;
    struct buf text = {0};
    va_list arguments;
    va_start(arguments, format);
    buf_vprintf(&text, format, arguments);
    va_end(arguments);
    complain(OUTCOME_DONE, "%s", buf_text(&text));
    buf_free(&text);
}

/* Whether lines older than the one that was read then, if any was, are wanted. */
static bool wants_before(const struct replay *replay, int64_t ms)
{
    return !ms || ms >= replay->query->since_ms;
}

/* False if some of it is there, and could not be shown. */
static bool remark_on_track(struct replay *replay, const struct track *track)
{
    const char *path = track->file->path;
    const struct reel *reel = &track->reel;
    int64_t remembered = track->lines.count ? track->lines.items[0]->entry.time_ms : 0;
    if (!wants_before(replay, track_is_blind(track) ? remembered : track->next_ms))
        return true;
    if (reel->error) {
        remark(replay, "cannot show all that is in %s: %s", path,
               reel->error == ENODATA ? "it was truncated meanwhile" : strerror(reel->error));
    } else if (track_is_blind(track) && reel->size) {
        remark(replay,
               "%s may have more, but others write there too and its lines bear no names; set "
               "`log_format = timestamped`",
               path);
    } else if (replay->query->since_ms && !track->is_timed && track->start < track->end) {
        remark(replay,
               "%s has older lines, but with no times for --since; set `log_format = timestamped`",
               path);
    } else {
        if (!track->is_past_start && reel->has_compressed)
            remark(replay, "older lines of %s are in compressed files, which are not shown", path);
        else if (!track->is_past_start && reel->rotated && reel->rotated >= track->keep)
            remark(replay,
                   "any older lines of %s have been rotated away, by `log_keep = %" PRIu64 "`",
                   path, track->keep);
        return true;
    }
    return false;
}

static bool lacks_file(const struct track *track)
{
    return !track || (!track->reel.size && !track->reel.error) || track->reel.lacks_edge;
}

static void remark_on_writer(struct replay *replay, const struct writer *writer)
{
    unsigned streams = replay->query->streams;
    const struct track *out = streams & FROM_STDOUT ? writer->out : writer->err;
    const struct track *err = streams & FROM_STDERR ? writer->err : writer->out;
    if (!wants_before(replay, writer->oldest ? writer->oldest->entry.time_ms : 0))
        return;
    if (replay->archive->is_down && (!out || !err))
        remark(replay, "%s has a log that is no file, so it cannot be shown while Coppice is down",
               writer->name);
    else if (!replay->archive->is_down && writer->has_forgotten &&
             (!out || !err || (lacks_file(out) && lacks_file(err))))
        remark(replay, "older lines of %s are no longer in memory, and in no file that can be read",
               writer->name);
    else if (writer->dropped_lines && (out || err))
        remark(replay, "%" PRIu64 " lines of %s were dropped while its log was slow",
               writer->dropped_lines, writer->name);
}

static bool has_enough_in_memory(struct archive *archive, const struct query *query)
{
    struct replay trial = {archive, query, .first_memory = archive->memories.count};
    while (trial.first_memory && !is_spent(&trial))
        step_back_in_memory(&trial);
    return is_spent(&trial);
}

/* Lines have come in order, and so have marks. */
static int by_serial(const void *left, const void *right)
{
    const struct memory *one = left, *other = right;
    uint64_t mine = one->serial != other->serial ? one->serial : one->position;
    uint64_t theirs = one->serial != other->serial ? other->serial : other->position;
    return (mine > theirs) - (mine < theirs);
}

int archive_replay(struct archive *archive, const struct query *query)
{
    struct replay replay = {.archive = archive, .query = query};
    for (size_t i = 0; i < archive->memories.count; i++)
        archive->memories.items[i].position = i;
    if (archive->memories.count)
        qsort(archive->memories.items, archive->memories.count, sizeof(struct memory), by_serial);
    if (!has_enough_in_memory(archive, query))
        archive_join(archive, query);
    if (query->budget != UINT64_MAX)
        find_start(&replay);
    show_all(&replay);
    VEC_FREE(&replay.queue);

    bool is_whole = true;
    fflush(stdout);
    for (size_t i = 0; i < archive->tracks.count && !replay.is_closed; i++)
        if (!is_spent(&replay) || track_at(&replay, i)->reel.error)
            is_whole &= remark_on_track(&replay, track_at(&replay, i));
    for (size_t i = 0; i < archive->writers.count && !replay.is_closed && !is_spent(&replay); i++)
        remark_on_writer(&replay, archive->writers.items[i]);
    if (replay.remarks > MOST_REMARKS)
        complain(OUTCOME_DONE, "and the like for %zu more", replay.remarks - MOST_REMARKS);
    return is_whole || replay.shown || query->follows ? OUTCOME_DONE : OUTCOME_FAILED;
}
