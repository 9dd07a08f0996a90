#include "supervisord/ctl/follow.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "supervisord/ctl/http.h"
#include "supervisord/tail.h"

enum { INPUT_BYTES = 4096 };

/* Without a server, the log's own file fills the request's body. */
struct stream {
    const char *path;
    struct request request;
    struct tail *tail;
};

static void open_stream(struct session *session, struct stream *stream, const char *path)
{
    *stream = (struct stream){path, {.fd = -1}, NULL};
    if (!session->site)
        request_send(&stream->request, &session->settings, path, NULL);
    else if (!(stream->tail = tail_open(session->site, path)))
        stream->request.status = HTTP_STATUS_NOT_FOUND;
}

/* Prints what has come. Returns whether more may. */
static bool pass_on(struct session *session, struct stream *stream)
{
    struct request *request = &stream->request;
    if (stream->tail)
        tail_read(stream->tail, &request->body);
    bool is_refused = request->status && request->status != HTTP_STATUS_OK;
    if (is_refused)
        fprintf(stderr, "%s%s Cannot read, status code %d\n", session->settings.url, stream->path,
                request->status);
    else if (request->error && !request->status)
        fprintf(stderr, "%s%s Cannot connect, error: %s\n", session->settings.url, stream->path,
                strerror(request->error));
    else
        fwrite(buf_text(&request->body), 1, request->body.length, stdout);
    buf_clear(&request->body);
    return fflush(stdout) == 0 && !is_refused && !request->is_over;
}

static bool pass_input(struct session *session, struct buf *input, line_handler *on_line,
                       const char *name)
{
    ssize_t size = read_some(STDIN_FILENO, INPUT_BYTES, input);
    if (size <= 0 && input->length)
        buf_putc(input, '\n');
    bool goes_on = true;
    struct bytes line;
    for (size_t scanned = 0; goes_on && buf_take_line(input, &scanned, &line);) {
        char *text = xstrndup(line.data, line.size + 1);
        goes_on = on_line(session, name, text);
        free(text);
    }
    return goes_on && size > 0;
}

bool follow(struct session *session, const word_list *paths, line_handler *on_line,
            const char *name)
{
    enum { INTERRUPT, INPUT, STREAMS };
    sigset_t interrupt, before;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_BLOCK, &interrupt, &before);
    struct pollfd fds[STREAMS + FOLLOW_PATHS_MAX] = {
        [INTERRUPT] = {signalfd(-1, &interrupt, SFD_CLOEXEC | SFD_NONBLOCK), POLLIN, 0},
        [INPUT] = {on_line ? STDIN_FILENO : -1, POLLIN, 0},
    };
    struct stream streams[FOLLOW_PATHS_MAX];
    size_t count = paths->count;
    say(session, "==> Press Ctrl-C to exit <==");
    fflush(stdout);
    for (size_t i = 0; i < count; i++) {
        open_stream(session, &streams[i], paths->items[i]);
        fds[STREAMS + i] = (struct pollfd){streams[i].request.fd, POLLIN, 0};
    }

    struct buf input = {0};
    for (size_t open = count; !fds[INTERRUPT].revents;) {
        for (size_t i = 0; i < count; i++) {
            if (fds[STREAMS + i].revents)
                request_read(&streams[i].request);
            if (streams[i].path && !pass_on(session, &streams[i])) {
                streams[i].path = NULL;
                fds[STREAMS + i].fd = -1;
                open--;
            }
        }
        if (on_line ? fds[INPUT].revents && !pass_input(session, &input, on_line, name) : !open)
            break;
        poll(fds, STREAMS + count, session->site ? TAIL_INTERVAL_MS : -1);
    }

    for (size_t i = 0; i < count; i++) {
        request_close(&streams[i].request);
        if (streams[i].tail)
            tail_close(streams[i].tail);
    }
    buf_free(&input);
    struct signalfd_siginfo heard;
    bool is_interrupted = read(fds[INTERRUPT].fd, &heard, sizeof heard) > 0;
    close(fds[INTERRUPT].fd);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return is_interrupted;
}
