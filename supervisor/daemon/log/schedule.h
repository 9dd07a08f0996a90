/* The inside of a sink, and the scheduling of its writes. Only this folder sees it. */
#ifndef DAEMON_LOG_SCHEDULE_H
#define DAEMON_LOG_SCHEDULE_H

#include "base/table.h"
#include "base/vec.h"
#include "daemon/log/lines.h"
#include "daemon/log/sink.h"
#include "daemon/log/writers.h"
#include "daemon/watch.h"

enum sink_state {
    SINK_IDLE,
    SINK_LINGERING, /* idle, but it still has its buffers */
    SINK_DUE,
    SINK_BEHIND_RIVAL, /* another path to the same file is being written */
    SINK_WORKING,      /* a thread has `file` and `batch` */
    SINK_BLOCKED,      /* `room` waits for room in the file */
    SINK_STRANDED,     /* it failed, and stderr has no room for its lines */
};

enum sink_health { HEALTH_UNKNOWN, HEALTH_GOOD, HEALTH_UNROTATED, HEALTH_FAILING };
enum sink_task { TASK_NONE, TASK_WRITE, TASK_CLOSE };

struct sink {
    struct sinks *sinks;
    enum sink_state state;
    enum sink_health health;
    enum sink_task task;
    enum logfile_result result;
    enum logfile_type type; /* a copy of the file's, which a thread may be changing */
    int fd;                 /* another descriptor for a file that is not regular, or -1 */
    bool holds_fd;          /* so does the keeper, so that a reader sees no end when we die */
    bool wants_check, are_rules_stale;
    struct list link; /* in the list for its state */
    struct list users, waiting, rivals;
    struct buf queue, batch;
    atomic_size_t written; /* of `batch` */
    struct sink_edge edge; /* as of the last write that has returned */
    size_t edge_in_batch;  /* `written` as it was then */
    uint64_t batched;      /* the size of all earlier batches */
    struct list places;    /* those that the edge has yet to reach */
    uint64_t open_line;    /* who wrote the last line, if that lacks its newline; else 0 */
    uint64_t moved_at, measured_at;
    struct progress {
        size_t written;
        int unread;
    } progress; /* as last measured */
    struct file_id claim;
    struct logfile file;
    struct write_job job;
    struct watch room; /* only while SINK_BLOCKED */
    char path[];
};

struct sinks {
    uv_loop_t *loop;
    struct writers *writers;
    struct sink *out, *err; /* one sink if they are one file, which keeps their order */
    const char *own_log;    /* the name by which that file is rotated, or null */
    struct table by_path, by_claim;
    struct list due, lingering, stranded, busy;
    VEC(struct sink *) mid_line; /* those whose last write left a line open */
    size_t busy_count;
    uint64_t now, retry_at, resting_until;
    char *obstacle;
    size_t notice_bytes;
    uint64_t dropped_notices, lost_lines;
};

/* An empty path is for one of Coppice's own descriptors. */
struct sink *sink_create(struct sinks *sinks, const char *path);
/* The one for an absolute path or SYSLOG_SINK, which is made if there is none. */
struct sink *sink_at(struct sinks *sinks, const char *path);
/* Lines that were made for `sink`. */
void sink_pass_to_stderr(const struct sink *sink, const struct lines *lines);
void sink_settle_place(const struct sink *sink, struct sink_place *place);
void sink_free(struct sink *sink);
/* Has the next sinks_run() look at it. */
void sink_wake(struct sink *sink);
bool sink_is_idle(const struct sink *sink);
const char *sink_label(const struct sink *sink);

#endif
