#include "nats/conduit.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { READ_SIZE = 64 * 1024 };

struct conduit conduit_on(int from, int to)
{
    /* A terminal is shared with the shell, which would be left with the flag. */
    if (!isatty(to))
        fcntl(to, F_SETFL, fcntl(to, F_GETFL) | O_NONBLOCK);
    return (struct conduit){.from = from, .to = to};
}

void conduit_close(struct conduit *conduit)
{
    if (conduit->from >= 0)
        close(conduit->from);
    buf_free(&conduit->in);
    buf_free(&conduit->out);
    *conduit = (struct conduit){.from = -1, .to = -1};
}

void conduit_watch(struct conduit *conduit, bool wants_input, struct pollfd fds[2])
{
    struct buf *out = &conduit->out;
    ssize_t size = out->length > 0 ? write(conduit->to, out->data, out->length) : 0;
    if (size > 0)
        buf_consume(out, (size_t)size);
    else if (size < 0 && errno != EAGAIN && errno != EINTR)
        conduit->is_deaf = true;
    /* A hang-up is reported whatever is asked for. */
    fds[0] = (struct pollfd){wants_input && !conduit->has_ended ? conduit->from : -1, POLLIN, 0};
    fds[1] = (struct pollfd){conduit->to, out->length > 0 ? POLLOUT : 0, 0};
}

void conduit_read(struct conduit *conduit, const struct pollfd fds[2])
{
    conduit->is_deaf |= (fds[1].revents & ~POLLOUT) != 0;
    if (!fds[0].revents)
        return;
    ssize_t size = read(conduit->from, buf_reserve(&conduit->in, READ_SIZE), READ_SIZE);
    if (size > 0)
        buf_commit(&conduit->in, (size_t)size);
    else if (size == 0 || (errno != EAGAIN && errno != EINTR))
        conduit->has_ended = true;
}

bool conduit_take_frame(struct conduit *conduit, struct wire_message *message)
{
    struct frame frame;
    enum frame_status status =
        frame_parse(conduit->in.data, conduit->in.length, MESSAGE_MAX_PAYLOAD, &frame);
    if (status == FRAME_WHOLE && message_parse(&frame, message)) {
        buf_consume(&conduit->in, FRAME_HEADER_SIZE + frame.size);
        return true;
    }
    if (status != FRAME_PARTIAL)
        conduit->is_garbled = conduit->is_deaf = true;
    return false;
}
