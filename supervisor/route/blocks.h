/* Recycles small blocks of memory, so that a steady flow of messages allocates nothing. */
#ifndef ROUTE_BLOCKS_H
#define ROUTE_BLOCKS_H

#include <stddef.h>

enum { BLOCK_CLASSES = 11 };

/* A zeroed one is empty. */
struct blocks {
    struct spare_block *spares[BLOCK_CLASSES];
    size_t spare_bytes;
};

void *blocks_take(struct blocks *blocks, size_t size);
/* `size` is the one that it was taken with. */
void blocks_give(struct blocks *blocks, void *block, size_t size);
void blocks_free(struct blocks *blocks);

#endif
