#include "daemon/log/sink.h"

#include <stdlib.h>
#include <unistd.h>

#include "daemon/log/bounds.h"
#include "daemon/log/lines.h"
#include "daemon/log/schedule.h"

static struct sink *sink_inherit(struct sinks *sinks, int fd)
{
    struct sink *sink = sink_create(sinks, "");
    logfile_inherit(&sink->file, fd);
    sink->type = sink->file.type;
    sink->health = HEALTH_GOOD;
    return sink;
}

struct sinks *sinks_create(struct poller *poller)
{
    struct writers *writers = writers_create(poller);
    if (!writers)
        return NULL;
    struct sinks *sinks = xmalloc(sizeof *sinks);
    *sinks = (struct sinks){.poller = poller, .writers = writers};
    list_init(&sinks->due);
    list_init(&sinks->lingering);
    list_init(&sinks->stranded);
    sinks->out = sink_inherit(sinks, STDOUT_FILENO);
    sinks->err = sink_inherit(sinks, STDERR_FILENO);
    if (file_id_equals(sinks->out->file.id, sinks->err->file.id)) {
        sink_free(sinks->err);
        sinks->err = sinks->out;
    }
    return sinks;
}

void sinks_reopen(struct sinks *sinks)
{
    size_t cursor = 0;
    for (struct sink *sink; (sink = table_next(&sinks->by_path, &cursor));) {
        sink->wants_check = true;
        sink_wake(sink);
    }
}

void sinks_say(struct sinks *sinks, const char *line, size_t size)
{
    if (sinks->notice_bytes >= NOTICE_QUEUE) {
        sinks->dropped_notices++;
        return;
    }
    sinks->notice_bytes += size;
    buf_append(sink_queue(sinks->err), line, size);
}

bool sinks_are_idle(const struct sinks *sinks)
{
    return !sinks->busy_count;
}

bool sinks_stderr_is_idle(const struct sinks *sinks)
{
    return sink_is_idle(sinks->err);
}

/* From the start of the line that is being written. */
static struct lines rest_of_batch(const struct sink *sink)
{
    size_t written = sink->written;
    if (written == sink->batch.length)
        return (struct lines){0};
    const char *end = memrchr(sink->batch.data, '\n', written);
    size_t whole = end ? (size_t)(end - sink->batch.data) + 1 : 0;
    return (struct lines){.text = sink->batch.data + whole, .size = sink->batch.length - whole};
}

static struct lines queued_lines(const struct sink *sink)
{
    return (struct lines){.text = sink->queue.data, .size = sink->queue.length};
}

static void divert_unwritten(struct sink *sink)
{
    struct sink *err = sink->sinks->err;
    const struct lines parts[] = {rest_of_batch(sink), queued_lines(sink)};
    size_t count = lines_count(&parts[0]) + lines_count(&parts[1]);
    if (sink == err || !count)
        return;
    notice("gave up waiting for %s; its last %zu lines go to stderr", sink_label(sink), count);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i].size)
            lines_copy(sink_queue(err), &parts[i], sink_is_terminal(err));
    buf_clear(&sink->queue);
}

void sinks_divert_unwritten(struct sinks *sinks)
{
    divert_unwritten(sinks->out);
    size_t cursor = 0;
    for (struct sink *sink; (sink = table_next(&sinks->by_path, &cursor));)
        divert_unwritten(sink);
}

void sinks_drop_stderr(struct sinks *sinks)
{
    struct lines queued = queued_lines(sinks->err);
    size_t count = lines_count(&queued);
    buf_clear(&sinks->err->queue);
    sinks->notice_bytes = 0;
    if (count)
        notice("gave up waiting for %s; dropped %zu lines", sink_label(sinks->err), count);
}

void sinks_free(struct sinks *sinks)
{
    writers_free(sinks->writers);
    if (sinks->err != sinks->out)
        sink_free(sinks->err);
    sink_free(sinks->out);
    table_free(&sinks->by_path);
    table_free(&sinks->by_claim);
    free(sinks);
}

/* ---- Users ---- */

void sink_attach(struct sinks *sinks, const char *path, struct sink_user *user)
{
    struct sink *sink = path ? table_get_name(&sinks->by_path, path) : sinks->out;
    if (!sink) {
        sink = sink_create(sinks, path);
        sink->file.path = sink->path;
        table_put_name(&sinks->by_path, sink->path, sink);
        sink->wants_check = true;
        sink_wake(sink);
    }
    user->sink = sink;
    list_init(&user->waiting);
    list_append(&sink->users, &user->link);
    sink->is_rotation_stale = true;
}

void sink_detach(struct sink_user *user)
{
    list_remove(&user->link);
    list_remove(&user->waiting);
    user->sink->is_rotation_stale = true;
    sink_wake(user->sink);
}

void sink_set_rotation(struct sink_user *user, struct rotation rotation)
{
    user->rotation = rotation;
    user->sink->is_rotation_stale = true;
}

void sink_await_room(struct sink_user *user)
{
    list_append_once(&user->sink->waiting, &user->waiting);
    sink_wake(user->sink);
}

bool sink_is_for(const struct sink *sink, const char *path)
{
    return strcmp(sink->path, path ? path : "") == 0;
}

bool sink_has_room(const struct sink *sink)
{
    size_t limit = sink->sinks->busy_count > SINK_CROWD ? CROWDED_SINK_QUEUE
                   : sink->type == LOGFILE_REGULAR      ? SINK_QUEUE
                                                        : STREAM_SINK_QUEUE;
    return sink->health != HEALTH_UNKNOWN && sink->queue.length < limit;
}

bool sink_is_terminal(const struct sink *sink)
{
    return sink->type == LOGFILE_TERMINAL;
}

bool sink_is_stalled(const struct sink *sink)
{
    return sink->task != TASK_NONE && sink->sinks->now - sink->batch_since >= STALLED_AFTER_MS;
}

struct buf *sink_queue(struct sink *sink)
{
    sink_wake(sink);
    return &sink->queue;
}
