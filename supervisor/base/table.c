#include "base/table.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/hash.h"

/* The slot that holds the key, or the free one where it belongs. */
static struct table_slot *probe(const struct table *table, const void *key, size_t key_size,
                                uint32_t hash)
{
    size_t mask = table->capacity - 1;
    for (size_t i = hash & mask;; i = (i + 1) & mask) {
        struct table_slot *slot = &table->slots[i];
        if (!slot->value ||
            (slot->hash == hash && slot->key_size == key_size && !memcmp(slot->key, key, key_size)))
            return slot;
    }
}

static void grow(struct table *table)
{
    struct table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : 8;
    table->slots = xcalloc(table->capacity, sizeof *table->slots);
    for (size_t i = 0; i < old.capacity; i++) {
        const struct table_slot *slot = &old.slots[i];
        if (slot->value)
            *probe(table, slot->key, slot->key_size, slot->hash) = *slot;
    }
    free(old.slots);
}

void *table_get(const struct table *table, const void *key, size_t key_size)
{
    if (!table->count)
        return NULL;
    return probe(table, key, key_size, (uint32_t)hash_bytes(key, key_size))->value;
}

void table_put(struct table *table, const void *key, size_t key_size, void *value)
{
    if (4 * (table->count + 1) > 3 * table->capacity)
        grow(table);
    uint32_t hash = (uint32_t)hash_bytes(key, key_size);
    struct table_slot *slot = probe(table, key, key_size, hash);
    if (!slot->value)
        table->count++;
    *slot = (struct table_slot){key, value, (uint32_t)key_size, hash};
}

void *table_remove(struct table *table, const void *key, size_t key_size)
{
    if (!table->count)
        return NULL;
    struct table_slot *found = probe(table, key, key_size, (uint32_t)hash_bytes(key, key_size));
    void *value = found->value;
    if (!value)
        return NULL;

    /* Shift back the entries that probed past the hole, so that no tombstone is needed. */
    size_t mask = table->capacity - 1;
    size_t hole = (size_t)(found - table->slots);
    for (size_t i = (hole + 1) & mask; table->slots[i].value; i = (i + 1) & mask) {
        if (((i - table->slots[i].hash) & mask) >= ((i - hole) & mask)) {
            table->slots[hole] = table->slots[i];
            hole = i;
        }
    }
    table->slots[hole] = (struct table_slot){0};
    table->count--;
    return value;
}

void *table_next(const struct table *table, size_t *cursor)
{
    while (*cursor < table->capacity) {
        void *value = table->slots[(*cursor)++].value;
        if (value)
            return value;
    }
    return NULL;
}

void table_free(struct table *table)
{
    free(table->slots);
    *table = (struct table){0};
}
