/*
 * The text in which one supervisor leaves its state to the next, which may be a later version:
 *
 *     launch number=7 stage=ready remark:9:any bytes
 *
 * A missing key means zero or nothing, and a reader passes over the keys that it does not know.
 */
#ifndef BASE_RECORD_H
#define BASE_RECORD_H

#include <stdint.h>

#include "base/bytes.h"

/* A member of a struct that is a number of 0 or more, a bool, or an enum. Lists end with {0}. */
struct field {
    const char *key;
    size_t offset, size;
    const char *const *names; /* an enum's, so that a later version may reorder it */
    size_t name_count;
};

#define NUMBER_FIELD(key, type, member)                                      \
    {                                                                        \
        key, offsetof(type, member), sizeof(((type *)NULL)->member), NULL, 0 \
    }
#define ENUM_FIELD(key, type, member, names)                                                \
    {                                                                                       \
        key, offsetof(type, member), sizeof(((type *)NULL)->member), names, COUNT_OF(names) \
    }

void record_begin(struct buf *out, const char *kind);
void record_put_number(struct buf *out, const char *key, uint64_t number);
void record_put_bytes(struct buf *out, const char *key, struct bytes bytes);
/* As bytes, in the machine's order. */
void record_put_numbers(struct buf *out, const char *key, const uint64_t *numbers, size_t count);
/* Leaves the key out if `text` is null. */
void record_put_text(struct buf *out, const char *key, const char *text);
void record_put_fields(struct buf *out, const struct field *fields, const void *object);
void record_end(struct buf *out);

enum { RECORD_MAX_KEYS = 48 };

/* It points into the text from which it was read. */
struct record {
    struct bytes kind;
    size_t count;
    struct {
        struct bytes key, value;
    } pairs[RECORD_MAX_KEYS];
};

/* Takes the first record off `rest`. False if there is no whole one, which leaves `rest` alone. */
bool record_next(struct bytes *rest, struct record *record);
/* The same for the next one of that kind. */
bool record_find(struct bytes *rest, const char *kind, struct record *record);
bool record_is(const struct record *record, const char *kind);

uint64_t record_number(const struct record *record, const char *key);
/* For record_put_numbers(). Past the end there are zeros. */
size_t record_count(const struct record *record, const char *key);
uint64_t record_number_at(const struct record *record, const char *key, size_t index);
/* Its `data` is null if the key is missing. */
struct bytes record_bytes(const struct record *record, const char *key);
/* A string to free, or null. */
char *record_text(const struct record *record, const char *key);
/* False if an enum has a name that is unknown here. */
bool record_get_fields(const struct record *record, const struct field *fields, void *object);

#endif
