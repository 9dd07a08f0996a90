#include "wire/client.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "wire/json_text.h"

enum { READ_SIZE = 64 << 10 };

bool client_await(const struct client *client, int fd, short events)
{
    uint64_t limit = client->patience_ms ? monotonic_ms() + client->patience_ms : UINT64_MAX;
    if (client->deadline_ms && client->deadline_ms < limit)
        limit = client->deadline_ms;
    for (uint64_t now; (now = monotonic_ms()) < limit;) {
        struct pollfd watched = {.fd = fd, .events = events};
        int ready = poll(&watched, 1, limit - now > INT_MAX ? INT_MAX : (int)(limit - now));
        if (ready > 0 || (ready < 0 && errno != EINTR))
            return true;
    }
    return false;
}

void client_send(struct client *client, json_t *request)
{
    struct buf out = {0};
    frame_append_json(&out, FRAME_REQUEST, request);
    while (out.length && client_await(client, client->fd, POLLOUT)) {
        ssize_t sent = send(client->fd, out.data, out.length, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0)
            buf_consume(&out, (size_t)sent);
        else if (errno != EAGAIN && errno != EINTR)
            break; /* the daemon may have said why before it hung up */
    }
    buf_free(&out);
}

static enum reply_kind broken(struct client *client, const char *why)
{
    buf_puts(&client->error, why);
    return REPLY_BROKEN;
}

static enum reply_kind decode(struct client *client, const struct frame *frame, json_t **reply)
{
    *reply = json_loadb(frame->payload, frame->size, JSON_ALLOW_NUL, NULL);
    buf_consume(&client->in, FRAME_HEADER_SIZE + frame->size);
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
        switch (frame_parse(client->in.data, client->in.length, REPLY_SIZE_MAX, &frame)) {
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
        if (!client_await(client, client->fd, POLLIN)) {
            buf_puts(&client->error, "timed out");
            return REPLY_TIMED_OUT;
        }
        ssize_t got = read(client->fd, buf_reserve(&client->in, READ_SIZE), READ_SIZE);
        if (got > 0)
            buf_commit(&client->in, (size_t)got);
        else if (got == 0 || (errno != EINTR && errno != EAGAIN))
            return broken(client, "the daemon went away before it had answered");
    }
}

bool client_has_reply(const struct client *client)
{
    struct frame frame;
    return frame_parse(client->in.data, client->in.length, REPLY_SIZE_MAX, &frame) != FRAME_PARTIAL;
}

void client_close(struct client *client)
{
    if (client->fd >= 0)
        close(client->fd);
    client->fd = -1;
    buf_free(&client->in);
    buf_free(&client->error);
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
    struct buf text = {0};
    buf_append_json(&text, value);
    frame_append(out, type, text.data, text.length);
    buf_free(&text);
    json_decref(value);
}
