#include "channel.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "wire/connect.h"

/* Each buffer counts as unfinished work while it holds anything. */
struct channel {
    struct coppice *runtime;
    bool inherited;

    /* Changed under the runtime's lock. */
    atomic_int fd;
    struct buf queued;
    bool changed;   /* the sender has yet to hear of a new or lost connection */
    int offered_fd; /* its descriptor for the new one */

    /* The sender's own, so that it never writes to a descriptor that the receiver has closed. */
    int sending_fd;
    struct buf sending;
};

struct channel *channel_new(struct coppice *runtime)
{
    struct channel *channel = xcalloc(1, sizeof *channel);
    channel->runtime = runtime;
    channel->fd = channel->offered_fd = channel->sending_fd = -1;
    return channel;
}

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

void channel_free(struct channel *channel)
{
    close_if_open(channel->fd);
    close_if_open(channel->offered_fd);
    close_if_open(channel->sending_fd);
    buf_free(&channel->queued);
    buf_free(&channel->sending);
    free(channel);
}

static int adopt(struct channel *channel, int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    int error = copy < 0 ? error_set(-errno, "cannot make a descriptor: %s", strerror(errno))
                         : agent_watch(channel->runtime->agents, AGENT_RECEIVER, fd, EPOLLIN);
    if (error < 0) {
        close_if_open(copy);
        close(fd);
        return error;
    }
    channel->fd = fd;
    channel->offered_fd = copy;
    channel->changed = true;
    return 0;
}

int channel_inherit(struct channel *channel)
{
    const char *text = getenv(CHANNEL_VARIABLE);
    if (!text)
        return 0;
    char *end;
    long fd = strtol(text, &end, 10);
    struct stat status;
    if (*end || end == text || fd < 0 || fd > INT_MAX || fstat((int)fd, &status) < 0 ||
        !S_ISSOCK(status.st_mode))
        return error_set(-EBADF, "%s=%s names no open socket; a wrapper must pass it on",
                         CHANNEL_VARIABLE, text);
    /* The channel is this runtime's alone: not a child's, nor a second runtime's. */
    unsetenv(CHANNEL_VARIABLE);
    fcntl((int)fd, F_SETFD, FD_CLOEXEC);
    channel->inherited = true;
    return adopt(channel, (int)fd);
}

bool channel_is_inherited(const struct channel *channel)
{
    return channel->inherited;
}

int channel_check_inherited(const struct channel *channel, const char *deed)
{
    if (channel->inherited)
        return 0;
    return error_set(-ENOTCONN, "only a worker that Coppice runs with `protocol = library` can %s",
                     deed);
}

int channel_fd(const struct channel *channel)
{
    return channel->fd;
}

int channel_connect(struct channel *channel)
{
    if (channel->fd >= 0)
        return 0;
    if (channel->inherited)
        return error_set(-ENOTCONN, "the channel to Coppice is closed");
    const struct coppice_options *options = &channel->runtime->options;
    struct wire_target target = {.socket = options->socket, .config = options->config};
    struct buf why = {0};
    int fd = wire_connect(&target, &why);
    int result = fd < 0 ? error_set(-ENOTCONN, "%s", buf_text(&why)) : adopt(channel, fd);
    buf_free(&why);
    return result;
}

static void consume(struct channel *channel, struct buf *buf, size_t size)
{
    buf_consume(buf, size);
    buf_slacken(buf);
    if (size && !buf->length)
        runtime_end_work(channel->runtime);
}

void channel_hang_up(struct channel *channel)
{
    agent_unwatch(channel->runtime->agents, AGENT_RECEIVER, channel->fd);
    close(channel->fd);
    close_if_open(channel->offered_fd);
    channel->fd = channel->offered_fd = -1;
    channel->changed = true;
    consume(channel, &channel->queued, channel->queued.length);
    agent_nudge(channel->runtime->agents, AGENT_SENDER);
}

void channel_queue(struct channel *channel, const struct wire_message *message)
{
    if (channel->fd < 0)
        return;
    if (!channel->queued.length)
        runtime_begin_work(channel->runtime);
    message_append(&channel->queued, message);
}

static _Thread_local struct channel *corked;

void channel_cork(struct channel *channel)
{
    corked = channel;
}

void channel_uncork(struct channel *channel)
{
    corked = NULL;
    runtime_lock(channel->runtime);
    bool has_queued = channel->queued.length > 0;
    runtime_unlock(channel->runtime);
    if (has_queued)
        agent_nudge(channel->runtime->agents, AGENT_SENDER);
}

void channel_send(struct channel *channel, const struct wire_message *message)
{
    runtime_lock(channel->runtime);
    channel_queue(channel, message);
    runtime_unlock(channel->runtime);
    if (corked != channel)
        agent_nudge(channel->runtime->agents, AGENT_SENDER);
}

void channel_answer(struct channel *channel, uint64_t id, const struct coppice_result *result)
{
    struct wire_message answer = {.type = MESSAGE_REPLY, .id = id, .body = to_wire(result->body)};
    bool too_large = answer.body.size > MESSAGE_MAX_BODY;
    if (too_large)
        answer.body = bytes_of("the reply is larger than 16 MB, the most that one may be");
    if (too_large || result->error) {
        answer.type = MESSAGE_FAILURE;
        answer.code = FAULT_REFUSED;
    }
    channel_send(channel, &answer);
}

static void take_queued(struct channel *channel)
{
    runtime_lock(channel->runtime);
    if (channel->changed) {
        consume(channel, &channel->sending, channel->sending.length);
        if (channel->sending_fd >= 0)
            agent_unwatch(channel->runtime->agents, AGENT_SENDER, channel->sending_fd);
        close_if_open(channel->sending_fd);
        channel->sending_fd = channel->offered_fd;
        channel->offered_fd = -1;
        channel->changed = false;
    }
    if (!channel->sending.length) {
        struct buf empty = channel->sending;
        channel->sending = channel->queued;
        channel->queued = empty;
    }
    runtime_unlock(channel->runtime);
}

int sender_step(struct coppice *runtime, bool nudged)
{
    struct channel *channel = runtime->channel;
    struct buf *sending = &channel->sending;
    bool is_remainder = sending->length > 0;
    if (nudged)
        take_queued(channel);
    if (!sending->length)
        return 0;

    ssize_t sent =
        send(channel->sending_fd, sending->data, sending->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    bool is_broken = sent < 0 && errno != EAGAIN && errno != EINTR;
    if (sent > 0)
        consume(channel, sending, (size_t)sent);
    if (!is_broken && sending->length)
        is_broken = agent_watch(runtime->agents, AGENT_SENDER, channel->sending_fd,
                                EPOLLOUT | EPOLLONESHOT) < 0;
    if (is_broken) {
        /* The receiver then reads the end of the stream, and reports it. */
        shutdown(channel->sending_fd, SHUT_RDWR);
        consume(channel, sending, sending->length);
    }
    /* More may have been queued while the socket was full. */
    if (is_remainder && !sending->length)
        agent_nudge(runtime->agents, AGENT_SENDER);
    return sent > 0;
}
