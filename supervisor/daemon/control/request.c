#include "daemon/control/request.h"

#include <errno.h>

#include "base/socket.h"
#include "daemon/control/connection.h"
#include "daemon/json.h"
#include "wire/client.h"

bool request_is_open(const struct request *request)
{
    return request->phase == PHASE_SERVING || request->phase == PHASE_LINGERING;
}

enum frame_status connection_next_frame(const struct request *request, struct frame *frame)
{
    return frame_parse(request->in.data, request->in.length, REQUEST_SIZE_MAX, frame);
}

bool connection_has_message(const struct request *request)
{
    return frame_peek_type(request->in.data, request->in.length) >= FRAME_FIRST_MESSAGE_TYPE;
}

static bool needs_input(const struct request *request)
{
    struct frame frame;
    return connection_next_frame(request, &frame) == FRAME_PARTIAL &&
           !connection_has_message(request);
}

/* Whatever there is to do waits for the socket to be writable, and so for the loop's next turn. */
void connection_watch(struct request *request)
{
    /* With nothing else to wait for, libuv reports a hang-up as priority data. */
    int interest = UV_PRIORITIZED;
    if (request->out.length || request->produce || request->phase == PHASE_PARTING)
        interest |= UV_WRITABLE;
    else if (request->phase == PHASE_AWAITING)
        interest |= needs_input(request) ? UV_READABLE : UV_WRITABLE;
    if (interest != request->interest && request->phase != PHASE_CLOSED)
        uv_poll_start(&request->poll, interest, request->server->on_ready);
    request->interest = interest;
}

bool connection_flush(struct request *request)
{
    request->unflushed = 0;
    if (!request->out.length)
        return true;
    ssize_t sent = send(request->fd, request->out.data, request->out.length, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN || errno == EINTR;
    buf_consume(&request->out, (size_t)sent);
    request->server->queued -= (size_t)sent;
    if (!request->out.length)
        buf_free(&request->out);
    return true;
}

static void note_queued(struct request *request, size_t size)
{
    request->unflushed += size;
    request->server->queued += size;
    /* One step of a big tree can say more than the backlog holds. */
    if (request->unflushed > 2 * BATCH_SIZE)
        connection_flush(request);
    connection_watch(request);
}

static void enqueue(struct request *request, uint8_t type, json_t *value)
{
    size_t before = request->out.length;
    frame_append_json(&request->out, type, value);
    note_queued(request, request->out.length - before);
}

void connection_tell_of_losses(struct request *request)
{
    if (!request->lost)
        return;
    json_t *item = json_pack("{ss sI}", "kind", "lost", "count", (json_int_t)request->lost);
    request->lost = 0;
    enqueue(request, FRAME_ITEM, item);
}

void connection_end_request(struct request *request, enum phase next)
{
    void (*release)(void *) = request->release;
    request->server->lingering -= request->phase == PHASE_LINGERING;
    request->phase = next;
    request->may_resume = false;
    request->release = request->produce = NULL;
    connection_watch(request);
    if (release)
        release(request->state);
}

json_t *request_body(const struct request *request)
{
    return request->body;
}

json_t *request_names(const struct request *request)
{
    return json_object_get(request->body, "names");
}

const char *request_text(const struct request *request, const char *key)
{
    return json_string_value(json_object_get(request->body, key));
}

bool request_flag(const struct request *request, const char *key)
{
    return json_is_true(json_object_get(request->body, key));
}

int64_t request_number(const struct request *request, const char *key, int64_t fallback)
{
    const json_t *value = json_object_get(request->body, key);
    return json_is_integer(value) ? json_integer_value(value) : fallback;
}

void request_send(struct request *request, json_t *item)
{
    connection_tell_of_losses(request);
    enqueue(request, FRAME_ITEM, item);
}

size_t request_room(const struct request *request)
{
    /* Once behind, it must catch up, so that it gets one gap and not a thousand. */
    if (request->lost)
        return 0;
    size_t limit = request->server->queued > ALL_BACKLOGS_MAX ? 2 * BATCH_SIZE : BACKLOG_MAX;
    return request->out.length < limit ? limit - request->out.length : 0;
}

void request_send_frames(struct request *request, const char *frames, size_t size)
{
    buf_append(&request->out, frames, size);
    note_queued(request, size);
}

void request_skip(struct request *request, size_t count)
{
    request->lost += count;
    if (!request->out.length)
        connection_tell_of_losses(request);
}

void request_finish(struct request *request, json_t *result)
{
    if (!result)
        result = json_object();
    if (!json_object_get(result, "code"))
        put_number(result, "code", OUTCOME_DONE);
    connection_tell_of_losses(request);
    enqueue(request, FRAME_RESULT, result);
    connection_end_request(request, PHASE_AWAITING);
}

void request_finish_with(struct request *request, const int *fds, size_t count)
{
    request_finish(request, NULL);
    if (socket_send_with(request->fd, (struct bytes){request->out.data, 1}, fds, count, 0) == 1) {
        buf_consume(&request->out, 1);
        request->server->queued--;
    }
}

void request_fail(struct request *request, enum outcome code, const char *format, ...)
{
    struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    json_t *result = json_object();
    put_number(result, "code", code);
    put_buf(result, "error", &text);
    buf_free(&text);
    request_finish(request, result);
}

void request_hold(struct request *request, void (*release)(void *state), void *state)
{
    request->release = release;
    request->state = state;
}

void request_stream(struct request *request, void (*produce)(void *state))
{
    request->produce = produce;
    connection_watch(request);
}

bool request_may_linger(struct request *request)
{
    /* The rest of the places are kept for short requests. */
    struct server *server = request->server;
    if (server->lingering >= server->capacity - server->capacity / 8) {
        request_fail(request, OUTCOME_FAILED,
                     "%zu clients are waiting or following already; end some of them first",
                     server->lingering);
        return false;
    }
    server->lingering += request->phase != PHASE_LINGERING;
    request->phase = PHASE_LINGERING;
    request_let_resume(request);
    return true;
}

void request_let_resume(struct request *request)
{
    request->may_resume = true;
}

bool request_is_resumed(const struct request *request)
{
    return request->is_resumed;
}
