#include "daemon/log/lines.h"

#include <string.h>

#include "base/screen.h"
#include "base/text.h"

enum { LARGEST_JOINED = 4096 };

const char *const log_stream_names[] = {
    [STREAM_BOTH] = "both", [STREAM_STDOUT] = "stdout", [STREAM_STDERR] = "stderr"};

bool lines_next(struct lines *rest, struct log_line *line)
{
    const char *end = rest->size ? memchr(rest->text, '\n', rest->size) : NULL;
    if (!end)
        return false;
    line->wall_ms = rest->wall_ms;
    line->serial = rest->serial;
    line->stream = rest->stream;
    line->is_unfinished = rest->is_unfinished;
    line->text = rest->text;
    line->length = (size_t)(end - rest->text);
    rest->text = end + 1;
    rest->size -= line->length + 1;
    return true;
}

size_t lines_count(const struct lines *lines)
{
    size_t count = 0;
    for (size_t i = 0; i < lines->size; i++)
        count += lines->text[i] == '\n';
    return count;
}

void line_display(struct buf *out, const struct log_line *line, bool keeps_colours)
{
    struct buf settled = {0};
    screen_settle(&settled, line->text, line->length);
    (keeps_colours ? text_coloured : text_plain)(out, settled.data, settled.length);
    buf_free(&settled);
}

void lines_copy(struct buf *out, const struct lines *lines, bool for_terminal)
{
    if (!for_terminal) {
        buf_append(out, lines->text, lines->size);
        return;
    }
    struct log_line line;
    for (struct lines rest = *lines; lines_next(&rest, &line);) {
        line_display(out, &line, true);
        buf_putc(out, '\n');
    }
}

struct chunk *chunk_create(const struct lines *lines)
{
    struct chunk *chunk = xmalloc(chunk_cost(lines));
    chunk->lines = *lines;
    chunk->lines.text = memcpy(chunk->storage, lines->text, lines->size);
    return chunk;
}

static bool can_join(const struct lines *first, const struct lines *second)
{
    return !second->logged && first->launch == second->launch && first->stream == second->stream &&
           first->wall_ms == second->wall_ms && first->size + second->size <= LARGEST_JOINED;
}

size_t chunks_append(struct list *chunks, const struct lines *lines)
{
    if (list_is_empty(chunks) || !can_join(&chunk_of(chunks->prev)->lines, lines)) {
        list_append(chunks, &chunk_create(lines)->link);
        return chunk_cost(lines);
    }
    struct chunk *last = chunk_of(chunks->prev);
    struct list *before = last->link.prev;
    last = xreallocarray(last, chunk_cost(&last->lines) + lines->size, 1);
    memcpy(last->storage + last->lines.size, lines->text, lines->size);
    last->lines.text = last->storage;
    last->lines.size += lines->size;
    before->next = chunks->prev = &last->link;
    return lines->size;
}
