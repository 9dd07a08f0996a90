/* Borrowed bytes. `data` may be null if `size` is 0. */
#ifndef BASE_BYTES_H
#define BASE_BYTES_H

#include <string.h>

struct bytes {
    const char *data;
    size_t size;
};

static inline struct bytes bytes_of(const char *text)
{
    return (struct bytes){text, strlen(text)};
}

/* Up to the first `stop`, or all of them. */
static inline struct bytes bytes_before(struct bytes bytes, char stop)
{
    const char *found = bytes.size > 0 ? memchr(bytes.data, stop, bytes.size) : NULL;
    return (struct bytes){bytes.data, found ? (size_t)(found - bytes.data) : bytes.size};
}

#endif
