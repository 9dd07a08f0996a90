#include "os/relay.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "os/fd.h"

void relay_queue(struct relay *relay, struct relay_message message)
{
    buf_append(&relay->out, &message, sizeof message);
}

void relay_flush(struct relay *relay)
{
    if (!relay->out.length)
        return;
    ssize_t sent = send(relay->fd, relay->out.data, relay->out.length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0)
        buf_consume(&relay->out, (size_t)sent);
    else if (errno == EPIPE || errno == ECONNRESET)
        buf_clear(&relay->out);
}

bool relay_fill(struct relay *relay)
{
    char bytes[4096];
    ssize_t size;
    while ((size = recv(relay->fd, bytes, sizeof bytes, MSG_DONTWAIT)) > 0)
        buf_append(&relay->in, bytes, (size_t)size);
    return size < 0 && errno != ECONNRESET;
}

bool relay_next(struct relay *relay, struct relay_message *message)
{
    if (relay->in.length < sizeof *message)
        return false;
    memcpy(message, relay->in.data, sizeof *message);
    buf_consume(&relay->in, sizeof *message);
    return true;
}

void relay_close(struct relay *relay)
{
    fd_close(&relay->fd);
    buf_free(&relay->in);
    buf_free(&relay->out);
}
