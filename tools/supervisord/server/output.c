#include "supervisord/server/output.h"

#include "base/base64.h"

#define BEGIN_TOKEN "<!--XSUPERVISOR:BEGIN-->"
#define END_TOKEN "<!--XSUPERVISOR:END-->"

enum { CAPTURE_MAX = 16 << 20 };

struct stream {
    size_t heard;    /* of a line that is not finished */
    struct buf held; /* what may be the start of a token */
    struct buf captured;
    bool is_capturing;
};

struct output {
    char *node;
    struct stream streams[2];
};

/* One stream of one process, while an item is taken in. */
struct channel {
    struct listeners *listeners;
    const struct process *process;
    struct stream *stream;
    bool is_errors, has_events;
    uint64_t capture_max;
};

static void raise_with(const struct channel *channel, enum notice_type type, const char *more,
                       struct bytes data)
{
    const struct process *process = channel->process;
    struct buf payload = {0};
    buf_printf(&payload, "processname:%s groupname:%s pid:%d%s\n", process->name,
               process->group->name, process->history.pid, more);
    buf_append(&payload, data.data, data.size);
    listeners_raise(channel->listeners, type, bytes_in(&payload));
    buf_free(&payload);
}

static void pass_on(const struct channel *channel, struct bytes data)
{
    struct buf *captured = &channel->stream->captured;
    if (data.size && channel->has_events)
        raise_with(channel, channel->is_errors ? NOTICE_LOG_STDERR : NOTICE_LOG_STDOUT,
                   channel->is_errors ? " channel:stderr" : " channel:stdout", data);
    if (channel->stream->is_capturing)
        buf_append(captured, data.data, data.size);
    if (captured->length > channel->capture_max)
        buf_consume(captured, captured->length - channel->capture_max);
}

/* How many bytes at the end are the start of the token. */
static size_t overlap(struct bytes text, const char *token)
{
    size_t size = strlen(token) - 1 < text.size ? strlen(token) - 1 : text.size;
    while (size && memcmp(text.data + text.size - size, token, size) != 0)
        size--;
    return size;
}

static void seek_tokens(const struct channel *channel)
{
    struct stream *stream = channel->stream;
    struct buf *held = &stream->held;
    while (held->length) {
        const char *token = stream->is_capturing ? END_TOKEN : BEGIN_TOKEN;
        const char *found = memmem(held->data, held->length, token, strlen(token));
        size_t size =
            found ? (size_t)(found - held->data) : held->length - overlap(bytes_in(held), token);
        pass_on(channel, (struct bytes){held->data, size});
        buf_consume(held, size + (found ? strlen(token) : 0));
        if (!found)
            return;
        if (stream->is_capturing)
            raise_with(channel,
                       channel->is_errors ? NOTICE_COMMUNICATION_STDERR
                                          : NOTICE_COMMUNICATION_STDOUT,
                       "", bytes_in(&stream->captured));
        buf_free(&stream->captured);
        stream->is_capturing = !stream->is_capturing;
    }
}

void outputs_hear(struct outputs *outputs, struct listeners *listeners,
                  const struct process *process, const json_t *item)
{
    struct output *output = table_get_name(&outputs->by_node, process->node);
    if (!output) {
        output = xcalloc(1, sizeof *output);
        output->node = xstrdup(process->node);
        table_put_name(&outputs->by_node, output->node, output);
    }
    bool is_errors = !strcmp(reply_text(item, "stream"), "stderr");
    struct record settings = record_in(process->settings);
    uint64_t most =
        record_number(&settings, is_errors ? "stderr_capture_maxbytes" : "stdout_capture_maxbytes");
    struct channel channel = {
        listeners,
        process,
        &output->streams[is_errors],
        is_errors,
        record_number(&settings, is_errors ? "stderr_events_enabled" : "stdout_events_enabled"),
        most < CAPTURE_MAX ? most : CAPTURE_MAX};

    struct buf text = {0};
    base64_decode(&text, bytes_of(reply_text(item, "bytes")));
    size_t old = reply_flag(item, "sequel") ? channel.stream->heard : 0;
    channel.stream->heard = text.length && text.data[text.length - 1] != '\n' ? text.length : 0;
    buf_consume(&text, old < text.length ? old : text.length);
    if (most) {
        buf_append(&channel.stream->held, text.data, text.length);
        seek_tokens(&channel);
    } else {
        pass_on(&channel, bytes_in(&text));
    }
    buf_free(&text);
}

static void free_output(struct output *output)
{
    for (size_t i = 0; i < COUNT_OF(output->streams); i++) {
        buf_free(&output->streams[i].held);
        buf_free(&output->streams[i].captured);
    }
    free(output->node);
    free(output);
}

void outputs_forget(struct outputs *outputs, const struct process *process)
{
    struct output *output = table_remove_name(&outputs->by_node, process->node);
    if (output)
        free_output(output);
}

void outputs_free(struct outputs *outputs)
{
    size_t cursor = 0;
    for (struct output *output; (output = table_next(&outputs->by_node, &cursor));)
        free_output(output);
    table_free(&outputs->by_node);
}
