#include "daemon/log/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"
#include "daemon/log/answer.h"
#include "daemon/log/bounds.h"
#include "daemon/log/pattern.h"

enum {
    SIP = 16 << 10,   /* a read whose lines are worked on one by one */
    GULP = 256 << 10, /* a read that goes to its sink as it is */
    STDIO_BLOCK = 4 << 10,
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

static struct lines lines_of(const struct tap *tap, const char *text, size_t size)
{
    return (struct lines){.launch = tap->capture->launch,
                          .stream = tap->stream,
                          .text = text,
                          .size = size,
                          .is_sequel = tap->is_shown,
                          .logged = tap->logged < size ? tap->logged : size - 1};
}

static struct lines observe(struct tap *tap, const char *text, size_t size)
{
    struct capture *capture = tap->capture;
    struct lines lines = lines_of(tap, text, size);
    tap->is_shown = false;
    tap->logged -= lines.logged;
    list_remove(&tap->unshown);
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

/* Forgets the first `length` bytes of the unfinished line, and frees the room that they took. */
static void shorten_partial(struct tap *tap, size_t length)
{
    struct buf rest = {0};
    if (length < tap->partial.length)
        buf_append(&rest, tap->partial.data + length, tap->partial.length - length);
    buf_free(&tap->partial);
    tap->partial = rest;
    tap->capture->captures->unfinished_bytes -= length;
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
    shorten_partial(tap, length);
}

static void extend_partial(struct tap *tap, const char *bytes, size_t size)
{
    struct buf *partial = &tap->partial;
    buf_append(partial, bytes, size);
    tap->capture->captures->unfinished_bytes += size;
    while (partial->length > LONGEST_LINE)
        break_line(tap, text_fit(partial->data, partial->length, LONGEST_LINE));
}

static size_t whole_lines(const char *bytes, size_t size)
{
    const char *last = memrchr(bytes, '\n', size);
    return last ? (size_t)(last - bytes) + 1 : 0;
}

static void take(struct tap *tap, const char *bytes, size_t size)
{
    size_t whole = whole_lines(bytes, size), used = 0;
    if (whole && tap->partial.length) {
        used = (size_t)((const char *)memchr(bytes, '\n', size) - bytes);
        extend_partial(tap, bytes, used++);
        break_line(tap, tap->partial.length);
    }
    if (used < whole)
        emit(tap, bytes + used, whole - used);
    extend_partial(tap, bytes + whole, size - whole);
}

/* Whoever attaches later needs them, also under another supervisor. */
static void follow_modes(struct tap *tap, struct bytes output)
{
    uint16_t before = tap->modes.changed;
    terminal_modes_follow(&tap->modes, output);
    if (tap->modes.changed != before)
        capture_keep_reader(tap->pipe.fd, tap->capture->launch, tap->stream, tap->modes.changed);
}

static ssize_t sip(struct tap *tap)
{
    char bytes[SIP], tidied[SIP + 1];
    /* Each line costs followers a frame, so keep their turns short. */
    ssize_t count =
        read(tap->pipe.fd, bytes, tap->capture->source->sources->listener ? STDIO_BLOCK : SIP);
    if (count <= 0)
        return count;
    const struct captures *captures = tap->capture->captures;
    bool is_seen = captures->listener &&
                   captures->listener(captures->listener_context, tap->capture->source->name,
                                      (struct bytes){bytes, (size_t)count}, tap->is_terminal);
    if (tap->is_terminal)
        take(tap, tidied, tidy(&tap->tidier, bytes, (size_t)count, tidied));
    else
        take(tap, bytes, (size_t)count);
    if (tap->is_terminal)
        follow_modes(tap, (struct bytes){bytes, (size_t)count});
    if (tap->is_terminal && !is_seen)
        answer_as_terminal(tap->pipe.fd, (struct bytes){bytes, (size_t)count},
                           bytes_in(&tap->partial));
    return count;
}

/* Reads straight into the sink's queue, which saves a flood one copy. */
static ssize_t gulp(struct tap *tap, struct buf *queue)
{
    size_t held = tap->partial.length;
    char *room = buf_reserve(queue, held + GULP);
    ssize_t count = read(tap->pipe.fd, room + held, GULP);
    if (count <= 0)
        return count;
    size_t whole = whole_lines(room + held, (size_t)count);
    if (whole) {
        if (held)
            memcpy(room, tap->partial.data, held);
        shorten_partial(tap, held);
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
    fcntl(tap->pipe.fd, F_SETPIPE_SZ, GROWN_PIPE_SIZE); /* refused past the quota, which is fine */
}

static void plan_showing(struct tap *tap, bool must_wait)
{
    struct captures *captures = tap->capture->captures;
    if (!tap->partial.length || must_wait) {
        list_remove(&tap->unshown);
    } else if (list_is_empty(&tap->unshown)) {
        tap->show_at = uv_now(captures->loop) + SHOW_UNFINISHED_MS;
        list_append(&captures->unshown, &tap->unshown);
    }
}

ssize_t tap_read_lines(struct tap *tap)
{
    struct capture *capture = tap->capture;
    /* Patterns and followers take each line by itself, which is too much work for one turn. */
    bool may_gulp = tap->flow == FLOW_FLOOD && !capture->pattern && !tap->is_shown &&
                    !tap->logged && tap->partial.length <= SIP &&
                    !capture->source->sources->listener && !capture->captures->listener &&
                    !tap->is_terminal;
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
    /* Whole blocks mean that the program's buffer cut the line, and the rest may come much later.
     */
    plan_showing(tap, count % STDIO_BLOCK == 0);
    return count;
}

void tap_show_line(struct tap *tap)
{
    *buf_reserve(&tap->partial, 1) = '\n';
    struct lines line = lines_of(tap, tap->partial.data, tap->partial.length + 1);
    line.is_unfinished = tap->is_shown = true;
    source_observe(tap->capture->source, &line);
    if (tap->logged < tap->partial.length && outlet_offer(tap->outlet, &line))
        tap->logged = tap->partial.length;
}

void tap_split_line(struct tap *tap)
{
    break_line(tap, text_fit(tap->partial.data, tap->partial.length, tap->partial.length - 1));
}

void tap_end_line(struct tap *tap)
{
    if (tap->partial.length)
        break_line(tap, tap->partial.length);
}

void tap_put_line(struct tap *tap, const char *text, size_t length)
{
    extend_partial(tap, text, length);
    break_line(tap, tap->partial.length);
}

struct lines tap_unfinished_line(const struct tap *tap)
{
    struct lines line = lines_of(tap, tap->partial.data, tap->partial.length);
    line.logged = tap->logged;
    line.is_unfinished = !list_is_empty(&tap->unshown); /* here: it is due to be shown */
    return line;
}

void tap_restore_line(struct tap *tap, const struct lines *line)
{
    extend_partial(tap, line->text, line->size);
    tap->logged = line->logged;
    tap->is_shown = line->is_sequel;
    plan_showing(tap, !line->is_unfinished);
}
