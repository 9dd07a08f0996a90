#include "base/buf.h"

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

void buf_vprintf(struct buf *buf, const char *format, va_list args)
{
    char first_try[256];
    va_list again;
    va_copy(again, args);
    int length = vsnprintf(first_try, sizeof first_try, format, args);
    if (length > 0) {
        size_t size = (size_t)length + 1;
        if (size <= sizeof first_try)
            memcpy(buf_reserve(buf, size), first_try, size);
        else
            vsnprintf(buf_reserve(buf, size), size, format, again);
        buf->length += (size_t)length;
    }
    va_end(again);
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
