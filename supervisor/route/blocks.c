#include "route/blocks.h"

#include <stdlib.h>

#include "base/alloc.h"

enum { SMALLEST_SHIFT = 6, SMALLEST = 1 << SMALLEST_SHIFT, PREFETCHED_BYTES = 256 };

/* Recycling would hide a use after free from AddressSanitizer. */
#ifdef __SANITIZE_ADDRESS__
enum { MAX_SPARE_BYTES = 0 };
#else
enum { MAX_SPARE_BYTES = 4 * 1024 * 1024 };
#endif

struct spare_block {
    struct spare_block *next;
};

static unsigned class_of(size_t size)
{
    return size <= SMALLEST ? 0 : (unsigned)(64 - __builtin_clzll(size - 1) - SMALLEST_SHIFT);
}

void *blocks_take(struct blocks *blocks, size_t size)
{
    unsigned class = class_of(size);
    if (class >= BLOCK_CLASSES)
        return xmalloc(size);
    struct spare_block *block = blocks->spares[class];
    if (!block)
        return xmalloc((size_t)SMALLEST << class);
    blocks->spares[class] = block->next;
    /* The next one has lain idle for a whole batch, and is usually taken at once. */
    for (size_t at = 0; block->next && at < size && at < PREFETCHED_BYTES; at += SMALLEST)
        __builtin_prefetch((char *)block->next + at, 1);
    blocks->spare_bytes -= (size_t)SMALLEST << class;
    return block;
}

void blocks_give(struct blocks *blocks, void *block, size_t size)
{
    unsigned class = class_of(size);
    if (class >= BLOCK_CLASSES ||
        blocks->spare_bytes + ((size_t)SMALLEST << class) > MAX_SPARE_BYTES) {
        free(block);
        return;
    }
    struct spare_block *spare = block;
    spare->next = blocks->spares[class];
    blocks->spares[class] = spare;
    blocks->spare_bytes += (size_t)SMALLEST << class;
}

void blocks_free(struct blocks *blocks)
{
    for (unsigned class = 0; class < BLOCK_CLASSES; class ++) {
        while (blocks->spares[class]) {
            struct spare_block *block = blocks->spares[class];
            blocks->spares[class] = block->next;
            free(block);
        }
    }
    blocks->spare_bytes = 0;
}
