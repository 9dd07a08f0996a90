#include "daemon/launch/errand.h"

#include <errno.h>
#include <fcntl.h>

#include "base/signals.h"
#include "os/fd.h"

enum { READ_BYTES = 64 * 1024 };

struct errand {
    struct children *children;
    struct child *child;
    struct watch pipe;
    struct buf output;
    errand_handler *handler;
    void *context;
};

void errand_cancel(struct errand *errand)
{
    if (errand->child)
        child_disown(errand->child);
    watch_close(&errand->pipe);
    buf_free(&errand->output);
    free(errand);
}

static void on_output(struct watch *watch)
{
    struct errand *errand = CONTAINER_OF(watch, struct errand, pipe);
    char bytes[READ_BYTES];
    ssize_t size = read(watch->fd, bytes, sizeof bytes);
    if (size == 0)
        watch_close(watch);
    if (size <= 0)
        return;
    size_t kept = size < ERRAND_OUTPUT_BYTES ? (size_t)size : ERRAND_OUTPUT_BYTES;
    buf_append(&errand->output, bytes + size - kept, kept);
    if (errand->output.length > ERRAND_OUTPUT_BYTES)
        buf_consume(&errand->output, errand->output.length - ERRAND_OUTPUT_BYTES);
}

static void on_exited(void *context, struct exit_status status)
{
    struct errand *errand = context;
    char failure[48];
    if (status.signal)
        snprintf(failure, sizeof failure, "killed by SIG%s", signal_name(status.signal));
    else
        snprintf(failure, sizeof failure, "exit %d", status.code);
    if (errand->pipe.fd >= 0)
        on_output(&errand->pipe);

    char *output = buf_take(&errand->output);
    errand_handler *handler = errand->handler;
    void *handler_context = errand->context;
    errand_cancel(errand);
    handler(handler_context, status.signal || status.code ? failure : NULL, output);
    free(output);
}

/* Returns the write end, or a negative errno. */
static int open_pipe(struct errand *errand, const struct user *user)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    if (user)
        (void)!fchown(ends[1], user->uid, user->gid);
    int error = watch_open(errand->children->loop, &errand->pipe, ends[0], UV_READABLE, on_output);
    if (error)
        close(ends[1]);
    return error ? error : ends[1];
}

struct errand *errand_start(struct children *children, struct spawn_request request,
                            errand_handler *handler, void *context, struct buf *error)
{
    static const struct child_handlers handlers = {.on_exit = on_exited};
    struct errand *errand = xmalloc(sizeof *errand);
    *errand = (struct errand){
        .children = children, .pipe = NO_WATCH, .handler = handler, .context = context};

    int output = open_pipe(errand, request.user);
    int failure;
    if (output < 0) {
        buf_printf(error, "cannot make a pipe: %s", strerror(-output));
        failure = -output;
    } else {
        const int descriptors[] = {-1, output, output};
        request.descriptors = descriptors;
        request.descriptor_count = COUNT_OF(descriptors);
        errand->child = child_start(children, request, 0, &handlers, errand, error);
        failure = errno;
        close(output);
    }
    if (errand->child)
        return errand;
    errand_cancel(errand);
    errno = failure;
    return NULL;
}
