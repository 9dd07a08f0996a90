/* One run of a service's code on one key, with all that it did held back until it is settled. */
#ifndef LIB_STATE_TURN_H
#define LIB_STATE_TURN_H

#include "../job.h"
#include "base/buf.h"
#include "document.h"

struct turn {
    struct job in_queue;
    const struct coppice_service *code;
    struct shelf *shelf;
    struct coppice_message *request; /* deferred; null for maintenance */
    struct coppice_message message;  /* the request, split into its key and its body */
    struct document *document;

    struct coppice_state state;
    struct change change;
    bool updated; /* and did not take that back */
    struct jobs held;
    enum { TURN_UNRUN, TURN_UNANSWERED, TURN_ANSWERED, TURN_SETTLED_UNANSWERED } progress;
    int error;
    struct buf answer;
    char key[]; /* for maintenance */
};

static inline struct turn *turn_of(struct job *job)
{
    return job ? CONTAINER_OF(job, struct turn, in_queue) : NULL;
}

struct turn *turn_for_request(const struct coppice_service *code, struct shelf *shelf,
                              struct coppice_message *request);
struct turn *turn_for_maintenance(const struct coppice_service *code, struct shelf *shelf,
                                  struct coppice_bytes key);

/* Runs the code on the turn's document, and applies what it changed. */
void turn_run(struct turn *turn, struct state_file *file);
/*
 * The two halves of that, for a key that is not in the cache. After the first, which says whether
 * the code did anything, a turn that did nothing needs no document and can be settled at once.
 */
bool turn_call(struct turn *turn, const struct revision *revision);
void turn_apply(struct turn *turn);
/* Returns a new turn to run in its place. The old one must then be settled as failed. */
struct turn *turn_replace(struct turn *turn);
/* Lets its sends and its answer go, or with an error undoes them. The turn then frees itself. */
void turn_settle(struct turn *turn, int error, const char *reason);

#endif
