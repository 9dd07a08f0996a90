/* One commit's worth of work for the store, and what came of it. */
#ifndef DAEMON_STORE_BATCH_H
#define DAEMON_STORE_BATCH_H

#include <stdint.h>

#include "base/vec.h"
#include "route/dispatcher.h"

/* What a cast or a dead letter counts for on disk, beyond its bytes. */
enum { ROW_OVERHEAD = 32 };

/* Each of these two is one allocation. */
struct stored_cast {
    int64_t id;
    unsigned attempts;
    struct bytes key, body;
    char bytes[];
};

struct stored_letter {
    int64_t id;
    int64_t cast; /* the stored cast that it replaces, or 0 */
    size_t slot;  /* that cast's mark */
    uint64_t time_ms;
    const char *target;
    struct dead_letter letter;
    char bytes[];
};

typedef VEC(struct stored_letter *) letter_list;

NEVER_NULL struct stored_cast *stored_cast_make(int64_t id, unsigned attempts, struct bytes key,
                                                struct bytes body);
NEVER_NULL struct stored_letter *stored_letter_make(const char *target, uint64_t time_ms,
                                                    const struct dead_letter *letter);
void letter_list_free(letter_list *letters);

/* For the casts to one name. */
struct queue_work {
    const char *name; /* borrowed */
    bool purges;      /* all that have not been fetched */
    struct buf additions;
    size_t fetch_count;

    uint64_t purged;
    VEC(struct stored_cast *) fetched;
};

void additions_append(struct buf *additions, struct bytes key, struct bytes body);
/* Takes the first from `rest`. False at the end. */
bool additions_next(struct bytes *rest, struct bytes *key, struct bytes *body);

struct letter_move {
    int64_t id;
    char *to; /* the name whose cast it becomes; null deletes it */
};

/* One step of a walk through the dead letters: act on the last page, and read the next. */
struct letter_work {
    VEC(struct letter_move) moves;
    int64_t after, until; /* the ids to read; an `until` of 0 becomes the newest */

    uint64_t moved;
    uint64_t dropped; /* for want of room, ever */
    letter_list page; /* empty at the end */
};

void letter_work_clear(struct letter_work *work);

struct backlog {
    char *name;
    uint64_t waiting, bytes; /* of the casts that have not been fetched */
    int64_t last;            /* the id of the newest */
};

struct ended_cast {
    int64_t id;
    size_t slot;
};

typedef VEC(struct ended_cast) end_list;

/*
 * After the purges, they are committed together. If that fails each is tried alone, so that a full
 * disk can drain.
 */
enum part { PART_PURGES, PART_ENDS, PART_LETTERS, PART_MOVES, PART_ADDITIONS, PART_FETCHES, PARTS };

struct store_batch {
    end_list ended;
    letter_list letters;
    VEC(struct queue_work *) queues; /* borrowed */
    VEC(struct letter_work *) walks; /* borrowed */

    char *errors[PARTS]; /* null for each that is on disk */
    bool may_mend;       /* the same work could succeed later, with nobody's help */
    VEC(struct backlog) backlogs;
};

void store_batch_free(struct store_batch *batch);

#endif
