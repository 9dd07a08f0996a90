/* A growable array of any type. A zeroed one is empty. */
#ifndef BASE_VEC_H
#define BASE_VEC_H

#include <stdlib.h>

#include "base/alloc.h"

#define VEC(type)                \
    struct {                     \
        __typeof__(type) *items; \
        size_t count, capacity;  \
    }

/* Evaluates `vec` more than once. */
#define VEC_PUSH(vec, ...)                                                                     \
    do {                                                                                       \
        if ((vec)->count == (vec)->capacity) {                                                 \
            (vec)->capacity = (vec)->capacity ? 2 * (vec)->capacity : 2;                       \
            (vec)->items = xreallocarray((vec)->items, (vec)->capacity, sizeof *(vec)->items); \
        }                                                                                      \
        (vec)->items[(vec)->count] = (__VA_ARGS__);                                            \
        (vec)->count++;                                                                        \
    } while (0)

#define VEC_FREE(vec)                       \
    do {                                    \
        free((vec)->items);                 \
        (vec)->items = NULL;                \
        (vec)->count = (vec)->capacity = 0; \
    } while (0)

/* For a list that owns what its items point to. */
#define VEC_FREE_ALL(vec)      \
    do {                       \
        VEC_EACH (owned_, vec) \
            free(*owned_);     \
        VEC_FREE(vec);         \
    } while (0)

/* Points `it` at each item of anything with `items` and `count`, which must not grow meanwhile. */
#define VEC_EACH(it, vec)                                \
    for (__typeof__(*(vec)->items) *(it) = (vec)->items; \
         (it) && (it) < (vec)->items + (vec)->count; (it)++)

#endif
