/* The `listening` of a status item, for people. */
#ifndef WIRE_ADDRESSES_H
#define WIRE_ADDRESSES_H

#include <jansson.h>

#include "base/text.h"

enum { ADDRESSES_SHOWN = 4 };

/* Appends "on *:80, 127.0.0.1:81", or nothing if `addresses` is null. */
static inline void addresses_tell(const json_t *addresses, struct buf *out)
{
    size_t count = json_array_size(addresses);
    for (size_t i = 0; i < count && i < ADDRESSES_SHOWN; i++) {
        const json_t *address = json_array_get(addresses, i);
        buf_puts(out, i ? ", " : "on ");
        text_plain(out, json_string_value(address), json_string_length(address));
    }
    if (count > ADDRESSES_SHOWN)
        buf_printf(out, " and %zu more", count - ADDRESSES_SHOWN);
}

#endif
