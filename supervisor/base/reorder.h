/* Puts lines that are numbered from 0, and arrive in any order, back in order. */
#ifndef BASE_REORDER_H
#define BASE_REORDER_H

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/bytes.h"

/* A zeroed one is empty. The caller bounds how far ahead of `next` a number may be. */
struct reorder {
    uint64_t next;
    size_t early_bytes;
    struct buf *slots; /* a ring of early lines */
    size_t capacity;
    bool ends_with_nul; /* each line does, in place of a newline */
};

/* Appends each line whose turn has come to `out`, with a newline. Give each number once. */
void reorder_put(struct reorder *reorder, uint64_t number, struct bytes line, struct buf *out);
/* Whether that line has been given. */
bool reorder_has(const struct reorder *reorder, uint64_t number);
/* One that has been given, and waits for its turn. */
struct bytes reorder_early(const struct reorder *reorder, uint64_t number);
void reorder_free(struct reorder *reorder);

#endif
