/* The variables that a value can see. */
#ifndef SPEC_SCOPE_H
#define SPEC_SCOPE_H

#include <stdbool.h>

#include "base/vec.h"
#include "spec/arena.h"

/* Of all that is ever assigned in one scope. Linux's own limit is usually the same. */
enum { MAX_ENVIRONMENT_BYTES = 2 << 20 };

/* In rising order: a variable is never replaced by one of a lower rank. */
enum variable_rank {
    RANK_STAND_IN, /* for one that is known only at the start; not exported */
    RANK_GIVEN,
    RANK_FILE,
    RANK_COPPICE,
};

struct variable {
    char *text; /* NAME=VALUE */
    size_t name_length;
    enum variable_rank rank;
    bool is_broken; /* its value could not be worked out */
};

/* A zeroed one is empty. */
struct scope {
    const struct scope *outer;
    VEC(struct variable *) variables; /* in the order first set */
    struct table names;
    struct arena arena;
    size_t bytes;
};

/* `text` is NAME=VALUE, and is copied. */
NEVER_NULL struct variable *scope_put(struct scope *scope, const char *text,
                                      enum variable_rank rank);
void scope_set(struct scope *scope, const char *name, const char *value, enum variable_rank rank);
/* Takes Coppice's own environment, less what a supervisor above meant for Coppice alone. */
void scope_inherit(struct scope *scope, char *const *environment);

/* Looks in the outer scope too. Null if it is not set. */
const struct variable *scope_find(const struct scope *scope, const char *name, size_t length);
/* Null if it is not set. */
const char *scope_get(const struct scope *scope, const char *name);
void scope_free(struct scope *scope);

static inline const char *variable_value(const struct variable *variable)
{
    return variable->text + variable->name_length + 1;
}

#endif
