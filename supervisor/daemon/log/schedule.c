#include "daemon/log/schedule.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/bounds.h"
#include "base/fd.h"
#include "daemon/kept.h"
#include "daemon/log/format.h"
#include "daemon/log/lines.h"
#include "daemon/log/notice.h"

enum {
    ROOMY_BUFFER = 64 << 10, /* worth keeping for the rest of a flood */
    LINGER_MS = 100,
    RETRY_MS = 1000,
};

static bool is_idle(enum sink_state state)
{
    return state == SINK_IDLE || state == SINK_LINGERING;
}

static void enter(struct sink *sink, enum sink_state state, struct list *list)
{
    sink->sinks->busy_count -= !is_idle(sink->state);
    sink->sinks->busy_count += !is_idle(state);
    sink->state = state;
    list_remove(&sink->link);
    if (list)
        list_append(list, &sink->link);
}

static void make_due(struct sink *sink)
{
    enter(sink, SINK_DUE, &sink->sinks->due);
}

static void make_all_due(struct list *sinks)
{
    LIST_EACH (link, sinks)
        make_due(CONTAINER_OF(link, struct sink, link));
}

bool sink_is_idle(const struct sink *sink)
{
    return is_idle(sink->state);
}

void sink_wake(struct sink *sink)
{
    if (is_idle(sink->state))
        make_due(sink);
}

static const char *syslog_socket(void)
{
    const char *chosen = getenv("COPPICE_SYSLOG_SOCKET");
    return chosen && *chosen ? chosen : "/dev/log";
}

const char *sink_label(const struct sink *sink)
{
    return *sink->path ? sink->path : sink == sink->sinks->out ? "stdout" : "stderr";
}

static void free_buffers(struct sink *sink)
{
    buf_free(&sink->queue);
    buf_free(&sink->batch);
}

/* ---- One file, one writer ---- */

static void forget_mid_line(struct sinks *sinks, size_t index)
{
    sinks->mid_line.items[index] = sinks->mid_line.items[--sinks->mid_line.count];
}

/* A line that was left open through another path to the file must be ended first. */
static void take_over_line(struct sink *sink)
{
    struct sinks *sinks = sink->sinks;
    for (size_t i = 0; sink->batch.length && i < sinks->mid_line.count; i++) {
        struct sink *other = sinks->mid_line.items[i];
        if (other != sink && !file_id_equals(other->claim, sink->claim))
            continue;
        forget_mid_line(sinks, i);
        sink->file.owes_newline = other != sink;
        if (other != sink && is_idle(other->state))
            other->open_line = 0;
        return;
    }
}

static bool claim_file(struct sink *sink)
{
    struct table *claims = &sink->sinks->by_claim;
    if (sink->file.access == LOGFILE_CLOSED)
        return true;
    struct sink *holder = table_get(claims, &sink->file.id, sizeof sink->file.id);
    if (holder == sink)
        return true;
    if (holder) {
        enter(sink, SINK_BEHIND_RIVAL, &holder->rivals);
        return false;
    }
    sink->claim = sink->file.id;
    table_put(claims, &sink->claim, sizeof sink->claim, sink);
    take_over_line(sink);
    return true;
}

static void release_file(struct sink *sink)
{
    struct table *claims = &sink->sinks->by_claim;
    if (table_get(claims, &sink->claim, sizeof sink->claim) == sink)
        table_remove(claims, &sink->claim, sizeof sink->claim);
    if (sink->batch.length && sink->file.is_mid_line)
        VEC_PUSH(&sink->sinks->mid_line, sink);
    make_all_due(&sink->rivals);
}

/* ---- Writing ---- */

static void work(struct write_job *job)
{
    struct sink *sink = CONTAINER_OF(job, struct sink, job);
    if (sink->task == TASK_CLOSE)
        logfile_close(&sink->file);
    else
        sink->result =
            logfile_write(&sink->file, sink->batch.data, sink->batch.length, &sink->written);
}

static void submit(struct sink *sink)
{
    enter(sink, SINK_WORKING, &sink->sinks->busy);
    writers_submit(sink->sinks->writers, &sink->job, sink->sinks->now);
}

static void on_writable(struct watch *room)
{
    watch_end(room);
    make_due(CONTAINER_OF(room, struct sink, room));
}

static void strand(struct sink *sink)
{
    struct sinks *sinks = sink->sinks;
    if (list_is_empty(&sinks->stranded))
        sinks->retry_at = sinks->now + RETRY_MS;
    enter(sink, SINK_STRANDED, &sinks->stranded);
}

static void end_batch(struct sink *sink)
{
    sink->batched += sink->batch.length;
    buf_clear(&sink->batch);
    sink->written = sink->edge_in_batch = 0;
    sink->task = TASK_NONE;
    make_due(sink);
}

/* Puts back what a pipe still held when its reader left, in front of what was never written. */
static void salvage(struct sink *sink)
{
    struct logfile *file = &sink->file;
    struct buf all = {0};
    if (!file->unread)
        return;
    if (file->unread_fd < 0) {
        notice("dropped %d bytes that the reader of %s left unread", file->unread,
               sink_label(sink));
    } else {
        read_some(file->unread_fd, (size_t)file->unread, &all);
        close(file->unread_fd);
    }
    file->unread = 0;
    if (sink->written < sink->batch.length)
        buf_append(&all, sink->batch.data + sink->written, sink->batch.length - sink->written);
    buf_free(&sink->batch);
    sink->batch = all;
    sink->written = 0;
}

void sink_pass_to_stderr(const struct sink *sink, const struct lines *lines)
{
    struct sink *err = sink->sinks->err;
    struct buf bare = {0};
    if (sink_is_syslog(sink))
        format_without_priority(&bare, lines);
    lines_copy(sink_queue(err),
               bare.length ? &(struct lines){.text = bare.data, .size = bare.length} : lines,
               sink_is_terminal(err));
    buf_free(&bare);
}

/* Hands what could not be written to stderr. */
static void divert(struct sink *sink)
{
    struct sinks *sinks = sink->sinks;
    if (sink->batch.length && sink->written < sink->batch.length &&
        sink->batch.data[sink->batch.length - 1] != '\n')
        buf_putc(&sink->batch, '\n');
    size_t size = sink->batch.length - sink->written;
    if (size) {
        struct lines rest = {.text = sink->batch.data + sink->written, .size = size};
        if (sink == sinks->err) {
            sinks->lost_lines += lines_count(&rest);
        } else if (sink_has_room(sinks->err)) {
            sink_pass_to_stderr(sink, &rest);
        } else {
            strand(sink);
            return;
        }
    }
    end_batch(sink);
}

static void report_health(struct sink *sink, enum sink_health health)
{
    enum sink_health old = sink->health;
    sink->health = health;
    if (health == old || sink == sink->sinks->err)
        return;
    if (health == HEALTH_FAILING)
        notice("cannot write to %s: %s; its lines go to stderr until that changes",
               sink_is_syslog(sink) ? syslog_socket() : sink_label(sink),
               logfile_explain(sink->file.error));
    else if (health == HEALTH_UNROTATED)
        notice("cannot rotate %s: %s; it grows past log_max_size until that changes",
               sink_label(sink), logfile_explain(sink->file.rotation_error));
    else if (old == HEALTH_FAILING)
        notice("writing to %s again", sink_label(sink));
}

static void report_stderr_losses(struct sinks *sinks)
{
    uint64_t notices = sinks->dropped_notices, lines = sinks->lost_lines;
    sinks->dropped_notices = sinks->lost_lines = 0;
    if (notices)
        notice("dropped %" PRIu64 " of its own messages while stderr was not read", notices);
    if (lines)
        notice("dropped %" PRIu64 " lines while stderr could not be written", lines);
}

static void after_write(struct sink *sink)
{
    if (sink->written < sink->batch.length) {
        make_due(sink);
        return;
    }
    /* That a file opens does not show that its disk has room again. */
    if (sink->batch.length || sink->health == HEALTH_UNKNOWN)
        report_health(sink, sink->file.rotation_error ? HEALTH_UNROTATED : HEALTH_GOOD);
    if (sink == sink->sinks->err)
        report_stderr_losses(sink->sinks);
    end_batch(sink);
}

/* Call it whenever the file has been opened or closed. */
static void follow_file(struct sink *sink)
{
    const struct logfile *file = &sink->file;
    int old = sink->holds_fd ? sink->fd : -1;
    sink->type = file->type;
    sink->fd = file->access == LOGFILE_INHERITED ? file->fd : -1;
    sink->holds_fd = sink->fd < 0 && file->access != LOGFILE_CLOSED &&
                     file->type != LOGFILE_REGULAR &&
                     (sink->fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0)) >= 0;
    if (sink->holds_fd)
        kept_hold(sink->fd, 0, "log %s", sink->path);
    kept_close(&old);
    if (file->access == LOGFILE_BY_NAME && file->path == sink->sinks->own_log)
        keeper_tell_now((struct relay_message){.kind = RELAY_OUTPUT}, STDERR_FILENO);
}

void sink_settle_place(const struct sink *sink, struct sink_place *place)
{
    uint64_t reached = sink->batched + sink->edge_in_batch;
    if (sink->edge.path && (!sink->edge.file || reached < place->due))
        return;
    if (sink->edge.file && reached - place->due <= sink->edge.offset) {
        place->file = sink->edge.file;
        place->offset = sink->edge.offset - (reached - place->due);
    }
    list_remove(&place->pending);
}

static void move_edge(struct sink *sink)
{
    const struct logfile *file = &sink->file;
    sink->edge = (struct sink_edge){file->identity ? file->path : NULL, file->identity, file->size};
    sink->edge_in_batch = sink->written;
    LIST_EACH (link, &sink->places)
        sink_settle_place(sink, CONTAINER_OF(link, struct sink_place, pending));
}

static void on_done(struct write_job *job)
{
    struct sink *sink = CONTAINER_OF(job, struct sink, job);
    move_edge(sink);
    if (sink->task == TASK_CLOSE) {
        follow_file(sink);
        end_batch(sink);
        return;
    }
    /* It keeps its claim meanwhile, since half a line may be out. */
    if (sink->result == LOGFILE_WOULD_BLOCK &&
        !watch_begin(sink->sinks->loop, &sink->room, sink->file.fd, UV_WRITABLE, on_writable)) {
        enter(sink, SINK_BLOCKED, &sink->sinks->busy);
        return;
    }
    if (sink->result != LOGFILE_INTERRUPTED)
        release_file(sink);
    switch (sink->result) {
    case LOGFILE_INTERRUPTED:
        make_due(sink);
        break;
    case LOGFILE_WROTE:
        after_write(sink);
        break;
    case LOGFILE_OPENED:
        follow_file(sink);
        make_due(sink);
        break;
    case LOGFILE_WOULD_BLOCK:
        strand(sink);
        break;
    case LOGFILE_FAILED:
        report_health(sink, HEALTH_FAILING);
        salvage(sink);
        follow_file(sink);
        divert(sink);
        break;
    }
}

static void settle_rules(struct sink *sink)
{
    if (!sink->are_rules_stale || list_is_empty(&sink->users) || !*sink->path)
        return;
    struct file_rules settled = NO_FILE_RULES;
    LIST_EACH (link, &sink->users) {
        struct file_rules wanted = CONTAINER_OF(link, struct sink_user, link)->rules;
        settled.max_size = wanted.max_size < settled.max_size ? wanted.max_size : settled.max_size;
        settled.keep = wanted.keep > settled.keep ? wanted.keep : settled.keep;
        wanted.access.mode &= settled.access.mode;
        settled.access.mode = wanted.access.mode;
        if (wanted.access.uid != (uid_t)-1)
            settled.access = wanted.access;
    }
    sink->file.rules = settled;
    sink->are_rules_stale = false;
}

static void offer_room(struct sink *sink)
{
    struct sinks *sinks = sink->sinks;
    if (sink == sinks->err)
        LIST_EACH (link, &sinks->stranded) {
            struct sink *stranded = CONTAINER_OF(link, struct sink, link);
            if (stranded->result == LOGFILE_FAILED && sink_has_room(sink))
                divert(stranded);
        }
    while (sink_has_room(sink) && !list_is_empty(&sink->waiting)) {
        struct sink_user *user = CONTAINER_OF(sink->waiting.next, struct sink_user, waiting);
        list_remove(&user->waiting);
        user->on_room(user);
    }
}

static enum sink_task choose_task(struct sink *sink)
{
    offer_room(sink);
    if (!sink->queue.length && !sink->wants_check) {
        bool is_unused = list_is_empty(&sink->users) && *sink->path;
        return is_unused && sink->file.access != LOGFILE_CLOSED ? TASK_CLOSE : TASK_NONE;
    }
    struct buf emptied = sink->batch;
    sink->batch = sink->queue;
    sink->queue = emptied;
    sink->moved_at = sink->sinks->now;
    sink->wants_check = false;
    if (sink == sink->sinks->err)
        sink->sinks->notice_bytes = 0;
    settle_rules(sink);
    offer_room(sink);
    return TASK_WRITE;
}

static void rest(struct sink *sink)
{
    struct sinks *sinks = sink->sinks;
    bool is_unused = list_is_empty(&sink->users) && *sink->path;
    if (!is_unused && sink->queue.capacity + sink->batch.capacity >= ROOMY_BUFFER) {
        sink->moved_at = sinks->now;
        enter(sink, SINK_LINGERING, &sinks->lingering);
        return;
    }
    enter(sink, SINK_IDLE, NULL);
    free_buffers(sink);
    if (is_unused) {
        for (size_t i = sinks->mid_line.count; i-- > 0;)
            if (sinks->mid_line.items[i] == sink)
                forget_mid_line(sinks, i);
        table_remove_name(&sinks->by_path, sink->path);
        sink_free(sink);
    }
}

static void advance(struct sink *sink)
{
    if (sink->task == TASK_NONE)
        sink->task = choose_task(sink);
    if (sink->task == TASK_NONE)
        rest(sink);
    else if (sink->task == TASK_CLOSE || claim_file(sink))
        submit(sink);
}

/* Gives a finished flood's memory back. Returns when there will be more to give. */
static uint64_t trim(struct sinks *sinks)
{
    if (list_is_empty(&sinks->lingering))
        return UINT64_MAX;
    LIST_EACH (link, &sinks->lingering) {
        struct sink *sink = CONTAINER_OF(link, struct sink, link);
        if (sinks->now < sink->moved_at + LINGER_MS)
            return sink->moved_at + LINGER_MS;
        free_buffers(sink);
        enter(sink, SINK_IDLE, NULL);
    }
    if (!sinks->busy_count)
        return_free_memory();
    return UINT64_MAX;
}

uint64_t sinks_run(struct sinks *sinks, uint64_t now)
{
    sinks->now = now;
    if (now < sinks->resting_until)
        return smaller(sinks->resting_until, writers_tend(sinks->writers, now));
    if (now >= sinks->retry_at)
        make_all_due(&sinks->stranded);
    while (!list_is_empty(&sinks->due))
        advance(CONTAINER_OF(sinks->due.next, struct sink, link));
    uint64_t next = smaller(trim(sinks), writers_tend(sinks->writers, now));
    return list_is_empty(&sinks->stranded) ? next : smaller(next, sinks->retry_at);
}

struct sink *sink_create(struct sinks *sinks, const char *path)
{
    size_t size = strlen(path) + 1;
    struct sink *sink = xcalloc(1, sizeof *sink + size);
    memcpy(sink->path, path, size);
    sink->sinks = sinks;
    sink->job = (struct write_job){.work = work, .done = on_done};
    sink->fd = -1;
    sink->file.rules = NO_FILE_RULES;
    list_init(&sink->link);
    list_init(&sink->users);
    list_init(&sink->waiting);
    list_init(&sink->rivals);
    list_init(&sink->places);
    return sink;
}

struct sink *sink_at(struct sinks *sinks, const char *path)
{
    struct sink *sink = table_get_name(&sinks->by_path, path);
    if (sink)
        return sink;
    sink = sink_create(sinks, path);
    sink->file.is_syslog = strcmp(path, SYSLOG_SINK) == 0;
    sink->file.path = sink->file.is_syslog ? syslog_socket() : sink->path;
    sink->edge.path = sink->file.is_syslog ? NULL : sink->path;
    sink->holds_fd = (sink->fd = kept_take(NULL, "log %s", path)) >= 0;
    table_put_name(&sinks->by_path, sink->path, sink);
    sink->wants_check = true;
    sink_wake(sink);
    return sink;
}

void sink_free(struct sink *sink)
{
    LIST_EACH (link, &sink->places)
        list_remove(link);
    free_buffers(sink);
    free(sink);
}
