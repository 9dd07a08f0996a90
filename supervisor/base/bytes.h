/* Borrowed bytes. `data` may be null if `size` is 0. */
#ifndef BASE_BYTES_H
#define BASE_BYTES_H

#include <stdbool.h>
#include <string.h>

#include "base/buf.h"

struct bytes {
    const char *data;
    size_t size;
};

static inline struct bytes bytes_of(const char *text)
{
    return (struct bytes){text, strlen(text)};
}

static inline bool bytes_equal(struct bytes one, struct bytes other)
{
    return one.size == other.size && (!one.size || memcmp(one.data, other.data, one.size) == 0);
}

static inline bool bytes_start_with(struct bytes bytes, const char *text)
{
    return bytes.size >= strlen(text) && memcmp(bytes.data, text, strlen(text)) == 0;
}

/* Cuts that many, which must be there, off the front. */
static inline struct bytes bytes_take(struct bytes *rest, size_t size)
{
    struct bytes taken = {rest->data, size};
    *rest = (struct bytes){rest->data + size, rest->size - size};
    return taken;
}

/* Up to the first `stop`, or all of them. */
static inline struct bytes bytes_before(struct bytes bytes, char stop)
{
    const char *found = bytes.size > 0 ? memchr(bytes.data, stop, bytes.size) : NULL;
    return (struct bytes){bytes.data, found ? (size_t)(found - bytes.data) : bytes.size};
}

static inline struct bytes bytes_in(const struct buf *buf)
{
    return (struct bytes){buf->data, buf->length};
}

/* A line that was saved with CRLF, as if it had not been. */
static inline struct bytes bytes_without_cr(struct bytes line)
{
    bool has_cr = line.size > 0 && line.data[line.size - 1] == '\r';
    return (struct bytes){line.data, line.size - has_cr};
}

/* The start of a file that was saved with a byte order mark, as if it had not been. */
static inline struct bytes bytes_without_bom(struct bytes start)
{
    static const char mark[] = {'\xef', '\xbb', '\xbf'};
    bool has_mark = start.size >= sizeof mark && memcmp(start.data, mark, sizeof mark) == 0;
    return has_mark ? (struct bytes){start.data + sizeof mark, start.size - sizeof mark} : start;
}

static inline bool bytes_have_newline(struct bytes bytes)
{
    return bytes_before(bytes, '\n').size < bytes.size;
}

static inline void buf_append_ended(struct buf *buf, struct bytes line, char end)
{
    char *at = buf_reserve(buf, line.size + 1);
    if (line.size > 0)
        memcpy(at, line.data, line.size);
    at[line.size] = end;
    buf->length += line.size + 1;
}

/* Many readers end a line at a lone CR too. One at the end cuts nothing off. */
static inline bool bytes_have_line_break(struct bytes bytes)
{
    return bytes_have_newline(bytes) || bytes_before(bytes, '\r').size + 1 < bytes.size;
}

static inline void buf_append_line(struct buf *buf, struct bytes line)
{
    buf_append_ended(buf, line, '\n');
}

/*
 * Takes the first whole line, which lasts until the buffer is added to. `*scanned` starts at 0 and
 * saves searching a long line again each time that more of it arrives.
 */
static inline bool buf_take_until(struct buf *buf, char stop, size_t *scanned, struct bytes *line)
{
    const char *end =
        *scanned < buf->length ? memchr(buf->data + *scanned, stop, buf->length - *scanned) : NULL;
    *scanned = end ? 0 : buf->length;
    if (!end)
        return false;
    *line = (struct bytes){buf->data, (size_t)(end - buf->data)};
    buf_consume(buf, line->size + 1);
    return true;
}

static inline bool buf_take_line(struct buf *buf, size_t *scanned, struct bytes *line)
{
    return buf_take_until(buf, '\n', scanned, line);
}

#endif
