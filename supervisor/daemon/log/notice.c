#include "daemon/log/notice.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "daemon/log/sink.h"

static struct sinks *speaker;

void notice_through(struct sinks *sinks)
{
    speaker = sinks;
}

void notice(const char *format, ...)
{
    struct buf text = {0}, lines = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);

    for (const char *line = buf_text(&text), *end; *line; line = end + (*end == '\n')) {
        end = strchrnul(line, '\n');
        buf_puts(&lines, "coppice: ");
        text_plain(&lines, line, (size_t)(end - line));
        buf_putc(&lines, '\n');
    }
    if (speaker)
        sinks_say(speaker, lines.data, lines.length);
    else
        fputs(buf_text(&lines), stderr);
    buf_free(&text);
    buf_free(&lines);
}
