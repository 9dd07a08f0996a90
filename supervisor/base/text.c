#include "base/text.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { ESCAPE = 0x1b, DELETE = 0x7f, UTF8_LONGEST = 4, WORD = sizeof(uint64_t) };

#define REPLACEMENT "\xef\xbf\xbd"

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

static size_t sequence_size(const char *bytes, size_t size)
{
    unsigned char first = (unsigned char)bytes[0];
    size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    if (first < 0xc2 || first > 0xf4 || length > size)
        return 0;
    unsigned char second = (unsigned char)bytes[1];
    if ((first == 0xe0 && second < 0xa0) || (first == 0xed && second > 0x9f) ||
        (first == 0xf0 && second < 0x90) || (first == 0xf4 && second > 0x8f))
        return 0;
    for (size_t i = 1; i < length; i++)
        if (!is_continuation(bytes[i]))
            return 0;
    return length;
}

/* The length of the character at `bytes`, or 0 if it is cut, overlong, a surrogate or too high. */
static inline size_t character_size(const char *bytes, size_t size)
{
    return (unsigned char)bytes[0] < 0x80 ? 1 : sequence_size(bytes, size);
}

/* The same, but also 0 for a control character other than tab, U+0080 to U+009F included. */
static size_t printable_size(const char *bytes, size_t size)
{
    unsigned char first = (unsigned char)bytes[0];
    if ((first < ' ' && first != '\t') || first == DELETE)
        return 0;
    if (first == 0xc2 && size > 1 && (unsigned char)bytes[1] < 0xa0)
        return 0;
    /* U+202D and U+202E would show the rest of the line in another order. */
    if (first == 0xe2 && size > 2 && bytes[1] == '\x80' &&
        (bytes[2] == '\xad' || bytes[2] == '\xae'))
        return 0;
    return character_size(bytes, size);
}

/* The same, but also 0 for a character that JSON must escape. */
static size_t unescaped_size(const char *bytes, size_t size)
{
    unsigned char first = (unsigned char)bytes[0];
    return first < ' ' || first == '"' || first == '\\' ? 0 : character_size(bytes, size);
}

/* Whether eight bytes are all printable ASCII but `"` and `\`, which every measure accepts. */
static bool are_ordinary(const char *bytes)
{
    const uint64_t each = UINT64_MAX / 0xff;
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    /* Each term sets the top bit of the bytes that it objects to. */
    uint64_t odd = word | (word + each) | (word - ' ' * each) | ((word ^ '"' * each) - each) |
                   ((word ^ '\\' * each) - each);
    return (odd & 0x80 * each) == 0;
}

/* How many bytes at the start are characters that `measure` accepts. */
static inline size_t span(const char *bytes, size_t size, size_t (*measure)(const char *, size_t))
{
    size_t at = 0;
    while (at < size) {
        while (size - at >= WORD && are_ordinary(bytes + at))
            at += WORD;
        for (size_t end = at + WORD, step; at < end && at < size; at += step)
            if (!(step = measure(bytes + at, size - at)))
                return at;
    }
    return at;
}

/* The length of the code at `bytes` that sets colours, or erases to the right as grep's do. */
static size_t colour_code_size(const char *bytes, size_t size)
{
    if (size < 3 || bytes[0] != ESCAPE || bytes[1] != '[')
        return 0;
    if (bytes[2] == 'K')
        return 3;
    size_t at = 2;
    while (at < size && bytes[at] >= '0' && bytes[at] <= ';')
        at++;
    return at < size && bytes[at] == 'm' ? at + 1 : 0;
}

bool text_is_utf8(const char *bytes, size_t size)
{
    return span(bytes, size, character_size) == size;
}

void text_utf8(struct buf *out, const char *bytes, size_t size)
{
    for (size_t at = 0; at < size; at++) {
        size_t good = span(bytes + at, size - at, character_size);
        buf_append(out, bytes + at, good);
        at += good;
        if (at < size)
            buf_puts(out, REPLACEMENT);
    }
}

static void append_escape(struct buf *out, unsigned char byte)
{
    static const char letters[0x80] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                       ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};
    if (byte >= sizeof letters)
        buf_puts(out, REPLACEMENT);
    else if (letters[byte])
        buf_append(out, (char[]){'\\', letters[byte]}, 2);
    else
        buf_append(
            out, (char[]){'\\', 'u', '0', '0', "01"[byte >> 4], "0123456789ABCDEF"[byte & 0xf]}, 6);
}

void text_json(struct buf *out, const char *bytes, size_t size)
{
    buf_putc(out, '"');
    for (size_t at = 0; at < size; at++) {
        size_t good = span(bytes + at, size - at, unescaped_size);
        buf_append(out, bytes + at, good);
        at += good;
        if (at < size)
            append_escape(out, (unsigned char)bytes[at]);
    }
    buf_putc(out, '"');
}

static void append_printable(struct buf *out, const char *bytes, size_t size, bool keep_colours)
{
    static const char digits[] = "0123456789abcdef";
    bool is_coloured = false;
    if (size && bytes[size - 1] == '\r')
        size--;
    for (size_t at = 0; at < size;) {
        size_t good = span(bytes + at, size - at, printable_size);
        size_t code = good ? 0 : colour_code_size(bytes + at, size - at);
        if (good) {
            buf_append(out, bytes + at, good);
        } else if (!code) {
            unsigned char byte = (unsigned char)bytes[at++];
            buf_append(out, (char[]){'\\', 'x', digits[byte >> 4], digits[byte & 0xf]}, 4);
        } else if (keep_colours) {
            buf_append(out, bytes + at, code);
            is_coloured = true;
        }
        at += good + code;
    }
    if (is_coloured)
        buf_puts(out, "\x1b[0m");
}

void text_plain(struct buf *out, const char *bytes, size_t size)
{
    append_printable(out, bytes, size, false);
}

void text_coloured(struct buf *out, const char *bytes, size_t size)
{
    append_printable(out, bytes, size, true);
}

bool colour_is_refused(void)
{
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return (refusal && *refusal) || (terminal && strcmp(terminal, "dumb") == 0);
}

size_t text_fit(const char *bytes, size_t size, size_t limit)
{
    if (size <= limit)
        return size;
    for (size_t back = 0; back < UTF8_LONGEST && back <= limit; back++)
        if (!is_continuation(bytes[limit - back]))
            return limit - back;
    return limit;
}

size_t text_count_characters(const char *bytes, size_t size)
{
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += !is_continuation(bytes[i]);
    return count;
}

bool text_equal(const char *one, const char *other)
{
    return one && other ? !strcmp(one, other) : one == other;
}

int text_order(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}
