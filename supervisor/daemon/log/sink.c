#include "daemon/log/sink.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "daemon/log/bounds.h"
#include "daemon/log/lines.h"
#include "daemon/log/schedule.h"

enum { MEASURE_EVERY_MS = 100, REST_MS = 50, HUNG_AFTER_MS = 250 };

/* Sinks in which a thread is stuck cannot be freed. They stay reachable until the exit. */
static struct sinks *volatile abandoned;

static struct sink *sink_inherit(struct sinks *sinks, int fd)
{
    struct sink *sink = sink_create(sinks, "");
    logfile_inherit(&sink->file, fd);
    sink->type = sink->file.type;
    sink->fd = fd;
    sink->health = HEALTH_GOOD;
    return sink;
}

struct sinks *sinks_create(uv_loop_t *loop, const char *own_log, struct file_rules rules)
{
    struct sinks *sinks = xmalloc(sizeof *sinks);
    *sinks = (struct sinks){.loop = loop, .writers = writers_create(loop)};
    list_init(&sinks->busy);
    list_init(&sinks->due);
    list_init(&sinks->lingering);
    list_init(&sinks->stranded);
    sinks->out = sink_inherit(sinks, STDOUT_FILENO);
    sinks->err = sink_inherit(sinks, STDERR_FILENO);
    if (file_id_equals(sinks->out->file.id, sinks->err->file.id)) {
        sink_free(sinks->err);
        sinks->err = sinks->out;
    }
    if (own_log && sinks->out->type == LOGFILE_REGULAR) {
        logfile_own(sinks->own_log = own_log);
        sinks->out->file = (struct logfile){.path = own_log, .rules = rules};
        sinks->out->edge.path = own_log;
    }
    return sinks;
}

void sinks_reopen(struct sinks *sinks)
{
    sinks->out->wants_check |= sinks->out->file.path != NULL;
    sink_wake(sinks->out);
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

const char *sinks_settle(struct sinks *sinks, uint64_t now)
{
    struct sink *longest = NULL;
    LIST_EACH (link, &sinks->busy) {
        struct sink *sink = CONTAINER_OF(link, struct sink, link);
        if (sink->state != SINK_WORKING)
            continue;
        longest = longest ? longest : sink;
        if (sink->type != LOGFILE_REGULAR)
            writers_interrupt(sinks->writers, &sink->job);
    }
    /* The other logs do not wait for one that hangs. */
    bool is_hung = longest && now - longest->job.queued_at >= HUNG_AFTER_MS;
    sinks->resting_until = is_hung ? 0 : now + REST_MS;
    free(sinks->obstacle);
    sinks->obstacle = longest ? xasprintf("a write to %s still hangs", sink_label(longest)) : NULL;
    return sinks->obstacle;
}

static void check_reader(struct sink *sink)
{
    if (sink->type == LOGFILE_STREAM && sink->health == HEALTH_GOOD)
        sink->wants_check = true;
    sink_wake(sink);
}

void sinks_check_readers(struct sinks *sinks)
{
    check_reader(sinks->out); /* the other sinks are checked as their users leave */
}

/* A slow reader frees no room for a long while, but what the kernel holds for it shrinks. */
static bool has_moved_within(struct sink *sink, uint64_t ms)
{
    uint64_t now = sink->sinks->now;
    if (now - sink->moved_at >= MEASURE_EVERY_MS && now - sink->measured_at >= MEASURE_EVERY_MS) {
        struct progress progress = {.written = sink->written};
        if (sink->type != LOGFILE_REGULAR && ioctl(sink->fd, TIOCOUTQ, &progress.unread) < 0)
            ioctl(sink->fd, FIONREAD, &progress.unread);
        if (progress.written != sink->progress.written || progress.unread != sink->progress.unread)
            sink->moved_at = now;
        sink->progress = progress;
        sink->measured_at = now;
    }
    return now - sink->moved_at < ms;
}

bool sinks_are_moving(struct sinks *sinks, uint64_t ms)
{
    if (!list_is_empty(&sinks->due)) /* they rest for an upgrade that has been called off */
        return true;
    LIST_EACH (link, &sinks->busy)
        if (has_moved_within(CONTAINER_OF(link, struct sink, link), ms))
            return true;
    return false;
}

bool sinks_stderr_is_moving(struct sinks *sinks, uint64_t ms)
{
    return !sink_is_idle(sinks->err) && has_moved_within(sinks->err, ms);
}

bool sinks_are_idle(const struct sinks *sinks)
{
    return !sinks->busy_count;
}

bool sinks_stderr_is_idle(const struct sinks *sinks)
{
    return sink_is_idle(sinks->err);
}

static struct lines lines_in(const struct buf *buf)
{
    return (struct lines){.text = buf->data, .size = buf->length};
}

static void divert_unwritten(struct sink *sink)
{
    struct sink *err = sink->sinks->err;
    if (sink == err)
        return;
    struct buf rest = {0};
    size_t written = sink->written;
    if (written < sink->batch.length) {
        /* From the start of the line that is being written. */
        const char *end = memrchr(sink->batch.data, '\n', written);
        size_t whole = end ? (size_t)(end - sink->batch.data) + 1 : 0;
        buf_append(&rest, sink->batch.data + whole, sink->batch.length - whole);
    }
    buf_append(&rest, sink->queue.data, sink->queue.length);
    buf_clear(&sink->queue);
    struct lines lines = lines_in(&rest);
    if (lines.size) {
        notice("gave up waiting for %s; its last %zu lines go to stderr", sink_label(sink),
               lines_count(&lines));
        sink_pass_to_stderr(sink, &lines);
    }
    buf_free(&rest);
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
    struct lines queued = lines_in(&sinks->err->queue);
    size_t count = lines_count(&queued);
    buf_clear(&sinks->err->queue);
    sinks->notice_bytes = 0;
    if (count)
        notice("gave up waiting for %s; dropped %zu lines", sink_label(sinks->err), count);
}

void sinks_close(struct sinks *sinks)
{
    writers_close(sinks->writers);
    free(sinks->obstacle);
    if (sinks->busy_count) {
        LIST_EACH (link, &sinks->busy)
            if (CONTAINER_OF(link, struct sink, link)->state == SINK_BLOCKED)
                watch_end(&CONTAINER_OF(link, struct sink, link)->room);
        abandoned = sinks;
        return;
    }
    VEC_FREE(&sinks->mid_line);
    logfile_close(&sinks->out->file);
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
    struct sink *sink = path ? sink_at(sinks, path) : sinks->out;
    user->sink = sink;
    list_init(&user->waiting);
    list_append(&sink->users, &user->link);
    sink->are_rules_stale = true;
}

void sink_detach(struct sink_user *user)
{
    list_remove(&user->link);
    list_remove(&user->waiting);
    user->sink->are_rules_stale = true;
    if (list_is_empty(&user->sink->users))
        check_reader(user->sink);
}

void sink_set_rules(struct sink_user *user, struct file_rules rules)
{
    user->rules = rules;
    user->sink->are_rules_stale = true;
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

bool sink_is_syslog(const struct sink *sink)
{
    return sink->file.is_syslog;
}

bool sink_is_terminal(const struct sink *sink)
{
    return sink->type == LOGFILE_TERMINAL;
}

bool sink_is_stalled(struct sink *sink)
{
    struct sinks *sinks = sink->sinks;
    if (sink->state == SINK_STRANDED)
        sink = sinks->err;
    if (sink->state == SINK_BEHIND_RIVAL)
        sink = table_get(&sinks->by_claim, &sink->file.id, sizeof sink->file.id);
    return sink && sink->task != TASK_NONE && !has_moved_within(sink, STALLED_AFTER_MS);
}

struct buf *sink_queue(struct sink *sink)
{
    if (sink->open_line)
        buf_putc(&sink->queue, '\n');
    sink->open_line = 0;
    sink_wake(sink);
    return &sink->queue;
}

const struct sink *sinks_find(const struct sinks *sinks, const char *path)
{
    return path ? table_get_name(&sinks->by_path, path) : sinks->out;
}

struct sink_edge sink_edge(const struct sink *sink)
{
    return sink->edge;
}

void sink_copy_unwritten(const struct sink *sink, struct buf *out)
{
    if (sink->edge_in_batch < sink->batch.length)
        buf_append(out, sink->batch.data + sink->edge_in_batch,
                   sink->batch.length - sink->edge_in_batch);
    buf_append(out, sink->queue.data, sink->queue.length);
}

void sink_await_place(struct sink *sink, struct sink_place *place, size_t ahead)
{
    if (!sink->edge.path)
        return;
    place->due =
        sink->batched + sink->batch.length + sink->queue.length + (sink->open_line != 0) + ahead;
    list_append(&sink->places, &place->pending);
    sink_settle_place(sink, place);
}

bool sink_takes_pieces(const struct sink *sink)
{
    return sink->health != HEALTH_FAILING && !sink_is_syslog(sink);
}

void sink_leave_open(struct sink *sink, uint64_t writer)
{
    sink->queue.length--;
    sink->open_line = writer;
}

bool sink_resume_line(struct sink *sink, uint64_t writer)
{
    if (sink->open_line != writer)
        return false;
    sink->open_line = 0;
    return true;
}
