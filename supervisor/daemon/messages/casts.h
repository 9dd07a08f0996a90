/*
 * What the files for durable casts and dead letters share.
 *
 *     peer --> caster --> next batch --> disk --> spool --> router
 *
 * A cast is acknowledged once its batch is committed. Its spool then fetches it, shortly before a
 * routee can take it, and it is deleted once it has a reply or is a dead letter.
 */
#ifndef DAEMON_MESSAGES_CASTS_H
#define DAEMON_MESSAGES_CASTS_H

#include "daemon/messages/internal.h"
#include "daemon/store/store.h"

/* One who has work of its own for the store, as `dead-letters` and `purge` do. */
struct batch_guest {
    void *context;
    bool (*join)(void *context); /* whether it has added to the batch that is about to begin */
    void (*hear)(void *context); /* a batch has ended */
};

struct casts {
    struct messaging *messaging;
    struct state_dir *dir;
    struct store *store; /* null until there is something to keep or to find */
    struct store_batch batch;
    bool is_committing;
    bool is_settling;   /* no batch begins, so that an upgrade finds the store at rest */
    bool is_recovering; /* it is not known yet what the last run left */
    bool is_unread;     /* nor could it be found out, so far */
    bool has_work;      /* for another turn */
    uint64_t retry_at[PARTS], last_retry_at; /* 0 for a part that did not fail last time */
    struct reminder retry_reminder;
    char *trouble; /* what the log was last told */

    struct table spools;              /* by name */
    struct list active;               /* those that have casts or casters */
    VEC(struct fetched_cast *) slots; /* numbered as their marks are */
    VEC(uint64_t) free_slots;

    /* For the next batch. */
    size_t addition_bytes;
    end_list ended;
    letter_list letters;
    size_t letter_bytes;
    uint64_t letters_dropped;
    struct batch_guest guest;
};

/* A cast whose sender awaits its commit. */
struct receipt {
    struct caster *caster;
    uint64_t id;
};

typedef VEC(struct receipt) receipt_list;

/* The casts to one name. It outlasts the target. */
struct spool {
    struct casts *casts;
    struct letterbox letterbox; /* has the name; for when no target does */
    struct list in_active;
    struct target *target; /* null if the name takes no messages */
    uint64_t target_generation;

    struct list casters; /* those with parked messages */
    size_t parked;
    struct buf additions;
    receipt_list receipts, committing_receipts;
    uint64_t unwritten_bytes; /* of both */

    uint64_t waiting, waiting_bytes; /* on disk, and not fetched */
    int64_t last_added, last_fetched;
    struct sender *sender;
    struct list unsent; /* fetched casts that the router does not have, oldest first */
    size_t fetched, unsent_count;
    size_t ended_lately, pace; /* since the last batch began, and as a rule in a batch's time */

    struct queue_work work;
    bool is_committing;
};

/* commits.c */

/* Deletes a cast. Its slot is free once that is committed. */
void casts_end(struct casts *casts, int64_t id, size_t slot);
/* Takes the letter. */
void casts_keep_letter(struct casts *casts, struct stored_letter *letter);

/* For parting.c, as in `struct party`. The last passes over records that are not its own. */
bool casts_settle(struct casts *casts);
void casts_stay(struct casts *casts);
void casts_pack(struct casts *casts, struct buf *out);
void casts_unpack(struct casts *casts, const struct record *record, struct revival *revival);

/* letters.c */

json_t *letter_describe(const struct stored_letter *kept);
/* Appends it to the file of `dead_letters`, if there is one. */
void letterbox_write(struct letterbox *box, const struct stored_letter *kept);

/* spools.c */

NEVER_NULL struct spool *spool_of(struct casts *casts, const char *name);
struct target *spool_target(struct spool *spool);
/* Gives the router what has been fetched. */
void spool_feed(struct spool *spool);
/* How many more to fetch. */
size_t spool_wanted(struct spool *spool);
/* Call it as each batch begins. */
void spool_note_pace(struct spool *spool);
/* Ties the letter to the cast in that slot, so that one commit exchanges them. */
void spools_give_up(struct casts *casts, uint64_t slot, struct stored_letter *letter);
void spool_take_fetched(struct spool *spool);
/* Whether the router has every cast up to this one that is left. */
bool spool_has_sent(const struct spool *spool, int64_t id);
/* Deletes the fetched casts that the router does not have, and counts them. */
size_t spool_purge(struct spool *spool);
/* Whether its casts are on their way to becoming dead letters. */
bool spool_is_burying(struct spool *spool);
/* Tells the router how many it has yet to get, and lets the spool rest if it is empty. */
void spool_report(struct spool *spool);
void spool_free(struct spool *spool);
void spools_pack(struct casts *casts, struct buf *out);
void spool_unpack(struct spool *spool, const struct record *record, struct revival *revival);
void spool_unpack_cast(struct spool *spool, const struct record *record);

/* casters.c */

/* Lets parked messages go on, as far as they may. */
void casters_advance(struct spool *spool);
/* Answers the casts of the batch that has ended, with `error` unless that is null. */
void casters_answer(struct spool *spool, const char *error);
/* The messages that are neither on disk nor in the dispatcher. */
void casters_pack(struct spool *spool, struct buf *out);
void casters_unpack(struct spool *spool, const struct record *record,
                    const struct revival *revival);

#endif
