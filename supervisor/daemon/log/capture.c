#include "daemon/log/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "daemon/kept.h"
#include "daemon/log/bounds.h"
#include "daemon/log/pattern.h"
#include "daemon/log/tap.h"

enum {
    RECHECK_MS = 250,
    READS_PER_TURN = 64,
    BYTES_PER_TURN = 64 << 10,
    TERMINAL_HOLDS = 128 << 10, /* at most; it tells only of the first 4 KB */
};

/* ---- Waiting for a slow log ---- */

static bool is_paused(const struct tap *tap)
{
    return !list_is_empty(&tap->waiter.link);
}

static void resume(struct outlet_waiter *waiter)
{
    struct tap *tap = CONTAINER_OF(waiter, struct tap, waiter);
    if (!is_paused(tap))
        return;
    list_remove(&waiter->link);
    list_remove(&tap->impatient);
    struct capture *capture = tap->capture;
    capture->source->paused_pipes--;
    if (tap->pipe.fd >= 0)
        watch_change(&tap->pipe, UV_READABLE);
    else if (capture->proxy->on_resume)
        capture->proxy->on_resume(capture->proxy->context, capture->launch);
}

static void pause_tap(struct tap *tap)
{
    struct capture *capture = tap->capture;
    watch_change(&tap->pipe, UV_DISCONNECT);
    outlet_await(tap->outlet, &tap->waiter);
    capture->source->paused_pipes++;
    if (capture->phase != PHASE_RUNNING)
        list_append(&capture->captures->impatient, &tap->impatient);
}

static bool must_wait(const struct tap *tap)
{
    const struct capture *capture = tap->capture;
    const struct source *source = capture->source;
    if (outlet_is_clear(tap->outlet) || source->overflow == OVERFLOW_DROP)
        return false;
    if (capture->phase != PHASE_RUNNING && outlet_is_stalled(tap->outlet))
        return false;
    if (capture->phase != PHASE_RUNNING || capture->pattern)
        return source->backlog >=
               (source->sources->backlog < TOTAL_BACKLOG ? URGENT_READ_AHEAD : READ_AHEAD);
    return tap->flow == FLOW_FLOOD || source->backlog >= READ_AHEAD;
}

/* ---- The life of a capture ---- */

static void close_tap(struct tap *tap)
{
    if (tap->pipe.fd < 0)
        return;
    struct captures *captures = tap->capture->captures;
    tap_end_line(tap);
    resume(&tap->waiter);
    list_remove(&tap->readable);
    int fd = watch_end(&tap->pipe);
    kept_close(&fd);
    captures->grown_pipes -= tap->is_grown;
    outlet_release(tap->outlet);
}

/* Reads what the pipe holds now, however slow the log, but nothing that is written meanwhile. */
static void drain(struct tap *tap)
{
    int held = 0;
    if (tap->pipe.fd < 0 || ioctl(tap->pipe.fd, FIONREAD, &held) < 0)
        return;
    if (tap->is_terminal)
        held = TERMINAL_HOLDS;
    for (ssize_t left = held, count; left >= 0 && (count = tap_read_lines(tap)) >= 0;
         left -= count) {
        if (!count) {
            close_tap(tap);
            return;
        }
    }
}

static void capture_free(struct capture *capture)
{
    for (size_t i = 0; i < capture->tap_count; i++)
        close_tap(&capture->taps[i]);
    if (capture->phase == PHASE_EXITED && !capture->is_errand)
        source_keep_last_words(capture->source, capture->launch);
    if (capture->proxy) {
        resume(&capture->proxy->tap.waiter);
        outlet_release(capture->proxy->tap.outlet);
        free(capture->proxy);
    }
    capture_forget_pattern(capture);
    source_release(capture->source);
    free(capture);
}

/* Comes last, since on_ready runs the core, which may come back here. */
static void conclude(struct capture *capture)
{
    struct capture copy = *capture;
    capture->has_matched = false;
    if (capture->taps[0].pipe.fd < 0 && capture->taps[capture->tap_count - 1].pipe.fd < 0) {
        table_remove(&capture->captures->by_launch, &copy.launch, sizeof copy.launch);
        capture_free(capture);
    }
    if (copy.has_matched)
        copy.on_ready(copy.context, copy.launch);
}

/* Returns the bytes read. The tap may be gone afterwards. */
static size_t serve(struct tap *tap)
{
    ssize_t count = -1;
    list_remove(&tap->readable);
    if (must_wait(tap))
        pause_tap(tap);
    else if ((count = tap_read_lines(tap)) == 0)
        close_tap(tap);
    conclude(tap->capture);
    return count > 0 ? (size_t)count : 0;
}

static void on_event(struct watch *pipe)
{
    struct tap *tap = CONTAINER_OF(pipe, struct tap, pipe);
    if (pipe->ready & UV_DISCONNECT) {
        /* A dead launch's pipe does not wait, or a crash loop would use up the descriptors. */
        drain(tap);
        conclude(tap->capture);
    } else if (tap->capture->pattern) {
        serve(tap); /* a deadline may depend on it */
    } else {
        list_append_once(&tap->capture->captures->readable, &tap->readable);
    }
}

static void split_longest_line(struct captures *captures)
{
    struct tap *longest = NULL;
    size_t cursor = 0;
    for (struct capture *capture; (capture = table_next(&captures->by_launch, &cursor));)
        for (struct tap *tap = capture->taps; tap < capture->taps + capture->tap_count; tap++)
            if (!longest || tap->partial.length > longest->partial.length)
                longest = tap;
    if (longest) {
        tap_split_line(longest);
        conclude(longest->capture);
    }
}

static struct tap *first_unshown(const struct captures *captures)
{
    return list_is_empty(&captures->unshown)
               ? NULL
               : CONTAINER_OF(captures->unshown.next, struct tap, unshown);
}

void captures_read(struct captures *captures)
{
    size_t bytes = 0;
    for (int i = 0;
         i < READS_PER_TURN && bytes < BYTES_PER_TURN && !list_is_empty(&captures->readable); i++)
        bytes += serve(CONTAINER_OF(captures->readable.next, struct tap, readable));
    while (captures->unfinished_bytes > TOTAL_UNFINISHED)
        split_longest_line(captures);
    uint64_t now = uv_now(captures->loop);
    for (struct tap *tap; (tap = first_unshown(captures)) && tap->show_at <= now;) {
        list_remove(&tap->unshown);
        /* Otherwise more of it is in the pipe, and reading that brings it here again. */
        if (list_is_empty(&tap->readable) && !is_paused(tap))
            tap_show_line(tap);
    }
}

static void init_tap(struct tap *tap, struct capture *capture, enum log_stream stream)
{
    *tap = (struct tap){
        .capture = capture, .pipe = NO_WATCH, .stream = stream, .waiter.resume = resume};
    list_init(&tap->waiter.link);
    list_init(&tap->impatient);
    list_init(&tap->readable);
    list_init(&tap->unshown);
}

static int make_pipe(const struct capture_request *request, int *writer, int *reader)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    /* Without the right to give the pipe away, all that fails is opening /dev/stdout. */
    bool is_given = request->uid == (uid_t)-1 || !fchown(ends[1], request->uid, request->gid);
    (void)is_given;
    *reader = ends[0];
    *writer = ends[1];
    return 0;
}

static int share_terminal(const struct source *source, const struct capture_request *request,
                          struct capture_ends *ends, struct capture_ends *readers)
{
    ends->out = fcntl(request->terminal->theirs, F_DUPFD_CLOEXEC, 0);
    readers->out = ends->out < 0 ? -1 : fcntl(request->terminal->ours, F_DUPFD_CLOEXEC, 0);
    int error = readers->out < 0 ? -errno : 0;
    if (source->out == source->err) {
        ends->err = ends->out;
        readers->err = readers->out;
    } else if (!error) {
        error = make_pipe(request, &ends->err, &readers->err);
    }
    if (error) {
        capture_ends_close(ends);
        capture_ends_close(readers);
    }
    return error;
}

int capture_make_pipes(const struct source *source, const struct capture_request *request,
                       struct capture_ends *ends, struct capture_ends *readers)
{
    *ends = *readers = (struct capture_ends){-1, -1};
    if (request->terminal)
        return share_terminal(source, request, ends, readers);
    int error = make_pipe(request, &ends->err, &readers->err);
    if (error || request->stdout_taken)
        return error;
    /* One pipe keeps the order of the two streams; JSON names the stream instead. */
    if (source->out == source->err && source->format != LOG_JSON &&
        request->node->section->worker.tie != TIE_OUTPUT_APART) {
        ends->out = ends->err;
        readers->out = readers->err;
    } else if ((error = make_pipe(request, &ends->out, &readers->out))) {
        capture_ends_close(ends);
        capture_ends_close(readers);
    }
    return error;
}

/* Takes over `fd`, even on failure. */
static int open_tap(struct capture *capture, int fd, enum log_stream stream, struct outlet *outlet)
{
    struct tap *tap = &capture->taps[capture->tap_count];
    init_tap(tap, capture, stream);
    tap->is_terminal = isatty(fd);
    int error = watch_begin(capture->captures->loop, &tap->pipe, fd, UV_READABLE, on_event);
    if (error) {
        kept_close(&fd);
        return error;
    }
    tap->outlet = outlet_retain(outlet);
    capture->tap_count++;
    return 0;
}

int captures_add(struct captures *captures, struct source *source,
                 const struct capture_request *request, struct capture_ends readers)
{
    /* That of its pre_start, if something outside the tree holds those pipes open. */
    struct capture *earlier =
        table_remove(&captures->by_launch, &request->launch, sizeof request->launch);
    if (earlier)
        capture_free(earlier);
    bool is_shared = readers.out == readers.err, are_apart = readers.out >= 0 && !is_shared;
    struct capture *capture = xmalloc(sizeof *capture + (are_apart ? 2 : 1) * sizeof(struct tap));
    *capture = (struct capture){.captures = captures,
                                .source = source_retain(source),
                                .launch = request->launch,
                                .is_errand = request->is_errand,
                                .on_ready = request->on_ready,
                                .context = request->context};
    int out_error = are_apart ? open_tap(capture, readers.out, STREAM_STDOUT, source->out) : 0;
    /* An adopted launch may have closed its stderr. */
    int error = readers.err < 0 ? 0
                                : open_tap(capture, readers.err,
                                           is_shared ? STREAM_BOTH : STREAM_STDERR, source->err);
    error = error ? error : out_error;
    const struct worker_rules *rules = &request->node->section->worker;
    if (!error && rules->ready == READY_LOG && request->on_ready) {
        capture->pattern = pattern_create(rules->ready_pattern);
        error = capture->pattern ? 0 : -EINVAL;
    }
    if (error)
        capture_free(capture);
    else
        table_put(&captures->by_launch, &capture->launch, sizeof capture->launch, capture);
    return error;
}

static struct capture *find(struct captures *captures, uint64_t launch)
{
    return table_get(&captures->by_launch, &launch, sizeof launch);
}

/* The note's lowest bit says that stdout goes the same way, and the rest are the modes. */
void capture_keep_reader(int fd, uint64_t launch, enum log_stream stream, uint16_t modes)
{
    kept_hold(fd, (uint64_t)modes << 1 | (stream == STREAM_BOTH), "%s %" PRIu64,
              stream == STREAM_STDOUT ? "stdout" : "stderr", launch);
}

void captures_adopt(struct captures *captures, struct source *source,
                    const struct capture_request *request)
{
    uint64_t note = 0;
    int err = kept_take(&note, "stderr %" PRIu64, request->launch);
    int out = note & 1 ? err : kept_take(&note, "stdout %" PRIu64, request->launch);
    if ((out >= 0 || err >= 0) &&
        !captures_add(captures, source, request, (struct capture_ends){out, err}))
        find(captures, request->launch)->taps[0].modes.changed = (uint16_t)(note >> 1);
}

/* A terminal carries stdout, which is the first tap. */
struct terminal_modes captures_terminal_modes(struct captures *captures, uint64_t launch)
{
    const struct capture *capture = find(captures, launch);
    return capture && capture->tap_count ? capture->taps[0].modes : (struct terminal_modes){0};
}

void capture_ends_close(struct capture_ends *ends)
{
    if (ends->out >= 0 && ends->out != ends->err)
        close(ends->out);
    if (ends->err >= 0)
        close(ends->err);
    *ends = (struct capture_ends){-1, -1};
}

void captures_note_stopping(struct captures *captures, uint64_t launch)
{
    struct capture *capture = find(captures, launch);
    if (!capture)
        return;
    if (capture->phase == PHASE_RUNNING)
        capture->phase = PHASE_STOPPING;
    capture_forget_pattern(capture);
    for (size_t i = 0; i < capture->tap_count; i++)
        resume(&capture->taps[i].waiter);
    if (capture->proxy)
        resume(&capture->proxy->tap.waiter);
}

void captures_catch_up(struct captures *captures, uint64_t launch)
{
    struct capture *capture = find(captures, launch);
    if (!capture)
        return;
    capture->phase = PHASE_EXITED;
    for (size_t i = 0; i < capture->tap_count; i++)
        drain(&capture->taps[i]);
    conclude(capture);
}

void captures_prompt(struct captures *captures, uint64_t launch, struct buf *out)
{
    const struct capture *capture = find(captures, launch);
    for (size_t i = 0; capture && i < capture->tap_count; i++) {
        const struct buf *line = &capture->taps[i].partial;
        if (line->length)
            line_display(out, &(struct log_line){.text = line->data, .length = line->length}, true);
    }
}

void captures_inject(struct captures *captures, struct source *source, uint64_t launch,
                     const char *text, size_t length)
{
    struct capture *live = find(captures, launch);
    struct capture gone = {.captures = captures, .source = source, .launch = launch};
    struct tap tap;
    init_tap(&tap, live ? live : &gone, STREAM_STDOUT);
    tap.outlet = source->out;
    tap_put_line(&tap, text, length);
    if (live)
        conclude(live);
}

bool captures_hold(struct captures *captures, uint64_t launch,
                   void (*on_resume)(void *context, uint64_t launch), void *context)
{
    struct capture *capture = find(captures, launch);
    if (!capture || !must_wait(&(struct tap){.capture = capture, .outlet = capture->source->out}))
        return false;
    if (!capture->proxy) {
        capture->proxy = xmalloc(sizeof *capture->proxy);
        *capture->proxy = (struct proxy){.on_resume = on_resume, .context = context};
        init_tap(&capture->proxy->tap, capture, STREAM_STDOUT);
        capture->proxy->tap.outlet = outlet_retain(capture->source->out);
    }
    if (!is_paused(&capture->proxy->tap))
        pause_tap(&capture->proxy->tap);
    return true;
}

void captures_init(struct captures *captures, uv_loop_t *loop)
{
    *captures = (struct captures){.loop = loop};
    list_init(&captures->readable);
    list_init(&captures->unshown);
    list_init(&captures->impatient);
}

uint64_t captures_run(struct captures *captures, uint64_t now)
{
    if (now >= captures->recheck_at) {
        captures->recheck_at = now + RECHECK_MS;
        LIST_EACH (link, &captures->impatient)
            resume(&CONTAINER_OF(link, struct tap, impatient)->waiter);
    }
    uint64_t next = list_is_empty(&captures->impatient) ? UINT64_MAX : captures->recheck_at;
    const struct tap *tap = first_unshown(captures);
    return tap && tap->show_at < next ? tap->show_at : next;
}

void captures_close(struct captures *captures)
{
    size_t cursor = 0;
    for (struct capture *capture; (capture = table_next(&captures->by_launch, &cursor));) {
        for (size_t i = 0; i < capture->tap_count; i++)
            drain(&capture->taps[i]);
        if (capture->proxy)
            capture->proxy->on_resume = NULL;
        capture_free(capture);
    }
    table_free(&captures->by_launch);
}
