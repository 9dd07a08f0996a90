#include "daemon/log/parting.h"

#include "base/record.h"
#include "daemon/log/bounds.h"
#include "daemon/log/marks.h"
#include "daemon/log/schedule.h"
#include "daemon/log/tap.h"

static const struct field sink_fields[] = {
    NUMBER_FIELD("open_line", struct sink, open_line),
    NUMBER_FIELD("mid_line", struct sink, file.is_mid_line),
    NUMBER_FIELD("device", struct sink, claim.device),
    NUMBER_FIELD("inode", struct sink, claim.inode),
    {0},
};

static const struct field source_fields[] = {
    NUMBER_FIELD("colour", struct source, colour),
    NUMBER_FIELD("dropped_lines", struct source, dropped_lines),
    NUMBER_FIELD("dropped_bytes", struct source, dropped_bytes),
    NUMBER_FIELD("unreported_lines", struct source, unreported_lines),
    NUMBER_FIELD("forgotten", struct source, recent.has_forgotten),
    {0},
};

static const struct field mark_fields[] = {
    NUMBER_FIELD("serial", struct mark, serial),
    NUMBER_FIELD("wall_ms", struct mark, wall_ms),
    NUMBER_FIELD("start", struct mark, is_start),
    NUMBER_FIELD("out_file", struct mark, out.file),
    NUMBER_FIELD("out_offset", struct mark, out.offset),
    NUMBER_FIELD("err_file", struct mark, err.file),
    NUMBER_FIELD("err_offset", struct mark, err.offset),
    {0},
};

static const struct field lines_fields[] = {
    NUMBER_FIELD("launch", struct lines, launch),
    NUMBER_FIELD("wall_ms", struct lines, wall_ms),
    NUMBER_FIELD("serial", struct lines, serial),
    ENUM_FIELD("stream", struct lines, stream, log_stream_names),
    NUMBER_FIELD("unfinished", struct lines, is_unfinished),
    NUMBER_FIELD("sequel", struct lines, is_sequel),
    NUMBER_FIELD("logged", struct lines, logged),
    {0},
};

/* The unfinished lines of one launch, until it is adopted. */
struct unadopted {
    uint64_t launch;
    struct lines lines[COUNT_OF(log_stream_names)];
};

/* ---- Packing ---- */

static void pack_sink(const struct sink *sink, struct buf *records)
{
    struct buf rest = {0};
    if (sink->written < sink->batch.length)
        buf_append(&rest, sink->batch.data + sink->written, sink->batch.length - sink->written);
    buf_append(&rest, sink->queue.data, sink->queue.length);
    if (rest.length || sink->open_line) {
        record_begin(records, "log_sink");
        record_put_text(records, "path", sink_label(sink));
        record_put_fields(records, sink_fields, sink);
        record_put_bytes(records, "text", bytes_in(&rest));
        record_end(records);
    }
    buf_free(&rest);
}

static void pack_lines(const char *kind, const struct lines *lines, struct buf *records)
{
    record_begin(records, kind);
    record_put_fields(records, lines_fields, lines);
    record_put_bytes(records, "text", (struct bytes){lines->text, lines->size});
    record_end(records);
}

/* A FIFO stays open between runs, or its reader would see it end. */
static const char *held_path(const struct outlet *outlet)
{
    const struct sink *sink = outlet ? outlet_sink(outlet) : NULL;
    return sink && sink->holds_fd ? sink->path : NULL;
}

/* The records that follow a source's own belong to it. */
static void pack_source(const struct source *source, struct buf *records)
{
    record_begin(records, "log_source");
    record_put_text(records, "name", source->name);
    record_put_fields(records, source_fields, source);
    record_put_text(records, "out", held_path(source->out));
    record_put_text(records, "err", held_path(source->err));
    record_end(records);
    LIST_EACH (link, &source->recent.latest)
        pack_lines("log_recent", &chunk_of(link)->lines, records);
    LIST_EACH (link, &source->marks) {
        record_begin(records, "log_mark");
        record_put_fields(records, mark_fields, mark_of(link));
        record_put_text(records, "text", mark_of(link)->text);
        record_end(records);
    }
    LIST_EACH (link, &source->recent.last_words) {
        const struct last_words *words = CONTAINER_OF(link, struct last_words, link);
        record_begin(records, "log_last_words");
        record_put_number(records, "launch", words->launch);
        record_put_bytes(records, "text", (struct bytes){words->text, words->size});
        record_put_text(records, "headline", words->text + words->size);
        record_end(records);
    }
}

void parting_pack(struct sources *sources, const struct captures *captures, struct buf *records)
{
    const struct sinks *sinks = sources->sinks;
    sources_unload(sources);
    record_begin(records, "logs");
    record_put_number(records, "serial", sources->serial);
    record_put_number(records, "dropped_notices", sinks->dropped_notices);
    record_put_number(records, "lost_lines", sinks->lost_lines);
    record_end(records);
    pack_sink(sinks->out, records);
    if (sinks->err != sinks->out)
        pack_sink(sinks->err, records);
    size_t cursor = 0;
    for (const struct sink *sink; (sink = table_next(&sinks->by_path, &cursor));)
        pack_sink(sink, records);
    cursor = 0;
    for (const struct source *source; (source = table_next(&sources->by_name, &cursor));)
        pack_source(source, records);
    cursor = 0;
    for (const struct capture *capture; (capture = table_next(&captures->by_launch, &cursor));)
        for (const struct tap *tap = capture->taps; tap < capture->taps + capture->tap_count; tap++)
            if (tap->partial.length) {
                struct lines line = tap_unfinished_line(tap);
                pack_lines("log_unfinished", &line, records);
            }
}

/* ---- Unpacking ---- */

static void unpack_sink(struct sinks *sinks, const struct record *record)
{
    char *path = record_text(record, "path");
    struct sink *sink = strcmp(path, "stdout") == 0   ? sinks->out
                        : strcmp(path, "stderr") == 0 ? sinks->err
                                                      : sink_at(sinks, path);
    struct bytes text = record_bytes(record, "text");
    buf_append(sink_queue(sink), text.data, text.size);
    record_get_fields(record, sink_fields, sink);
    if (sink->file.is_mid_line)
        VEC_PUSH(&sinks->mid_line, sink);
    free(path);
}

static struct source *unpack_source(struct sources *sources, const struct record *record)
{
    char *name = record_text(record, "name");
    char *out = record_text(record, "out"), *err = record_text(record, "err");
    struct source *source = sources_named(sources, name);
    record_get_fields(record, source_fields, source);
    source_aim(source, (struct log_target){out ? LOG_TO_PATH : LOG_TO_NOTHING, .path = out},
               (struct log_target){err ? LOG_TO_PATH : LOG_TO_NOTHING, .path = err});
    free(name);
    free(out);
    free(err);
    return source;
}

static struct lines lines_from(const struct record *record)
{
    struct bytes text = record_bytes(record, "text");
    struct lines lines = {.text = text.data, .size = text.size};
    record_get_fields(record, lines_fields, &lines);
    return lines;
}

static void unpack_unfinished(struct captures *captures, struct lines line)
{
    struct unadopted *waiting = table_get(&captures->unadopted, &line.launch, sizeof line.launch);
    if (!waiting) {
        waiting = xcalloc(1, sizeof *waiting);
        waiting->launch = line.launch;
        table_put(&captures->unadopted, &waiting->launch, sizeof waiting->launch, waiting);
    }
    waiting->lines[line.stream] = line;
}

void parting_unpack(struct sources *sources, struct captures *captures, struct bytes records)
{
    struct source *source = NULL;
    for (struct record record; record_next(&records, &record);) {
        if (record_is(&record, "logs")) {
            sources->serial = record_number(&record, "serial");
            sources->sinks->dropped_notices = record_number(&record, "dropped_notices");
            sources->sinks->lost_lines = record_number(&record, "lost_lines");
        } else if (record_is(&record, "log_sink")) {
            unpack_sink(sources->sinks, &record);
        } else if (record_is(&record, "log_source")) {
            source = unpack_source(sources, &record);
        } else if (source && record_is(&record, "log_recent")) {
            struct lines lines = lines_from(&record);
            lines.is_sequel = false; /* what it replaced is gone already */
            recent_add(&source->recent, &lines, WORKER_RECENT);
        } else if (source && record_is(&record, "log_last_words")) {
            struct last_words *words =
                last_words_create(record_number(&record, "launch"), record_bytes(&record, "text"),
                                  record_bytes(&record, "headline"));
            list_append(&source->recent.last_words, &words->link);
        } else if (source && record_is(&record, "log_mark")) {
            char *text = record_text(&record, "text");
            record_get_fields(&record, mark_fields, marks_add(source, text));
            free(text);
        } else if (record_is(&record, "log_unfinished")) {
            unpack_unfinished(captures, lines_from(&record));
        }
    }
}

void parting_restore_lines(struct captures *captures, uint64_t launch)
{
    const struct unadopted *waiting = table_get(&captures->unadopted, &launch, sizeof launch);
    struct capture *capture = table_get(&captures->by_launch, &launch, sizeof launch);
    for (size_t i = 0; waiting && capture && i < capture->tap_count; i++)
        tap_restore_line(&capture->taps[i], &waiting->lines[capture->taps[i].stream]);
}

void parting_forget(struct captures *captures)
{
    size_t cursor = 0;
    for (struct unadopted *waiting; (waiting = table_next(&captures->unadopted, &cursor));)
        free(waiting);
    table_free(&captures->unadopted);
}
