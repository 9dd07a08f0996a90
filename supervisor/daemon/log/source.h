/*
 * A source is one worker's output across its launches. An outlet is its way to one sink, with a
 * backlog for lines that had to be read while the sink had no room.
 */
#ifndef DAEMON_LOG_SOURCE_H
#define DAEMON_LOG_SOURCE_H

#include "base/table.h"
#include "daemon/log/format.h"
#include "daemon/log/recent.h"
#include "daemon/log/sink.h"

struct mark;

struct sources {
    struct sinks *sinks;
    struct table by_name;
    struct list outlets;
    struct list holding; /* sources whose next run waits for its log */
    log_listener *listener;
    void (*mark_listener)(void *context, const struct mark *mark);
    void *listener_context;
    size_t worker_count, backlog, mark_count;
    uint64_t serial;
    unsigned next_colour;
    int name_width;
    enum display terminal;
};

struct source {
    struct sources *sources;
    unsigned references, colour;
    enum log_format format;
    enum log_overflow overflow;
    uid_t owner; /* of the files that are made for it */
    gid_t group;
    struct outlet *out, *err; /* those of its latest launch; null for `none` */
    bool has_run;             /* under this supervisor, so those are known */
    struct recent recent;
    struct list marks;
    size_t mark_count;
    size_t backlog;
    unsigned paused_pipes;
    bool is_periodic, has_terminal, is_plain;
    struct list in_holding;
    uint64_t dropped_lines, dropped_bytes, unreported_lines;
    char name[];
};

/* Something that stopped reading until an outlet is clear. */
struct outlet_waiter {
    struct list link;
    void (*resume)(struct outlet_waiter *waiter);
};

void sources_init(struct sources *sources, struct sinks *sinks);
/* Lets go of every source. Those with a backlog last until that is written. */
void sources_close(struct sources *sources);
/* Moves every backlog to its sink, room or not. */
void sources_unload(struct sources *sources);
void sources_note_added(struct sources *sources, const struct node *node);
void sources_note_updated(struct sources *sources, const struct node *node);
void sources_note_removed(struct sources *sources, const struct node *node);
/* Makes it if there is none. */
struct source *sources_named(struct sources *sources, const char *name);
/* The source of a launch that is about to start, with its outlets set from the plan. */
struct source *sources_prepare(struct sources *sources, const struct capture_request *request);

struct source *source_retain(struct source *source);
void source_release(struct source *source);
void source_aim(struct source *source, struct log_target out, struct log_target err);
/* Stamps the lines, remembers them and gives them to the listener. */
void source_observe(struct source *source, struct lines *lines);
/* Whether a new run should wait. Only a periodic one waits for a log that is stuck. */
bool source_is_behind(const struct source *source);
void source_keep_last_words(struct source *source, uint64_t launch);

/* Each of these takes null, which discards and is always clear. */
struct outlet *outlet_retain(struct outlet *outlet);
void outlet_release(struct outlet *outlet);
void outlet_put(struct outlet *outlet, const struct lines *lines);
/* Passes on an unfinished line, if the log can take a piece of one now. */
bool outlet_offer(struct outlet *outlet, const struct lines *line);
/* A line put now goes straight to the sink. */
bool outlet_is_clear(const struct outlet *outlet);
/* The sink's queue, if the outlet is clear and lines go there unchanged; else null. */
struct buf *outlet_shortcut(struct outlet *outlet);
/* Has `place` set to where its next line will begin. */
void outlet_place(const struct outlet *outlet, struct sink_place *place);

const struct sink *outlet_sink(const struct outlet *outlet);
/* Appends its backlog, as that will be written. */
void outlet_copy_backlog(const struct outlet *outlet, struct buf *out);
bool outlet_is_stalled(const struct outlet *outlet);
void outlet_await(struct outlet *outlet, struct outlet_waiter *waiter);

#endif
