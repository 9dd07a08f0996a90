/* The rows of `top`: a snapshot, its rates since the one before, and which rows are shown. */
#ifndef COPPICECTL_TOP_MODEL_H
#define COPPICECTL_TOP_MODEL_H

#include "base/buf.h"
#include "client/snapshot.h"

enum { HISTORY_LENGTH = 10 };

/* For a figure that a row does not have, or not yet. */
#define NO_FIGURE (-1.0)

enum order { ORDER_TREE, ORDER_CPU, ORDER_MEMORY, ORDER_RESTARTS, ORDERS };

struct row {
    json_t *item;
    const char *name;
    struct row *parent;
    unsigned depth;
    size_t members, down, flapping; /* the last two count the workers within, or itself */
    /* A group's or pool's are the sums of its members'. */
    double cpu_percent, memory_bytes;
    double rate;                   /* messages ended per second */
    float history[HISTORY_LENGTH]; /* of cpu_percent, oldest first */
    bool is_shown, has_later_sibling, has_shown_member;
};

/* A zeroed one is empty. */
struct model {
    struct snapshot snapshot;
    struct row *rows; /* one for each node of the snapshot */
    struct table by_name;
    struct row total;
    bool has_messages;

    enum order order;
    struct buf filter;
    json_t *folded; /* an object whose keys are names */
    VEC(struct row *) shown;
    size_t selected; /* in `shown` */
};

/* Takes over the snapshot, and zeroes it. The selection follows its name. */
void model_update(struct model *model, struct snapshot *snapshot);
/* Call it after a change to the order or the filter. */
void model_arrange(struct model *model);
void model_free(struct model *model);

/* Null if nothing is shown. */
struct row *model_selected(const struct model *model);
void model_move(struct model *model, long rows);
/* Selects the next shown worker in trouble, or a folded row that holds one. False if none. */
bool model_find_trouble(struct model *model);

bool model_is_folded(const struct model *model, const struct row *row);
/* Folding what has no members, or is folded already, goes to its parent instead. */
void model_fold(struct model *model, bool is_folded);

#endif
