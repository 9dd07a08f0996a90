#include "coppicectl/logs/archive.h"

#include <sys/resource.h>

#include "wire/client.h"

enum { ALL_WINDOWS = 16 << 20, LARGEST_READ = 128 << 10, SMALLEST_READ = 4 << 10 };

/* ---- Taking what Coppice says ---- */

static struct log_file *file_at(const struct archive *archive, const json_t *item)
{
    return table_get_name(&archive->files_by_path, reply_text(item, "path"));
}

/* Rotated files are beside the real one, and two paths may lead to it. */
static void take_file(struct archive *archive, const json_t *item)
{
    const char *given = reply_text(item, "path");
    char *real = realpath(given, NULL);
    struct log_file *file = table_get_name(&archive->files_by_path, real ? real : given);
    if (file) {
        free(real);
    } else {
        file = xcalloc(1, sizeof *file);
        file->path = real ? real : xstrdup(given);
        file->edge.file = (uint64_t)reply_number(item, "file");
        file->edge.offset = (uint64_t)reply_number(item, "offset");
        table_put_name(&archive->files_by_path, file->path, file);
        VEC_PUSH(&archive->files, file);
    }
    file->is_own |= reply_flag(item, "own");
    if (!file_at(archive, item))
        table_put_name(&archive->files_by_path, given, file);
}

static struct track *track_for(struct archive *archive, const json_t *item)
{
    struct log_file *file = file_at(archive, item);
    if (!file)
        return NULL;
    const char *format = reply_text(item, "format");
    struct track **track = strcmp(format, "raw") == 0 ? &file->raw : &file->named;
    if (!*track) {
        *track = xcalloc(1, sizeof **track);
        **track = (struct track){.file = file, .is_timed = true};
        VEC_PUSH(&archive->tracks, *track);
    }
    uint64_t keep = (uint64_t)reply_number(item, "keep");
    (*track)->keep = keep > (*track)->keep ? keep : (*track)->keep;
    (*track)->is_timed &= strcmp(format, "timestamped") == 0 || strcmp(format, "json") == 0;
    (*track)->streams |= streams_from_name(reply_text(item, "stream"));
    (*track)->label =
        (*track)->writer_count++ ? strrchr(file->path, '/') + 1 : reply_text(item, "name");
    return *track;
}

static void take_log(struct archive *archive, const json_t *item)
{
    const char *name = reply_text(item, "name");
    struct writer *writer = table_get_name(&archive->writers_by_name, name);
    if (!writer) {
        writer = xcalloc(1, sizeof *writer);
        writer->name = name;
        table_put_name(&archive->writers_by_name, name, writer);
        VEC_PUSH(&archive->writers, writer);
    }
    writer->has_forgotten = archive->is_down || archive->is_cut || reply_flag(item, "forgotten");
    writer->dropped_lines = (uint64_t)reply_number(item, "dropped_lines");
    struct track *track = track_for(archive, item);
    unsigned streams = streams_from_name(reply_text(item, "stream"));
    if (track)
        track->has_forgotten |= writer->has_forgotten;
    if (streams & FROM_STDOUT)
        writer->out = track;
    if (streams & FROM_STDERR)
        writer->err = track;
}

void archive_take(struct archive *archive, json_t *item)
{
    struct entry entry;
    const json_t *text = json_object_get(item, "text");
    if (!archive->items)
        archive->items = json_array();
    json_array_append(archive->items, item);
    if (entry_from_item(item, &entry))
        VEC_PUSH(&archive->memories,
                 (struct memory){entry, item, .serial = (uint64_t)reply_number(item, "serial")});
    else if (item_is(item, "file"))
        take_file(archive, item);
    else if (item_is(item, "log"))
        take_log(archive, item);
    else if (item_is(item, "unwritten") && file_at(archive, item))
        buf_append(&file_at(archive, item)->edge.unwritten, json_string_value(text),
                   json_string_length(text));
    else if (item_is(item, "shared") && file_at(archive, item))
        file_at(archive, item)->is_shared = true;
    else if (item_is(item, "cut"))
        archive->is_cut = true;
}

/* ---- Joining files and memory ---- */

static struct writer *writer_of(const struct archive *archive, const struct memory *memory)
{
    return table_get(&archive->writers_by_name, memory->entry.name.data, memory->entry.name.size);
}

static bool place_mark(struct track *track, struct memory *mark)
{
    if (!track || !track_find_mark(track, mark, &mark->position) || mark->position >= track->end)
        return false;
    VEC_PUSH(&track->marks, mark);
    return true;
}

static void note_start(struct track *track, const struct memory *mark)
{
    if (track && !track->first_start && !track->lines.count)
        track->first_start = mark;
}

static void place_marks(struct archive *archive)
{
    VEC_EACH (line, &archive->memories) {
        struct writer *writer = writer_of(archive, line);
        if (writer && !writer->oldest && !line->is_hidden && !entry_is_mark(&line->entry))
            writer->oldest = line;
    }
    VEC_EACH (mark, &archive->memories) {
        const struct writer *writer = writer_of(archive, mark);
        if (!writer || !entry_is_mark(&mark->entry))
            continue;
        /* Or it would stand above lines that did not come next. */
        bool is_adrift = writer->has_forgotten && writer->oldest && mark < writer->oldest;
        mark->is_hidden =
            place_mark(writer->out, mark) || place_mark(writer->err, mark) || is_adrift;
    }
}

static void open_track(struct archive *archive, struct track *track, const struct query *query)
{
    size_t share = ALL_WINDOWS / archive->tracks.count;
    track->reel.read_size = share > LARGEST_READ    ? LARGEST_READ
                            : share < SMALLEST_READ ? SMALLEST_READ
                                                    : share;
    reel_open(&track->reel, track->file->path, &track->file->edge, query->follows);
    if (track_is_blind(track))
        return;
    track->end = track->reel.size;
    track_align(track, archive, query);
    track->start = query->since_ms ? reel_start_since(&track->reel, query->since_ms) : 0;
    track->is_past_start = track->start > 0;
    if (track->start > track->end)
        track->start = track->end;
}

void archive_join(struct archive *archive, const struct query *query)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    VEC_EACH (line, &archive->memories) {
        const struct writer *writer = writer_of(archive, line);
        struct track *track = !writer                              ? NULL
                              : line->entry.streams == FROM_STDERR ? writer->err
                                                                   : writer->out;
        if (track && !entry_is_mark(&line->entry))
            VEC_PUSH(&track->lines, line);
        if (writer && line->entry.kind == ENTRY_START) {
            note_start(writer->out, line);
            note_start(writer->err, line);
        }
    }
    VEC_EACH (track, &archive->tracks)
        if ((*track)->streams & query->streams)
            open_track(archive, *track, query);
    place_marks(archive);
}

void archive_free(struct archive *archive)
{
    VEC_EACH (track, &archive->tracks) {
        reel_close(&(*track)->reel);
        VEC_FREE(&(*track)->lines);
        VEC_FREE(&(*track)->marks);
        buf_free(&(*track)->decoded);
        buf_free(&(*track)->settled);
        free(*track);
    }
    VEC_EACH (file, &archive->files) {
        buf_free(&(*file)->edge.unwritten);
        free((*file)->path);
        free(*file);
    }
    VEC_FREE(&archive->memories);
    VEC_FREE(&archive->files);
    VEC_FREE(&archive->tracks);
    VEC_FREE_ALL(&archive->writers);
    table_free(&archive->files_by_path);
    table_free(&archive->writers_by_name);
    json_decref(archive->items);
    *archive = (struct archive){0};
}
