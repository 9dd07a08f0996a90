/* Memory that is freed all at once. A zeroed arena is empty. */
#ifndef SPEC_ARENA_H
#define SPEC_ARENA_H

#include "base/alloc.h"
#include "base/table.h"

struct arena {
    struct arena_chunk *chunks;
    size_t used; /* of the first chunk */
    struct table shared;
};

/* Zeroed, and aligned for pointers and 64-bit numbers. */
NEVER_NULL void *arena_alloc(struct arena *arena, size_t size);
NEVER_NULL void *arena_copy(struct arena *arena, const void *bytes, size_t size);
NEVER_NULL char *arena_text(struct arena *arena, const char *text);

/* Like a copy, but equal bytes are stored once. */
NEVER_NULL const void *arena_share(struct arena *arena, const void *bytes, size_t size);
NEVER_NULL const char *arena_share_text(struct arena *arena, const char *text);
/* Frees the index that sharing needs. What was shared stays. */
void arena_seal(struct arena *arena);

void arena_free(struct arena *arena);

#endif
