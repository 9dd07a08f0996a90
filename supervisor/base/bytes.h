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

#endif
