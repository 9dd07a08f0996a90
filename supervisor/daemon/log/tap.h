/* The inside of a capture, and how a pipe's bytes become lines. Only this folder sees it. */
#ifndef DAEMON_LOG_TAP_H
#define DAEMON_LOG_TAP_H

#include "base/terminal_modes.h"
#include "daemon/log/capture.h"
#include "daemon/log/tidy.h"
#include "daemon/watch.h"

enum flow { FLOW_TRICKLE, FLOW_FLOOD };
enum phase { PHASE_RUNNING, PHASE_STOPPING, PHASE_EXITED };

struct tap {
    struct capture *capture;
    struct watch pipe; /* none once closed */
    enum log_stream stream;
    enum flow flow;
    bool is_grown, is_terminal;
    struct tidier tidier; /* these two are for a terminal */
    struct terminal_modes modes;
    struct outlet *outlet;
    struct buf partial; /* the unfinished line */
    size_t logged;      /* how much of it the log has had */
    bool is_shown;      /* some of it has been passed on */
    uint64_t show_at;
    struct list unshown; /* in a list until `show_at` */
    struct list readable;
    struct outlet_waiter waiter; /* in a list while the pipe is paused */
    struct list impatient;
};

/* Stands for a pipe that someone else reads, so that it waits by the same rules. */
struct proxy {
    struct tap tap;
    void (*on_resume)(void *context, uint64_t launch);
    void *context;
};

struct capture {
    struct captures *captures;
    struct source *source;
    uint64_t launch;
    bool is_errand;
    enum phase phase;
    struct pattern *pattern; /* until it matches */
    bool has_matched;        /* and on_ready is still owed */
    void (*on_ready)(void *context, uint64_t launch);
    void *context;
    struct proxy *proxy; /* made when first needed */
    size_t tap_count;
    struct tap taps[];
};

/* Reads once. Returns the bytes read, 0 at the end, or -1 if there are none now. */
ssize_t tap_read_lines(struct tap *tap);
/* Passes on the unfinished line as far as it goes, and keeps it. */
void tap_show_line(struct tap *tap);
/* Ends the unfinished line before its last character, which may not be whole yet. */
void tap_split_line(struct tap *tap);
/* Ends the unfinished line, if there is one. */
void tap_end_line(struct tap *tap);
/* Passes on a line that came by another way, given without its newline. */
void tap_put_line(struct tap *tap, const char *text, size_t length);
/* For an upgrade: the unfinished line, with no newline, and the way to get it back. */
struct lines tap_unfinished_line(const struct tap *tap);
void tap_restore_line(struct tap *tap, const struct lines *line);

void capture_forget_pattern(struct capture *capture);

#endif
