/*
 * All that there is of some workers' past output: what Coppice remembers, and before that what its
 * files hold. Memory has times and streams that a file may lack, so it is used as far as it goes.
 */
#ifndef COPPICECTL_LOGS_ARCHIVE_H
#define COPPICECTL_LOGS_ARCHIVE_H

#include "base/table.h"
#include "coppicectl/logs/entry.h"
#include "coppicectl/logs/filter.h"
#include "coppicectl/logs/reel.h"

struct query {
    uint64_t budget; /* the last so many lines, or bytes; or UINT64_MAX */
    /* What a line costs of it. Null: 1. */
    size_t (*cost)(void *context, const struct entry *entry);
    /* `excess` is how much of the first line is over the budget. False ends the replay. */
    bool (*show)(void *context, const struct entry *entry, size_t excess);
    void *context;
    unsigned streams;
    struct grep *grep; /* or null */
    int64_t since_ms;  /* or 0 */
    bool follows;
    const json_t *names; /* as they were typed */
};

/* A line or a mark that Coppice has sent. */
struct memory {
    struct entry entry;
    json_t *item;
    uint64_t serial;
    bool is_hidden;
    uint64_t position; /* of a mark, once it belongs to a track */
};

struct log_file {
    char *path; /* as real as can be found */
    struct edge edge;
    bool is_own;    /* Coppice writes its own messages there */
    bool is_shared; /* with a worker that was not asked about */
    struct track *named, *raw;
};

/* The lines of one file that are wanted: those that bear a name, or else all. */
struct track {
    struct log_file *file;
    struct reel reel;
    const char *label; /* for lines that bear no name */
    size_t writer_count;
    unsigned streams;
    uint64_t keep;
    bool is_timed, has_forgotten;
    bool is_past_start; /* its oldest file is too old for --since */
    VEC(struct memory *) lines, marks;
    const struct memory *first_start; /* the mark of a run that began before all those lines */
    uint64_t start, end;              /* what is left to show; the rest is shown from memory */
    int64_t next_ms;                  /* when the first line after `end` was read, or 0 */
    size_t next_mark;
    struct grep_scan scan;

    struct entry head; /* the line that was read last; its text lasts until the next */
    uint64_t head_at;
    int64_t head_ms; /* its place among the others */
    struct buf decoded, settled;
};

struct writer {
    const char *name;
    struct track *out, *err; /* null for a log that is no file */
    bool has_forgotten;      /* memory lacks its oldest lines */
    uint64_t dropped_lines;
    const struct memory *oldest; /* of its lines that are shown from memory */
};

/* Start it zeroed. */
struct archive {
    bool is_down; /* Coppice is not running, so there are only files */
    bool is_cut;  /* Coppice remembers more than it sent */
    VEC(struct memory) memories;
    VEC(struct log_file *) files;
    VEC(struct track *) tracks;
    VEC(struct writer *) writers;
    struct table files_by_path, writers_by_name;
    json_t *items; /* that the rest borrows from */
};

/* Takes each item of `logs` that comes before `present`. */
void archive_take(struct archive *archive, json_t *item);
/* Opens the files, and settles where each ends and memory begins. */
void archive_join(struct archive *archive, const struct query *query);
void archive_free(struct archive *archive);

bool query_wants(const struct query *query, const struct entry *entry);
/* Reads the next wanted line into `head`, from `start` on or from `*cursor` back. */
bool track_next(struct track *track, const struct archive *archive, const struct query *query);
bool track_previous(struct track *track, const struct archive *archive, const struct query *query,
                    uint64_t *cursor);
/* Takes the lines that memory has too off the end, and hides those of memory that it lacks. */
void track_align(struct track *track, const struct archive *archive, const struct query *query);
/* Where in the track that mark is. False if it is elsewhere. */
bool track_find_mark(const struct track *track, const struct memory *mark, uint64_t *position);
/* Its file has others' lines too, and nothing tells them apart. */
bool track_is_blind(const struct track *track);

/* Shows what was asked for, oldest first, and then says what it could not. Returns an outcome. */
int archive_replay(struct archive *archive, const struct query *query);

#endif
