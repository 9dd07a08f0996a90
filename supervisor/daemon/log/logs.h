/*
 * Workers' output: captured from pipes, remembered, and written out. Only at the exit does anything
 * wait for a log. Everything here belongs to the loop's thread.
 */
#ifndef DAEMON_LOG_LOGS_H
#define DAEMON_LOG_LOGS_H

#include <sys/types.h>

#include "base/terminal_modes.h"
#include "daemon/daemon.h"
#include "daemon/log/notice.h"
#include "os/terminal.h"
#include "os/user.h"
#include "spec/plan.h"

struct logs;

/*
 * Subscribes to effects, and narrates them on stderr. Create it before the other subscribers.
 * Its handles do not keep the loop alive.
 */
struct logs *logs_create(struct daemon *daemon);
/* For SIGUSR1. */
void logs_reopen(struct logs *logs);
/* Once the tree has ended: runs the loop for as long as a log that has lines to take takes some. */
void logs_await(struct logs *logs);
/* Coppice was told to stop: it waits less for a stuck log, and if `at_once`, little for a slow one.
 */
void logs_hurry(struct logs *logs, bool at_once);
/*
 * Waits likewise for what is left, and reports what was not written. Call it after the last other
 * use; the loop must then run once more to free what is left.
 */
void logs_finish(struct logs *logs);

/* ---- Launches ---- */

struct capture_request {
    const struct node *node; /* gives the name and the section; not kept */
    uint64_t launch;
    const struct plan *plan; /* not kept */
    bool stdout_taken;       /* it carries replies, so capture stderr alone */
    uid_t uid;               /* who will own the pipes; -1 leaves them Coppice's */
    gid_t gid;
    /* Called at most once, when `ready = log:` matches, possibly from within logs_catch_up(). */
    void (*on_ready)(void *context, uint64_t launch);
    void *context;                   /* must last until logs_finish() */
    const struct terminal *terminal; /* takes the place of stdout's pipe, or null; not kept */
    const struct user *log_owner;    /* of new files, or null; not kept */
    bool is_errand; /* its last words are not kept, lest they push out those of a crash */
};

/* Blocking, close-on-exec write ends. They may be one descriptor; `out` is -1 if it was taken. */
struct capture_ends {
    int out, err;
};

/* Returns 0 or a negative errno. The capture ends by itself, once nobody holds a write end. */
int logs_capture(struct logs *logs, const struct capture_request *request,
                 struct capture_ends *ends);
/* The same for the pipes that an earlier supervisor made. */
void logs_adopt(struct logs *logs, const struct capture_request *request);
/* Call it after the spawn, whether or not that worked. */
void capture_ends_close(struct capture_ends *ends);
/* Takes in what the launch's pipes hold now. Call it before posting EVENT_EXITED. */
void logs_catch_up(struct logs *logs, uint64_t launch);

/* Adds one line, given without its newline, to the launch's stdout log. */
void logs_inject(struct logs *logs, const char *name, uint64_t launch, const char *text,
                 size_t length);

/*
 * Whether the caller should stop reading what it injects, because the log is slow. If so,
 * `on_resume` is called once, unless logs_finish() comes first, and must not call into this module.
 */
bool logs_hold(struct logs *logs, uint64_t launch,
               void (*on_resume)(void *context, uint64_t launch), void *context);

/* ---- Reading ---- */

enum log_stream { STREAM_BOTH, STREAM_STDOUT, STREAM_STDERR }; /* BOTH: they share a pipe */
extern const char *const log_stream_names[STREAM_STDERR + 1];

/* Lasts for the call. `text` is any bytes, with no newline and no terminator; see base/text.h. */
struct log_line {
    const char *name;
    uint64_t wall_ms; /* since 1970 */
    uint64_t serial;  /* orders the reads of all workers */
    enum log_stream stream;
    const char *text;
    size_t length;
    bool is_unfinished; /* it will come again, from its start, with more */
};

/* Must not call into this module. */
typedef void log_line_handler(void *context, const struct log_line *line);

/* The last `limit` lines of those workers together, oldest first; `log = none` has them too. */
void logs_recent(struct logs *logs, const char *const *names, size_t name_count, size_t limit,
                 log_line_handler *handler, void *context);
/* The last lines, with its error, of a live launch or of one of the last ENDS_KEPT. Text only. */
void logs_of_launch(struct logs *logs, const char *name, uint64_t launch, size_t limit,
                    log_line_handler *handler, void *context);
/* Appends the line that names the launch's error, or else its last that says anything, as plain
 * text. */
bool logs_last_line(struct logs *logs, const char *name, uint64_t launch, struct buf *out);

struct lines;
typedef void log_listener(void *context, const char *name, const struct lines *lines);

/* Gives the one listener all lines as they are read, until it is replaced by null. */
void logs_listen(struct logs *logs, log_listener *listener, void *context);

/* Returns whether a person's terminal gets them, and so will answer any question among them. */
typedef bool output_listener(void *context, const char *name, struct bytes bytes,
                             bool is_from_terminal);

/* The same for the bytes of each read, as they were written. */
void logs_overhear(struct logs *logs, output_listener *listener, void *context);
/* Appends the launch's unfinished line, as a person would have read it. */
void logs_prompt(struct logs *logs, uint64_t launch, struct buf *out);
struct terminal_modes logs_terminal_modes(struct logs *logs, uint64_t launch);
/* How many columns stand before each line on Coppice's own terminal. */
int logs_margin(const struct logs *logs);

struct log_stats {
    bool is_waiting;        /* its log is slow, so its output is not being read */
    uint64_t waiting_bytes; /* read, and waiting for room in its log */
    uint64_t dropped_lines, dropped_bytes;
};

/* All zero for a name that never ran. */
struct log_stats logs_stats(struct logs *logs, const char *name);

/* ---- Other files, such as dead letters. They are never rotated. ---- */

struct log_file;

/* Cannot fail: while the file cannot be written, its lines go to stderr. `path` is absolute. */
struct log_file *log_file_open(struct logs *logs, const char *path);
/* One line, without its newline. False if too much is waiting, so that it was dropped. */
bool log_file_append(struct log_file *file, const char *text, size_t length);
/* What was appended is still written. Close each file before logs_finish(). */
void log_file_close(struct log_file *file);

#endif
