#include "fuzz/fuzz.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

static int report_fd = STDERR_FILENO;

/* libFuzzer is told to silence stderr, where the daemon narrates. */
__attribute__((constructor)) static void keep_stderr(void)
{
    report_fd = dup(STDERR_FILENO);
}

void broken(const char *file, int line, const char *condition, const char *detail)
{
    dprintf(report_fd, "%s:%d: broken: %s\n%s\n", file, line, condition, detail);
    abort();
}

struct bytes cut(struct bytes *rest, const char *separator)
{
    size_t width = strlen(separator);
    const char *end = rest->size ? memmem(rest->data, rest->size, separator, width) : NULL;
    struct bytes front = {rest->data, end ? (size_t)(end - rest->data) : rest->size};
    *rest = end ? (struct bytes){end + width, rest->size - front.size - width} : bytes_of("");
    return front;
}

void unescape(struct buf *out, struct bytes text)
{
    for (size_t i = 0; i < text.size; i++) {
        char next[4] = "";
        if (text.data[i] == '\\')
            memcpy(next, text.data + i + 1, text.size - i > 3 ? 3 : text.size - i - 1);
        if (*next == 'x' && isxdigit((unsigned char)next[1]) && isxdigit((unsigned char)next[2])) {
            buf_putc(out, (char)strtol(next + 1, NULL, 16));
            i += 3;
        } else if (*next == 'n' || *next == 't' || *next == '\\') {
            buf_puts(out, *next == 'n' ? "\n" : *next == 't' ? "\t" : "\\");
            i++;
        } else {
            buf_putc(out, text.data[i]);
        }
    }
}

char *exact_copy(struct bytes bytes)
{
    char *copy = xmalloc(bytes.size);
    return bytes.size ? memcpy(copy, bytes.data, bytes.size) : copy;
}

bool is_harmless(struct bytes text, const char *allowed)
{
    const unsigned char *at = (const unsigned char *)text.data;
    for (size_t i = 0; i < text.size; i++) {
        bool is_c1 = i > 0 && at[i - 1] == 0xc2 && at[i] < 0xa0;
        if (is_c1 || !at[i] || (iscntrl(at[i]) && !strchr(allowed, at[i])))
            return false;
    }
    return text_is_utf8(text.data, text.size);
}
