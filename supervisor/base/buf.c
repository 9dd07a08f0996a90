#include "base/buf.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SMALLEST_CAPACITY = 64, SLACK_BYTES = 1024 * 1024 };

char *buf_make_room(struct buf *buf, size_t size)
{
    if (!buf->storage) {
        buf->capacity = size > SMALLEST_CAPACITY ? size : SMALLEST_CAPACITY;
        return buf->data = buf->storage = xmalloc(buf->capacity);
    }
    size_t consumed = (size_t)(buf->data - buf->storage);
    if (consumed)
        memmove(buf->storage, buf->data, buf->length);
    /* Sliding alone would be quadratic for a nearly full buffer that is drained in sips. */
    size_t needed = buf->length + size;
    if (needed > buf->capacity || consumed < buf->length) {
        buf->capacity = needed > 2 * buf->capacity ? needed : 2 * buf->capacity;
        buf->storage = xreallocarray(buf->storage, buf->capacity, 1);
    }
    buf->data = buf->storage;
    return buf->data + buf->length;
}

void buf_append(struct buf *buf, const void *bytes, size_t size)
{
    if (!size)
        return;
    memcpy(buf_reserve(buf, size), bytes, size);
    buf->length += size;
}

void buf_puts(struct buf *buf, const char *text)
{
    buf_append(buf, text, strlen(text));
}

void buf_putc(struct buf *buf, char byte)
{
    *buf_reserve(buf, 1) = byte;
    buf->length++;
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buf_vprintf(buf, format, args);
    va_end(args);
}

/* How many bytes at the end begin a character of UTF-8 and do not finish it. */
static size_t unfinished_size(const char *bytes, size_t size)
{
    for (size_t back = 1; back < 4 && back <= size; back++) {
        unsigned char byte = (unsigned char)bytes[size - back];
        if ((byte & 0xc0) != 0x80)
            return back < (byte >= 0xf0   ? 4u
                           : byte >= 0xe0 ? 3u
                           : byte >= 0xc0 ? 2u
                                          : 1u)
                       ? back
                       : 0;
    }
    return 0;
}

/* Of what the format prints before `end`. */
static PRINTF_LIKE(1, 0) size_t printed_size(const char *format, const char *end, va_list args)
{
    char *start = xstrndup(format, (size_t)(end - format));
    va_list copy;
    va_copy(copy, args);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    int size = vsnprintf(NULL, 0, start, copy);
#pragma GCC diagnostic pop
    va_end(copy);
    free(start);
    return (size_t)size;
}

/* Takes out of `printed` each part of a character that a %.Ns has left. Returns the new size. */
static PRINTF_LIKE(3, 0) size_t
    mend_cuts(char *printed, size_t size, const char *format, va_list args)
{
    size_t dropped = 0;
    for (const char *at = format; (at = strchr(at, '%')); at += at[1] == '%' ? 2 : 1) {
        if (at[1] != '.' || !isdigit((unsigned char)at[2]))
            continue;
        char *letter;
        size_t limit = strtoul(at + 2, &letter, 10);
        if (*letter != 's' || limit > size)
            continue;
        size_t end = printed_size(format, letter + 1, args);
        if (end - printed_size(format, at, args) < limit)
            continue;
        char *rest = printed + end - dropped;
        size_t part = unfinished_size(rest - limit, limit);
        memmove(rest - part, rest, size - end);
        dropped += part;
    }
    return size - dropped;
}

void buf_vprintf(struct buf *buf, const char *format, va_list args)
{
    char first_try[256];
    va_list copy;
    va_copy(copy, args);
    int length = vsnprintf(first_try, sizeof first_try, format, copy);
    va_end(copy);
    if (length <= 0)
        return;
    size_t size = (size_t)length + 1;
    char *printed = buf_reserve(buf, size);
    if (size <= sizeof first_try) {
        memcpy(printed, first_try, size);
    } else {
        va_copy(copy, args);
        vsnprintf(printed, size, format, copy);
        va_end(copy);
    }
    /* With its NUL, which is not counted. */
    buf->length += mend_cuts(printed, size, format, args) - 1;
}

char *xasprintf(const char *format, ...)
{
    struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    return buf_take(&text);
}

const char *buf_text(struct buf *buf)
{
    *buf_reserve(buf, 1) = '\0';
    return buf->data;
}

char *buf_take(struct buf *buf)
{
    const char *contents = buf_text(buf);
    char *text = memcpy(xmalloc(buf->length + 1), contents, buf->length + 1);
    buf_free(buf);
    return text;
}

void buf_clear(struct buf *buf)
{
    buf_consume(buf, buf->length);
}

void buf_slacken(struct buf *buf)
{
    if (buf->length == 0 && buf->capacity > SLACK_BYTES)
        buf_free(buf);
}

void buf_free(struct buf *buf)
{
    free(buf->storage);
    *buf = (struct buf){0};
}
