#include "daemon/launch/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/signals.h"

enum { READ_BYTES = 64 * 1024 };

struct helper {
    struct children *children;
    struct child *child;
    struct watch pipe;
    struct buf output;
    helper_handler *handler;
    void *context;
};

void helper_cancel(struct helper *helper)
{
    if (helper->child)
        child_disown(helper->child);
    watch_close(&helper->pipe);
    buf_free(&helper->output);
    free(helper);
}

static void on_output(struct watch *watch)
{
    struct helper *helper = CONTAINER_OF(watch, struct helper, pipe);
    char bytes[READ_BYTES];
    ssize_t size = read(watch->fd, bytes, sizeof bytes);
    if (size == 0)
        watch_close(watch);
    if (size <= 0)
        return;
    size_t kept = size < HELPER_OUTPUT_BYTES ? (size_t)size : HELPER_OUTPUT_BYTES;
    buf_append(&helper->output, bytes + size - kept, kept);
    if (helper->output.length > HELPER_OUTPUT_BYTES)
        buf_consume(&helper->output, helper->output.length - HELPER_OUTPUT_BYTES);
}

static void on_exited(void *context, struct exit_status status)
{
    struct helper *helper = context;
    char failure[48];
    if (status.signal)
        snprintf(failure, sizeof failure, "killed by SIG%s", signal_name(status.signal));
    else
        snprintf(failure, sizeof failure, "exit %d", status.code);
    if (helper->pipe.fd >= 0)
        on_output(&helper->pipe);

    char *output = buf_take(&helper->output);
    helper_handler *handler = helper->handler;
    void *handler_context = helper->context;
    helper_cancel(helper);
    handler(handler_context, status.signal || status.code ? failure : NULL, output);
    free(output);
}

/* Returns the write end, or a negative errno. */
static int open_pipe(struct helper *helper, const struct user *user)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    if (user)
        (void)!fchown(ends[1], user->uid, user->gid);
    int error = watch_open(helper->children->loop, &helper->pipe, ends[0], UV_READABLE, on_output);
    if (error)
        close(ends[1]);
    return error ? error : ends[1];
}

struct helper *helper_start(struct children *children, struct spawn_request request,
                            helper_handler *handler, void *context, struct buf *error)
{
    static const struct child_handlers handlers = {.on_exit = on_exited};
    struct helper *helper = xmalloc(sizeof *helper);
    *helper = (struct helper){
        .children = children, .pipe = NO_WATCH, .handler = handler, .context = context};

    int output = open_pipe(helper, request.user);
    int failure;
    if (output < 0) {
        buf_printf(error, "cannot make a pipe: %s", strerror(-output));
        failure = -output;
    } else {
        const int descriptors[] = {-1, output, output};
        request.descriptors = descriptors;
        request.descriptor_count = COUNT_OF(descriptors);
        helper->child = child_start(children, request, NULL, &handlers, helper, error);
        failure = errno;
        close(output);
    }
    if (helper->child)
        return helper;
    helper_cancel(helper);
    errno = failure;
    return NULL;
}
