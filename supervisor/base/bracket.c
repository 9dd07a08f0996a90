#include "base/bracket.h"

#include <string.h>

const char *bracket_skip(const char *at)
{
    at += 1 + (at[1] == '^');
    for (at += *at == ']'; *at && *at != ']'; at++) {
        const char ending[] = {at[1], ']', '\0'};
        if (*at == '[' && at[1] && strchr(":.=", at[1]) && strstr(at + 2, ending))
            at = strstr(at + 2, ending) + 1;
    }
    return at + (*at == ']');
}

const char *bracket_translate(const char *at, struct buf *out)
{
    for (const char *end = bracket_skip(at); at < end;) {
        bool is_digit = *at == '\\' && at[1] == 'd';
        if (is_digit)
            buf_puts(out, "0-9");
        else
            buf_putc(out, *at);
        at += is_digit ? 2 : 1;
    }
    return at;
}
