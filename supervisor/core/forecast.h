/* What a death would do, found by playing it on a copy of the tree. */
#ifndef CORE_FORECAST_H
#define CORE_FORECAST_H

#include "core/tree.h"

enum forecast_kind {
    FORECAST_DIES,
    FORECAST_TOLD, /* it traps exits */
    FORECAST_STOPS,
    FORECAST_GIVES_UP,
    FORECAST_STARTS,
    FORECAST_STAYS_DOWN,
    FORECAST_TREE_EXITS,
};

struct forecast_step {
    enum forecast_kind kind;
    char *name;        /* the root's is empty */
    char *reason;      /* may be empty */
    uint64_t after_ms; /* pauses and delays alone: processes are taken to obey at once */
};

typedef VEC(struct forecast_step) forecast;

/*
 * Appends, in order, what would follow if the worker were killed now. What is already down,
 * starting or stopping is taken to stay so. Returns false if no such worker is alive.
 */
bool forecast_death(const struct tree *tree, const char *name, uint64_t now, forecast *steps);
void forecast_free(forecast *steps);
/* "dies", "told", "stops", "gives_up", "starts", "stays_down" or "tree_exits". */
const char *forecast_kind_name(enum forecast_kind kind);

#endif
