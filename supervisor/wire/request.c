/* Control requests and their replies, in JSON. Apart from client.c, which needs no jansson. */
#include <string.h>

#include "wire/client.h"
#include "wire/json_text.h"

void client_send(struct client *client, json_t *request)
{
    frame_append_json(&client->out, FRAME_REQUEST, request);
    client_drain(client);
}

static enum reply_kind broken(struct client *client, const char *why)
{
    buf_puts(&client->error, why);
    return REPLY_BROKEN;
}

static enum reply_kind decode(struct client *client, const struct frame *frame, json_t **reply)
{
    *reply = json_loadb(frame->payload, frame->size, JSON_ALLOW_NUL, NULL);
    if (json_is_object(*reply) && (frame->type == FRAME_ITEM || frame->type == FRAME_RESULT))
        return frame->type == FRAME_ITEM ? REPLY_ITEM : REPLY_RESULT;
    json_decref(*reply);
    *reply = NULL;
    return broken(client, "the daemon's reply makes no sense; is this a Coppice socket?");
}

enum reply_kind client_receive(struct client *client, json_t **reply)
{
    *reply = NULL;
    buf_clear(&client->error);
    for (;;) {
        struct frame frame;
        switch (client_take_frame(client, REPLY_SIZE_MAX, &frame)) {
        case FRAME_WHOLE:
            return decode(client, &frame, reply);
        case FRAME_TOO_LARGE:
            return broken(client, "the daemon's reply is too large; is this a Coppice socket?");
        case FRAME_OTHER_VERSION:
            return broken(client, "the daemon speaks another version of the protocol; use the "
                                  "client that came with it, or restart it");
        case FRAME_PARTIAL:
            break;
        }
        enum client_news news = client_wait(client, -1, -1);
        if (news == CLIENT_LOST)
            return broken(client, "the daemon went away before it had answered");
        if (news == CLIENT_TIMED_OUT) {
            buf_puts(&client->error, "timed out");
            return REPLY_TIMED_OUT;
        }
    }
}

/* They come with the first byte. The kernel closes those for which there is no room. */
void client_receive_descriptors(struct client *client, int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fds[i] = -1;
    struct msghdr message = {.msg_iov = &(struct iovec){buf_reserve(&client->in, 1), 1},
                             .msg_iovlen = 1,
                             .msg_control = xcalloc(1, CMSG_SPACE(count * sizeof *fds)),
                             .msg_controllen = (socklen_t)CMSG_LEN(count * sizeof *fds)};
    if (client_await(client, client->fd, POLLIN) &&
        recvmsg(client->fd, &message, MSG_CMSG_CLOEXEC) == 1) {
        buf_commit(&client->in, 1);
        const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        if (header && header->cmsg_type == SCM_RIGHTS)
            memcpy(fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    }
    free(message.msg_control);
}

bool client_has_reply(const struct client *client)
{
    return client_has_frame(client, REPLY_SIZE_MAX);
}

const char *reply_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

int64_t reply_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool reply_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

double reply_real(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

bool item_is(const json_t *item, const char *kind)
{
    return strcmp(reply_text(item, "kind"), kind) == 0;
}

void frame_append_json(struct buf *out, uint8_t type, json_t *value)
{
    size_t start = out->length;
    frame_append_blank(out, type, 0);
    buf_append_json(out, value);
    frame_extend(out, start);
    json_decref(value);
}
