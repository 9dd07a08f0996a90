#include "base/base64.h"

#include <ctype.h>

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(struct buf *out, struct bytes bytes)
{
    for (size_t at = 0; at < bytes.size; at += 3) {
        size_t count = bytes.size - at < 3 ? bytes.size - at : 3;
        unsigned bits = 0;
        for (size_t i = 0; i < count; i++)
            bits |= (unsigned)(unsigned char)bytes.data[at + i] << (16 - 8 * i);
        char quartet[] = "====";
        for (size_t i = 0; i <= count; i++)
            quartet[i] = digits[bits >> (18 - 6 * i) & 63];
        buf_append(out, quartet, 4);
    }
}

bool base64_decode(struct buf *out, struct bytes text)
{
    unsigned bits = 0, count = 0;
    for (size_t at = 0; at < text.size && text.data[at] != '='; at++) {
        const char *digit = text.data[at] ? strchr(digits, text.data[at]) : NULL;
        if (!digit && !isspace((unsigned char)text.data[at]))
            return false;
        if (!digit)
            continue;
        bits = bits << 6 | (unsigned)(digit - digits);
        if ((count += 6) >= 8)
            buf_putc(out, (char)(bits >> (count -= 8)));
    }
    return count < 6;
}
