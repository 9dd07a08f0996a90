#include "keeper/relay.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/socket.h"

enum { READ_BYTES = 4096 };

/* The text follows it. */
struct header {
    int32_t kind, pid, value;
    uint32_t pipe, stays_down, text_size;
    uint64_t number;
    int64_t main;
    uint64_t main_started;
};

union enclosure {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

void relay_queue(struct relay *relay, struct relay_message message)
{
    struct header header = {(int32_t)message.kind, message.pid,        message.value,
                            message.pipe,          message.stays_down, (uint32_t)message.text.size,
                            message.number,        message.main,       message.main_started};
    buf_append(&relay->out, &header, sizeof header);
    buf_append(&relay->out, message.text.data, message.text.size);
}

void relay_make_room(struct relay *relay)
{
    buf_reserve(&relay->out, sizeof(struct header));
}

/* Returns whether anything went. */
static bool send_some(struct relay *relay, int descriptor, int flags)
{
    ssize_t sent =
        socket_send_with(relay->fd, bytes_in(&relay->out), &descriptor, descriptor >= 0, flags);
    if (sent > 0)
        buf_consume(&relay->out, (size_t)sent);
    else if (errno == EPIPE || errno == ECONNRESET || errno == EBADF)
        buf_clear(&relay->out);
    return sent > 0;
}

void relay_flush(struct relay *relay)
{
    if (relay->out.length)
        send_some(relay, -1, MSG_DONTWAIT);
}

void relay_send(struct relay *relay, int descriptor)
{
    while (relay->out.length) {
        if (send_some(relay, descriptor, 0))
            descriptor = -1;
        else
            poll(NULL, 0, 1); /* The kernel is short of memory, or has too many in flight. */
    }
}

static ssize_t receive_some(struct relay *relay)
{
    union enclosure enclosure;
    struct msghdr message = {.msg_iov =
                                 &(struct iovec){buf_reserve(&relay->in, READ_BYTES), READ_BYTES},
                             .msg_iovlen = 1,
                             .msg_control = &enclosure,
                             .msg_controllen = sizeof enclosure};
    ssize_t size = recvmsg(relay->fd, &message, MSG_DONTWAIT);
    if (size <= 0)
        return size;
    buf_commit(&relay->in, (size_t)size);
    int descriptor = -1;
    if (CMSG_FIRSTHDR(&message))
        memcpy(&descriptor, CMSG_DATA(&enclosure.header), sizeof descriptor);
    if (descriptor >= 0 || (message.msg_flags & MSG_CTRUNC))
        VEC_PUSH(&relay->descriptors, descriptor);
    return size;
}

bool relay_fill(struct relay *relay)
{
    ssize_t size = receive_some(relay);
    return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

bool relay_next(struct relay *relay, struct relay_message *message)
{
    struct header header;
    if (relay->in.length < sizeof header)
        return false;
    memcpy(&header, relay->in.data, sizeof header);
    if (relay->in.length - sizeof header < header.text_size)
        return false;
    *message = (struct relay_message){(enum relay_kind)header.kind,
                                      header.pid,
                                      header.value,
                                      header.pipe,
                                      header.stays_down,
                                      header.number,
                                      {relay->in.data + sizeof header, header.text_size},
                                      (int)header.main,
                                      header.main_started};
    buf_consume(&relay->in, sizeof header + header.text_size);
    return true;
}

int relay_take_descriptor(struct relay *relay)
{
    if (!relay->descriptors.count)
        return -1;
    int descriptor = relay->descriptors.items[relay->descriptors_taken++];
    if (relay->descriptors_taken == relay->descriptors.count)
        relay->descriptors.count = relay->descriptors_taken = 0;
    return descriptor;
}

void relay_close(struct relay *relay)
{
    while (relay->descriptors.count) {
        int descriptor = relay_take_descriptor(relay);
        fd_close(&descriptor);
    }
    VEC_FREE(&relay->descriptors);
    fd_close(&relay->fd);
    buf_free(&relay->in);
    buf_free(&relay->out);
}
