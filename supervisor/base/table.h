/* A hash table from borrowed keys to non-null pointers. A zeroed one is empty. */
#ifndef BASE_TABLE_H
#define BASE_TABLE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct table_slot {
    const void *key;
    void *value; /* null in a free slot */
    uint32_t key_size, hash;
};

struct table {
    struct table_slot *slots;
    size_t capacity, count;
};

void *table_get(const struct table *table, const void *key, size_t key_size);
/* The key must stay unchanged while it is in the table; the value usually holds it. */
void table_put(struct table *table, const void *key, size_t key_size, void *value);
/* Returns the value that was removed, or null. */
void *table_remove(struct table *table, const void *key, size_t key_size);
/* Walks the values from a zeroed `*cursor`; null at the end. The table must not change. */
void *table_next(const struct table *table, size_t *cursor);
void table_free(struct table *table);

static inline void *table_get_name(const struct table *table, const char *name)
{
    return table_get(table, name, strlen(name));
}

static inline void table_put_name(struct table *table, const char *name, void *value)
{
    table_put(table, name, strlen(name), value);
}

static inline void *table_remove_name(struct table *table, const char *name)
{
    return table_remove(table, name, strlen(name));
}

#endif
