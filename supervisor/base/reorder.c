#include "base/reorder.h"

#include <stdlib.h>

/* A slot keeps this much storage for the next line, so that short lines allocate nothing. */
enum { KEPT_CAPACITY = 512, FEWEST_SLOTS = 16 };

static struct buf *slot_of(const struct reorder *reorder, uint64_t number)
{
    return &reorder->slots[number & (reorder->capacity - 1)];
}

static void grow(struct reorder *reorder)
{
    struct reorder old = *reorder;
    reorder->capacity = old.capacity ? 2 * old.capacity : FEWEST_SLOTS;
    reorder->slots = xcalloc(reorder->capacity, sizeof *reorder->slots);
    for (uint64_t number = old.next; number < old.next + old.capacity; number++)
        *slot_of(reorder, number) = *slot_of(&old, number);
    free(old.slots);
}

void reorder_put(struct reorder *reorder, uint64_t number, struct bytes line, struct buf *out)
{
    char end = reorder->ends_with_nul ? '\0' : '\n';
    if (number != reorder->next) {
        while (number - reorder->next >= reorder->capacity)
            grow(reorder);
        buf_append_ended(slot_of(reorder, number), line, end);
        reorder->early_bytes += line.size + 1;
        return;
    }
    buf_append_ended(out, line, end);
    for (reorder->next++; reorder_has(reorder, reorder->next); reorder->next++) {
        struct buf *slot = slot_of(reorder, reorder->next);
        buf_append(out, slot->data, slot->length);
        reorder->early_bytes -= slot->length;
        if (slot->capacity > KEPT_CAPACITY)
            buf_free(slot);
        else
            buf_clear(slot);
    }
}

bool reorder_has(const struct reorder *reorder, uint64_t number)
{
    if (number < reorder->next)
        return true;
    return number - reorder->next < reorder->capacity && slot_of(reorder, number)->length > 0;
}

struct bytes reorder_early(const struct reorder *reorder, uint64_t number)
{
    const struct buf *slot = slot_of(reorder, number);
    return (struct bytes){slot->data, slot->length - 1};
}

void reorder_free(struct reorder *reorder)
{
    for (size_t i = 0; i < reorder->capacity; i++)
        buf_free(&reorder->slots[i]);
    free(reorder->slots);
    *reorder = (struct reorder){0};
}
