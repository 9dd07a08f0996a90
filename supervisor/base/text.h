/* Arbitrary bytes as text that is safe where it is going. Those with `out` append to it. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/buf.h"

bool text_is_utf8(const char *bytes, size_t size);
/* Valid UTF-8, as json_stringn() wants it: each bad byte becomes U+FFFD. NULs stay. */
void text_utf8(struct buf *out, const char *bytes, size_t size);
/* The same as a JSON string, in quotes. For bulk text, on which jansson is several times slower. */
void text_json(struct buf *out, const char *bytes, size_t size);

/*
 * One line that cannot drive a terminal. Colour codes and a final CR are left out, tabs stay, and
 * any other control character or bad byte is spelled as \xNN.
 */
void text_plain(struct buf *out, const char *bytes, size_t size);
/* The same, but colour codes stay, and are reset at the end. */
void text_coloured(struct buf *out, const char *bytes, size_t size);

/* By $NO_COLOR, or by a $TERM of "dumb". */
bool colour_is_refused(void);

/* Of UTF-8. */
size_t text_count_characters(const char *bytes, size_t size);

/* Either may be null, which equals only itself. */
bool text_equal(const char *one, const char *other);
/* For qsort() on an array of strings. */
int text_order(const void *left, const void *right);

static inline bool text_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* The ending of a noun for that many. */
static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* The greatest length, up to `limit`, that cuts no character in two. */
size_t text_fit(const char *bytes, size_t size, size_t limit);

#endif
