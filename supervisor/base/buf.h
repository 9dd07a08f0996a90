/* Bytes appended at the back and consumed from the front. A zeroed one is empty. */
#ifndef BASE_BUF_H
#define BASE_BUF_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/alloc.h"

struct buf {
    char *data; /* the first byte not yet consumed */
    size_t length;
    char *storage;
    size_t capacity;
};

/* The rare half of buf_reserve(). */
NEVER_NULL char *buf_make_room(struct buf *buf, size_t size);

/* Room for `size` more bytes; buf_commit() then counts those that were written. */
NEVER_NULL static inline char *buf_reserve(struct buf *buf, size_t size)
{
    bool has_room =
        buf->storage && buf->capacity - (size_t)(buf->data - buf->storage) - buf->length >= size;
    return has_room ? buf->data + buf->length : buf_make_room(buf, size);
}

static inline void buf_commit(struct buf *buf, size_t size)
{
    buf->length += size;
}

void buf_append(struct buf *buf, const void *bytes, size_t size);
void buf_puts(struct buf *buf, const char *text);
void buf_putc(struct buf *buf, char byte);
/* Unlike printf()'s, a limit such as that of %.80s cuts between characters. %.*s is exact. */
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);
void buf_vprintf(struct buf *buf, const char *format, va_list args) PRINTF_LIKE(2, 0);

/* The contents as a string, valid until the next change. */
NEVER_NULL const char *buf_text(struct buf *buf);
/* The contents as a string that the caller frees. Leaves the buffer zeroed. */
NEVER_NULL char *buf_take(struct buf *buf);

static inline void buf_consume(struct buf *buf, size_t size)
{
    buf->length -= size;
    buf->data = buf->length ? buf->data + size : buf->storage;
}

void buf_clear(struct buf *buf);
/* Gives back the storage of an empty buffer that a large message has stretched. */
void buf_slacken(struct buf *buf);
void buf_free(struct buf *buf);

#endif
