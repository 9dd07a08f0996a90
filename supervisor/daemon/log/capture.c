#include "daemon/log/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "daemon/log/bounds.h"
#include "daemon/log/pattern.h"
#include "daemon/log/tap.h"

enum { RECHECK_MS = 250 };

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
    if (tap->fd >= 0)
        poller_change(capture->captures->poller, tap->fd, &tap->watch, EPOLLIN);
    else if (capture->proxy->on_resume)
        capture->proxy->on_resume(capture->proxy->context, capture->launch);
}

static void pause_tap(struct tap *tap)
{
    struct capture *capture = tap->capture;
    if (tap->fd >= 0)
        poller_change(capture->captures->poller, tap->fd, &tap->watch, 0);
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
    if (capture->phase != PHASE_RUNNING)
        return !outlet_is_stalled(tap->outlet) && source->backlog >= READ_AHEAD;
    if (capture->pattern)
        return source->backlog >= URGENT_READ_AHEAD;
    return tap->flow == FLOW_FLOOD || source->backlog >= READ_AHEAD;
}

/* ---- The life of a capture ---- */

static void close_tap(struct tap *tap)
{
    if (tap->fd < 0)
        return;
    struct captures *captures = tap->capture->captures;
    tap_end_line(tap);
    resume(&tap->waiter);
    poller_remove(captures->poller, tap->fd, &tap->watch);
    close(tap->fd);
    tap->fd = -1;
    captures->grown_pipes -= tap->is_grown;
    outlet_release(tap->outlet);
}

/* Reads what the pipe holds now, however slow the log, but nothing that is written meanwhile. */
static void drain(struct tap *tap)
{
    int held = 0;
    if (tap->fd < 0 || ioctl(tap->fd, FIONREAD, &held) < 0)
        return;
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
    if (capture->phase == PHASE_EXITED)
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
    if (capture->taps[0].fd < 0 && capture->taps[capture->tap_count - 1].fd < 0) {
        table_remove(&capture->captures->by_launch, &copy.launch, sizeof copy.launch);
        capture_free(capture);
    }
    if (copy.has_matched)
        copy.on_ready(copy.context, copy.launch);
}

static void on_event(struct watch *watch, uint32_t events)
{
    struct tap *tap = CONTAINER_OF(watch, struct tap, watch);
    /* A dead launch's pipe does not wait, or a crash loop would use up the descriptors. */
    if (events & (EPOLLHUP | EPOLLERR))
        drain(tap);
    else if (is_paused(tap))
        return;
    else if (must_wait(tap))
        pause_tap(tap);
    else if (tap_read_lines(tap) == 0)
        close_tap(tap);
    conclude(tap->capture);
}

static void init_tap(struct tap *tap, struct capture *capture, int fd, enum log_stream stream)
{
    *tap = (struct tap){.capture = capture,
                        .fd = fd,
                        .stream = stream,
                        .watch = {on_event},
                        .waiter = {.resume = resume}};
    list_init(&tap->waiter.link);
    list_init(&tap->impatient);
}

/* Returns the write end or a negative errno. */
static int open_tap(struct capture *capture, const struct capture_request *request,
                    enum log_stream stream, struct outlet *outlet)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    struct tap *tap = &capture->taps[capture->tap_count];
    init_tap(tap, capture, ends[0], stream);
    /* Without the right to give the pipe away, all that fails is opening /dev/stdout. */
    bool is_given = request->uid == (uid_t)-1 || !fchown(ends[1], request->uid, request->gid);
    (void)is_given;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    int error = poller_add(capture->captures->poller, ends[0], &tap->watch, EPOLLIN);
    if (error) {
        close(ends[0]);
        close(ends[1]);
        return error;
    }
    tap->outlet = outlet_retain(outlet);
    capture->tap_count++;
    return ends[1];
}

static int open_taps(struct capture *capture, const struct capture_request *request, bool are_apart,
                     struct capture_ends *ends)
{
    struct source *source = capture->source;
    bool is_shared = !are_apart && !request->stdout_taken;
    if (are_apart && (ends->out = open_tap(capture, request, STREAM_STDOUT, source->out)) < 0)
        return ends->out;
    ends->err = open_tap(capture, request, is_shared ? STREAM_BOTH : STREAM_STDERR, source->err);
    if (is_shared)
        ends->out = ends->err;
    return ends->err < 0 ? ends->err : 0;
}

int captures_add(struct captures *captures, struct source *source,
                 const struct capture_request *request, struct capture_ends *ends)
{
    /* One pipe keeps the order of the two streams; JSON names the stream instead. */
    bool are_apart =
        !request->stdout_taken && (source->out != source->err || source->format == LOG_JSON);
    struct capture *capture = xmalloc(sizeof *capture + (are_apart ? 2 : 1) * sizeof(struct tap));
    *capture = (struct capture){.captures = captures,
                                .source = source_retain(source),
                                .launch = request->launch,
                                .on_ready = request->on_ready,
                                .context = request->context};
    *ends = (struct capture_ends){-1, -1};
    int error = open_taps(capture, request, are_apart, ends);
    const struct worker_rules *rules = &request->node->section->worker;
    if (!error && rules->ready == READY_LOG && request->on_ready) {
        capture->pattern = pattern_create(rules->ready_pattern);
        error = capture->pattern ? 0 : -EINVAL;
    }
    if (error) {
        capture_ends_close(ends);
        capture_free(capture);
        return error;
    }
    table_put(&captures->by_launch, &capture->launch, sizeof capture->launch, capture);
    return 0;
}

void capture_ends_close(struct capture_ends *ends)
{
    if (ends->out >= 0 && ends->out != ends->err)
        close(ends->out);
    if (ends->err >= 0)
        close(ends->err);
    *ends = (struct capture_ends){-1, -1};
}

static struct capture *find(struct captures *captures, uint64_t launch)
{
    return table_get(&captures->by_launch, &launch, sizeof launch);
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

void captures_inject(struct captures *captures, struct source *source, uint64_t launch,
                     const char *text, size_t length)
{
    struct capture *live = find(captures, launch);
    struct capture gone = {.source = source, .launch = launch};
    struct tap tap = {
        .capture = live ? live : &gone, .stream = STREAM_STDOUT, .outlet = source->out};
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
        init_tap(&capture->proxy->tap, capture, -1, STREAM_STDOUT);
        capture->proxy->tap.outlet = outlet_retain(capture->source->out);
    }
    if (!is_paused(&capture->proxy->tap))
        pause_tap(&capture->proxy->tap);
    return true;
}

void captures_init(struct captures *captures, struct poller *poller)
{
    *captures = (struct captures){.poller = poller};
    list_init(&captures->impatient);
}

uint64_t captures_run(struct captures *captures, uint64_t now)
{
    if (now >= captures->recheck_at) {
        captures->recheck_at = now + RECHECK_MS;
        LIST_EACH (link, &captures->impatient)
            resume(&CONTAINER_OF(link, struct tap, impatient)->waiter);
    }
    return list_is_empty(&captures->impatient) ? UINT64_MAX : captures->recheck_at;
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
