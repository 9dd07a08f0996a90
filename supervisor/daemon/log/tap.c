#include "daemon/log/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"
#include "daemon/log/bounds.h"
#include "daemon/log/pattern.h"

enum {
    SIP = 16 << 10,   /* a read whose lines are worked on one by one */
    GULP = 256 << 10, /* a read that goes to its sink as it is */
    /* Pipe memory counts against a quota of the user's, so only a few busy pipes grow. */
    MOST_GROWN_PIPES = 16,
    GROWN_PIPE_SIZE = 512 << 10,
};

void capture_forget_pattern(struct capture *capture)
{
    pattern_free(capture->pattern);
    capture->pattern = NULL;
}

static void note_match(struct capture *capture)
{
    capture->has_matched = true;
    capture_forget_pattern(capture);
}

static struct lines observe(struct tap *tap, const char *text, size_t size)
{
    struct capture *capture = tap->capture;
    struct lines lines = {
        .launch = capture->launch, .stream = tap->stream, .text = text, .size = size};
    source_observe(capture->source, &lines);
    if (capture->pattern && pattern_matches_lines(capture->pattern, &lines))
        note_match(capture);
    return lines;
}

static void emit(struct tap *tap, const char *text, size_t size)
{
    struct lines lines = observe(tap, text, size);
    outlet_put(tap->outlet, &lines);
}

/* Emits the first `length` bytes of the unfinished line as a line of their own. */
static void break_line(struct tap *tap, size_t length)
{
    *buf_reserve(&tap->partial, 1) = '\n';
    char *text = tap->partial.data;
    char displaced = text[length];
    text[length] = '\n';
    emit(tap, text, length + 1);
    text[length] = displaced;
    buf_consume(&tap->partial, length);
}

static void extend_partial(struct tap *tap, const char *bytes, size_t size)
{
    struct buf *partial = &tap->partial;
    buf_append(partial, bytes, size);
    while (partial->length > LONGEST_LINE)
        break_line(tap, text_fit(partial->data, partial->length, LONGEST_LINE));
}

static size_t whole_lines(const char *bytes, size_t size)
{
    const char *last = memrchr(bytes, '\n', size);
    return last ? (size_t)(last - bytes) + 1 : 0;
}

static ssize_t sip(struct tap *tap)
{
    char bytes[SIP];
    ssize_t count = read(tap->fd, bytes, sizeof bytes);
    if (count <= 0)
        return count;
    size_t size = (size_t)count, whole = whole_lines(bytes, size), used = 0;
    if (whole && tap->partial.length) {
        used = (size_t)((const char *)memchr(bytes, '\n', size) - bytes);
        extend_partial(tap, bytes, used++);
        break_line(tap, tap->partial.length);
    }
    if (used < whole)
        emit(tap, bytes + used, whole - used);
    extend_partial(tap, bytes + whole, size - whole);
    return count;
}

/* Reads straight into the sink's queue, which saves a flood one copy. */
static ssize_t gulp(struct tap *tap, struct buf *queue)
{
    size_t held = tap->partial.length;
    char *room = buf_reserve(queue, held + GULP);
    ssize_t count = read(tap->fd, room + held, GULP);
    if (count <= 0)
        return count;
    size_t whole = whole_lines(room + held, (size_t)count);
    if (whole) {
        if (held)
            memcpy(room, tap->partial.data, held);
        buf_clear(&tap->partial);
    }
    extend_partial(tap, room + held + whole, (size_t)count - whole);
    if (whole) {
        buf_commit(queue, held + whole);
        observe(tap, room, held + whole);
    }
    return count;
}

static void grow_pipe(struct tap *tap)
{
    struct captures *captures = tap->capture->captures;
    if (tap->is_grown || captures->grown_pipes >= MOST_GROWN_PIPES)
        return;
    tap->is_grown = true;
    captures->grown_pipes++;
    fcntl(tap->fd, F_SETPIPE_SZ, GROWN_PIPE_SIZE); /* refused past the quota, which is fine */
}

ssize_t tap_read_lines(struct tap *tap)
{
    struct capture *capture = tap->capture;
    /* Patterns and followers take each line by itself, which is too much work for one turn. */
    bool may_gulp = tap->flow == FLOW_FLOOD && !capture->pattern &&
                    tap->partial.length + GULP <= LONGEST_LINE &&
                    list_is_empty(&capture->source->sources->followers);
    struct buf *queue = may_gulp ? outlet_shortcut(tap->outlet) : NULL;
    ssize_t count = queue ? gulp(tap, queue) : sip(tap);
    if (count < 0)
        return errno == EAGAIN || errno == EINTR ? -1 : 0;
    if (queue && count > SIP)
        grow_pipe(tap);
    tap->flow = count >= SIP ? FLOW_FLOOD : FLOW_TRICKLE;
    if (capture->pattern &&
        pattern_matches_start(capture->pattern, tap->partial.data, tap->partial.length))
        note_match(capture);
    if (!tap->partial.length)
        buf_free(&tap->partial);
    return count;
}

void tap_end_line(struct tap *tap)
{
    if (tap->partial.length)
        break_line(tap, tap->partial.length);
    buf_free(&tap->partial);
}

void tap_put_line(struct tap *tap, const char *text, size_t length)
{
    extend_partial(tap, text, length);
    break_line(tap, tap->partial.length);
    buf_free(&tap->partial);
}
