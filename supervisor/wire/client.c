#include "wire/client.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

/* The larger size is for the rest of a large frame. */
enum { READ_SIZE = 64 << 10, LARGE_READ_SIZE = 256 << 10 };

struct client client_on_stdio(void)
{
    /* A terminal is shared with the shell, which would be left with the flag. */
    if (!isatty(STDOUT_FILENO))
        fcntl(STDOUT_FILENO, F_SETFL, fcntl(STDOUT_FILENO, F_GETFL) | O_NONBLOCK);
    return (struct client){.fd = STDIN_FILENO, .is_stdio = true};
}

void client_close(struct client *client)
{
    if (client->fd >= 0)
        close(client->fd);
    buf_free(&client->in);
    buf_free(&client->out);
    buf_free(&client->error);
    *client = (struct client){
        .fd = -1, .deadline_ms = client->deadline_ms, .patience_ms = client->patience_ms};
}

/* ---- Without waiting ---- */

static bool is_failure(ssize_t result)
{
    return result < 0 && errno != EAGAIN && errno != EINTR;
}

void client_write(struct client *client)
{
    struct buf *out = &client->out;
    if (!out->length || client->is_deaf)
        return;
    ssize_t size = client->is_stdio
                       ? write(STDOUT_FILENO, out->data, out->length)
                       : send(client->fd, out->data, out->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    client->is_deaf = is_failure(size);
    if (size > 0)
        buf_consume(out, (size_t)size);
}

bool client_read(struct client *client)
{
    size_t most = client->in.length < READ_SIZE ? READ_SIZE : LARGE_READ_SIZE;
    char *room = buf_reserve(&client->in, most);
    ssize_t size = client->is_stdio ? read(client->fd, room, most)
                                    : recv(client->fd, room, most, MSG_DONTWAIT);
    client->has_ended |= size == 0 || is_failure(size);
    if (size > 0)
        buf_commit(&client->in, (size_t)size);
    return size > 0;
}

bool client_has_frame(const struct client *client, size_t max_payload)
{
    struct frame frame;
    return frame_parse(client->in.data, client->in.length, max_payload, &frame) != FRAME_PARTIAL;
}

enum frame_status client_take_frame(struct client *client, size_t max_payload, struct frame *frame)
{
    enum frame_status status = frame_parse(client->in.data, client->in.length, max_payload, frame);
    if (status == FRAME_WHOLE)
        buf_consume(&client->in, FRAME_HEADER_SIZE + frame->size);
    return status;
}

void client_give_up(struct client *client)
{
    client->is_garbled = client->is_deaf = client->has_ended = true;
    buf_clear(&client->in);
}

bool client_take_message(struct client *client, struct wire_message *message)
{
    struct frame frame;
    enum frame_status status = client_take_frame(client, MESSAGE_MAX_PAYLOAD, &frame);
    if (status == FRAME_WHOLE && message_parse(&frame, message))
        return true;
    if (status != FRAME_PARTIAL)
        client_give_up(client);
    return false;
}

/* ---- In a program's own poll() ---- */

void client_watch(struct client *client, bool wants_input, struct pollfd fds[2])
{
    client_write(client);
    int to = client->is_stdio ? STDOUT_FILENO : client->fd;
    fds[0] = (struct pollfd){wants_input && !client->has_ended ? client->fd : -1, POLLIN, 0};
    /* A hang-up is reported whatever is asked for. */
    fds[1] = (struct pollfd){client->is_deaf ? -1 : to, client->out.length ? POLLOUT : 0, 0};
}

void client_handle(struct client *client, const struct pollfd fds[2])
{
    client->is_deaf |= (fds[1].revents & ~POLLOUT) != 0;
    if (fds[0].revents)
        client_read(client);
}

/* ---- Waiting ---- */

static uint64_t limit_of(const struct client *client)
{
    uint64_t limit = client->patience_ms ? monotonic_ms() + client->patience_ms : UINT64_MAX;
    return client->deadline_ms && client->deadline_ms < limit ? client->deadline_ms : limit;
}

int client_ms_left(const struct client *client)
{
    uint64_t now = monotonic_ms(), left = client->deadline_ms > now ? client->deadline_ms - now : 0;
    return client->deadline_ms && left < INT_MAX ? (int)left : -1;
}

/* False if that time came first. */
static bool poll_until(struct pollfd *fds, size_t count, uint64_t limit)
{
    for (uint64_t now; (now = monotonic_ms()) < limit;) {
        int ready = poll(fds, count, limit - now > INT_MAX ? INT_MAX : (int)(limit - now));
        if (ready > 0 || (ready < 0 && errno != EINTR))
            return true;
    }
    return false;
}

bool client_await(const struct client *client, int fd, short events)
{
    return poll_until(&(struct pollfd){fd, events, 0}, 1, limit_of(client));
}

void client_drain(struct client *client)
{
    while (client->out.length && !client->is_deaf && client_await(client, client->fd, POLLOUT))
        client_write(client);
}

enum client_news client_wait(struct client *client, int other, int ms)
{
    if (client->has_ended)
        return CLIENT_LOST;
    size_t unsent = client->out.length;
    struct pollfd fds[] = {{0}, {0}, {other, POLLIN, 0}};
    client_watch(client, true, fds);
    /* The caller may have been waiting for room to queue more. */
    if (client->out.length < unsent)
        ms = 0;
    uint64_t limit = limit_of(client), now = monotonic_ms();
    if (now >= limit)
        return CLIENT_TIMED_OUT;
    if (ms >= 0 && (uint64_t)ms < limit - now)
        poll(fds, COUNT_OF(fds), ms);
    else if (!poll_until(fds, COUNT_OF(fds), limit))
        return CLIENT_TIMED_OUT;
    client_handle(client, fds);
    return client->has_ended ? CLIENT_LOST : fds[2].revents ? CLIENT_INPUT : CLIENT_NOTHING_MORE;
}
