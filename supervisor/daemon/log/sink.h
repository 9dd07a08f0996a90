/* A sink is a queue of lines for one path, or for Coppice's stdout or stderr. */
#ifndef DAEMON_LOG_SINK_H
#define DAEMON_LOG_SINK_H

#include <uv.h>

#include "base/buf.h"
#include "base/list.h"
#include "os/logfile.h"

/* In place of a path: the system's log socket. Its lines must be those of format_for_syslog(). */
#define SYSLOG_SINK "syslog"

struct sinks;
struct sink;

/* A sink lasts while it has users or lines. It follows the smallest size, the largest keep,
 * and the strictest mode. */
struct sink_user {
    struct sink *sink;
    struct file_rules rules;
    void (*on_room)(struct sink_user *user);
    struct list link, waiting;
};

/* How far a sink has got in its file. */
struct sink_edge {
    const char *path;      /* null unless it is, or may turn out to be, a regular file */
    uint64_t file, offset; /* `file` is of base/file_identity.h, or 0 until it is open */
};

/* Where in which file the next line would have begun, once all before it has been written. */
struct sink_place {
    uint64_t file, offset; /* `file` is 0 until then, or for ever if the log is no file */
    uint64_t due;
    struct list pending;
};

/* `own_log` is the file that Coppice has made its stdout and stderr, or null. It is borrowed. */
struct sinks *sinks_create(uv_loop_t *loop, const char *own_log, struct file_rules rules);
/* Starts the writes that are due. Call it before each sleep. Returns when to call again. */
uint64_t sinks_run(struct sinks *sinks, uint64_t now);
/* Has each path checked now, not only at its next line. */
void sinks_reopen(struct sinks *sinks);
/* Queues one of Coppice's own lines for stderr, or counts it as dropped. */
void sinks_say(struct sinks *sinks, const char *line, size_t size);
/*
 * For an upgrade: starts no write for a moment, and cuts short those that wait for a reader. Null
 * if no thread is writing, or else a clause that lasts until the next call.
 */
const char *sinks_settle(struct sinks *sinks, uint64_t now);
/* At the exit: has each pipe checked for lines that its reader left behind. */
void sinks_check_readers(struct sinks *sinks);
bool sinks_are_idle(const struct sinks *sinks);
bool sinks_stderr_is_idle(const struct sinks *sinks);
/* Whether a log that has lines to take, or stderr alone, took some within the last `ms`. */
bool sinks_are_moving(struct sinks *sinks, uint64_t ms);
bool sinks_stderr_is_moving(struct sinks *sinks, uint64_t ms);
/* At the exit: hands stderr what the other sinks still hold. */
void sinks_divert_unwritten(struct sinks *sinks);
/* Later still: replaces what waits for stderr with a count of it. */
void sinks_drop_stderr(struct sinks *sinks);
/* They must have no users. Unless they are idle, they stay in memory for their threads. */
void sinks_close(struct sinks *sinks);

/* Set `rules` and `on_room` first. A null path is stdout. */
void sink_attach(struct sinks *sinks, const char *path, struct sink_user *user);
void sink_detach(struct sink_user *user);
void sink_set_rules(struct sink_user *user, struct file_rules rules);
/* Calls on_room once, in turn with the others that wait. */
void sink_await_room(struct sink_user *user);

bool sink_is_for(const struct sink *sink, const char *path);
/* Advice that keeps the queue short; the queue itself takes anything. */
bool sink_has_room(const struct sink *sink);
bool sink_is_syslog(const struct sink *sink);
/* Known once it has had room. */
bool sink_is_terminal(const struct sink *sink);
/* It has lines to take, and has taken none for STALLED_AFTER_MS. */
bool sink_is_stalled(struct sink *sink);
/* Append whole lines to it before the next sinks_run(). It ends a line that was left open. */
struct buf *sink_queue(struct sink *sink);

/* A null path is stdout. Null if it has none. */
const struct sink *sinks_find(const struct sinks *sinks, const char *path);
struct sink_edge sink_edge(const struct sink *sink);
/* Appends all that is to follow the edge. */
void sink_copy_unwritten(const struct sink *sink, struct buf *out);
/* `ahead` more bytes are on their way to the queue. Take it off `pending` before freeing it. */
void sink_await_place(struct sink *sink, struct sink_place *place, size_t ahead);

/* Whether a line may be left open there. A `writer` below is any number but 0. */
bool sink_takes_pieces(const struct sink *sink);
/* Takes back the newline at the end of the queue. */
void sink_leave_open(struct sink *sink, uint64_t writer);
/* Whether that writer's line is still open. If so, the next sink_queue() goes on with it. */
bool sink_resume_line(struct sink *sink, uint64_t writer);

#endif
