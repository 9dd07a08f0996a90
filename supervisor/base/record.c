#include "base/record.h"

#include <assert.h>
#include <ctype.h>

static bool spells(struct bytes bytes, const char *text)
{
    size_t same = 0;
    while (same < bytes.size && text[same] && text[same] == bytes.data[same])
        same++;
    return same == bytes.size && !text[same];
}

void record_begin(struct buf *out, const char *kind)
{
    buf_puts(out, kind);
}

/* Each step of the tree is written, and printf() would be most of the cost. */
static void put_key(struct buf *out, const char *key, char mark)
{
    size_t size = strlen(key);
    char *at = buf_reserve(out, size + 2);
    *at = ' ';
    *(char *)mempcpy(at + 1, key, size) = mark;
    buf_commit(out, size + 2);
}

static void put_digits(struct buf *out, uint64_t number)
{
    char digits[20], *end = digits + sizeof digits, *first = end;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    buf_append(out, first, (size_t)(end - first));
}

void record_put_number(struct buf *out, const char *key, uint64_t number)
{
    if (!number)
        return;
    put_key(out, key, '=');
    put_digits(out, number);
}

void record_put_bytes(struct buf *out, const char *key, struct bytes bytes)
{
    put_key(out, key, ':');
    put_digits(out, bytes.size);
    buf_putc(out, ':');
    buf_append(out, bytes.data, bytes.size);
}

void record_put_numbers(struct buf *out, const char *key, const uint64_t *numbers, size_t count)
{
    record_put_bytes(out, key, (struct bytes){(const char *)numbers, count * sizeof *numbers});
}

void record_put_text(struct buf *out, const char *key, const char *text)
{
    if (text)
        record_put_bytes(out, key, bytes_of(text));
}

static uint64_t read_member(const struct field *field, const void *object)
{
    const void *at = (const char *)object + field->offset;
    assert(field->size == 1 || field->size == 4 || field->size == 8);
    return field->size == 1   ? *(const uint8_t *)at
           : field->size == 4 ? *(const uint32_t *)at
                              : *(const uint64_t *)at;
}

static void write_member(const struct field *field, void *object, uint64_t value)
{
    void *at = (char *)object + field->offset;
    if (field->size == 1)
        *(uint8_t *)at = (uint8_t)value;
    else if (field->size == 4)
        *(uint32_t *)at = (uint32_t)value;
    else
        *(uint64_t *)at = value;
}

void record_put_fields(struct buf *out, const struct field *fields, const void *object)
{
    for (const struct field *field = fields; field->key; field++) {
        uint64_t value = read_member(field, object);
        assert(!field->names || (value < field->name_count && field->names[value]));
        if (field->names) {
            put_key(out, field->key, '=');
            buf_puts(out, field->names[value]);
        } else {
            record_put_number(out, field->key, value);
        }
    }
}

void record_end(struct buf *out)
{
    buf_putc(out, '\n');
}

static struct bytes take_word(struct bytes *rest)
{
    size_t size = 0;
    while (size < rest->size &&
           (isalnum((unsigned char)rest->data[size]) || rest->data[size] == '_'))
        size++;
    return bytes_take(rest, size);
}

static bool take_mark(struct bytes *rest, char mark)
{
    return rest->size && *rest->data == mark && bytes_take(rest, 1).size;
}

static uint64_t number_in(struct bytes digits)
{
    uint64_t number = 0;
    for (size_t i = 0; i < digits.size; i++)
        number = number * 10 + (uint64_t)(digits.data[i] - '0');
    return number;
}

static bool take_value(struct bytes *rest, struct bytes *value)
{
    if (take_mark(rest, '=')) {
        *value = take_word(rest);
        return true;
    }
    if (!take_mark(rest, ':'))
        return false;
    uint64_t size = number_in(take_word(rest));
    if (!take_mark(rest, ':') || size > rest->size)
        return false;
    *value = bytes_take(rest, size);
    return true;
}

bool record_next(struct bytes *rest, struct record *record)
{
    struct bytes text = *rest;
    if (!text.size)
        return false;
    record->kind = take_word(&text);
    for (record->count = 0; record->count < RECORD_MAX_KEYS && take_mark(&text, ' ');
         record->count++) {
        record->pairs[record->count].key = take_word(&text);
        if (!take_value(&text, &record->pairs[record->count].value))
            return false;
    }
    if (!take_mark(&text, '\n'))
        return false;
    *rest = text;
    return true;
}

bool record_is(const struct record *record, const char *kind)
{
    return spells(record->kind, kind);
}

bool record_find(struct bytes *rest, const char *kind, struct record *record)
{
    while (record_next(rest, record))
        if (record_is(record, kind))
            return true;
    return false;
}

struct bytes record_bytes(const struct record *record, const char *key)
{
    for (size_t i = 0; i < record->count; i++)
        if (spells(record->pairs[i].key, key))
            return record->pairs[i].value;
    return (struct bytes){0};
}

uint64_t record_number(const struct record *record, const char *key)
{
    return number_in(record_bytes(record, key));
}

size_t record_count(const struct record *record, const char *key)
{
    return record_bytes(record, key).size / sizeof(uint64_t);
}

uint64_t record_number_at(const struct record *record, const char *key, size_t index)
{
    struct bytes numbers = record_bytes(record, key);
    uint64_t number = 0;
    if (index < numbers.size / sizeof number)
        memcpy(&number, numbers.data + index * sizeof number, sizeof number);
    return number;
}

char *record_text(const struct record *record, const char *key)
{
    struct bytes text = record_bytes(record, key);
    return text.data ? xstrndup(text.data, text.size) : NULL;
}

static size_t index_of_name(const struct field *field, struct bytes name)
{
    size_t index = 0;
    while (name.data && index < field->name_count && !spells(name, field->names[index]))
        index++;
    return index;
}

bool record_get_fields(const struct record *record, const struct field *fields, void *object)
{
    for (const struct field *field = fields; field->key; field++) {
        struct bytes text = record_bytes(record, field->key);
        uint64_t value = field->names ? index_of_name(field, text) : number_in(text);
        if (field->names && value == field->name_count)
            return false;
        write_member(field, object, value);
    }
    return true;
}
