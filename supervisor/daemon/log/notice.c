#include "daemon/log/notice.h"

#include <stdio.h>

#include "daemon/kept.h"
#include "daemon/log/sink.h"
#include "os/voice.h"
#include "spec/spec.h"

static struct sinks *speaker;
static struct buf *record;

void notice_copy_to(struct buf *copy)
{
    record = copy;
}

void notice_through(struct sinks *sinks)
{
    speaker = sinks;
}

void notice_as_in(const struct spec *spec)
{
    static int told = -1;
    bool is_json = spec->sections.items[0]->worker.log_format == LOG_JSON;
    if (is_json == told)
        return;
    told = is_json;
    voice_use_json(is_json);
    keeper_tell((struct relay_message){RELAY_VOICE, .value = is_json});
}

void notice_lines(const char *lines)
{
    if (record)
        buf_puts(record, lines);
    if (speaker)
        sinks_say(speaker, lines, strlen(lines));
    else
        fputs(lines, stderr);
}

void notice(const char *format, ...)
{
    struct buf text = {0}, lines = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);

    voice_put(&lines, buf_text(&text));
    notice_lines(buf_text(&lines));
    buf_free(&text);
    buf_free(&lines);
}
