#include "spec/arena.h"

#include <stdlib.h>

enum { FIRST_CHUNK = 512, LARGEST_CHUNK = 32768 };

struct arena_chunk {
    struct arena_chunk *next;
    size_t size;
    uint64_t words[];
};

static void add_chunk(struct arena *arena, size_t needed)
{
    size_t size = arena->chunks ? 2 * arena->chunks->size : FIRST_CHUNK;
    if (size > LARGEST_CHUNK)
        size = LARGEST_CHUNK;
    if (size < needed)
        size = needed;
    struct arena_chunk *chunk = xmalloc(sizeof *chunk + size);
    chunk->next = arena->chunks;
    chunk->size = size;
    arena->chunks = chunk;
    arena->used = 0;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    size = (size + sizeof(uint64_t) - 1) & ~(sizeof(uint64_t) - 1);
    if (!arena->chunks || arena->chunks->size - arena->used < size)
        add_chunk(arena, size);
    char *bytes = (char *)arena->chunks->words + arena->used;
    arena->used += size;
    return memset(bytes, 0, size);
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    void *copy = arena_alloc(arena, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *arena_text(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text) + 1);
}

const void *arena_share(struct arena *arena, const void *bytes, size_t size)
{
    if (!size)
        return arena_alloc(arena, 0);
    void *copy = table_get(&arena->shared, bytes, size);
    if (!copy) {
        copy = arena_copy(arena, bytes, size);
        table_put(&arena->shared, copy, size, copy);
    }
    return copy;
}

const char *arena_share_text(struct arena *arena, const char *text)
{
    return arena_share(arena, text, strlen(text) + 1);
}

void arena_seal(struct arena *arena)
{
    table_free(&arena->shared);
}

void arena_free(struct arena *arena)
{
    arena_seal(arena);
    while (arena->chunks) {
        struct arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        free(chunk);
    }
    *arena = (struct arena){0};
}
