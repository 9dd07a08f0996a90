#include "daemon/control/server.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/list.h"
#include "base/record.h"
#include "daemon/control/connection.h"
#include "daemon/json.h"
#include "daemon/kept.h"
#include "wire/client.h"

enum {
    READ_SIZE = 16 << 10,
    BATCH_ITEMS = 64,
    SILENT_MS = 1000,
};

static void on_closed(uv_handle_t *handle)
{
    struct request *request = CONTAINER_OF(handle, struct request, poll);
    json_decref(request->body);
    buf_free(&request->in);
    buf_free(&request->out);
    free(request);
}

/* Leaves the descriptor open. */
static void forget(struct request *request)
{
    list_remove(&request->entry);
    request->server->count--;
    request->server->queued -= request->out.length;
    uv_close((uv_handle_t *)&request->poll, on_closed);
    connection_end_request(request, PHASE_CLOSED);
}

static void hang_up(struct request *request)
{
    forget(request);
    close(request->fd);
}

static void dismiss(struct request *request, enum outcome code, const char *why)
{
    request_fail(request, code, "%s", why);
    connection_flush(request);
    hang_up(request);
}

static bool is_list_of_strings(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!json_is_string(json_array_get(list, i)))
            return false;
    }
    return json_is_array(list);
}

static void dispatch(struct request *request, struct bytes body)
{
    json_error_t error;
    json_decref(request->body);
    request->body = json_loadb(body.data, body.size, 0, &error);
    request->phase = PHASE_SERVING;

    const char *name = request_text(request, "verb");
    const json_t *names = request_names(request);
    const struct verb *verb = request->server->verbs;
    while (name && verb->name && strcmp(verb->name, name) != 0)
        verb++;
    if (!request->body)
        request_fail(request, OUTCOME_USAGE, "the request is not JSON: %s", error.text);
    else if (!name)
        request_fail(request, OUTCOME_USAGE, "the request has no \"verb\"");
    else if (names && !is_list_of_strings(names))
        request_fail(request, OUTCOME_USAGE, "the request's \"names\" must be a list of strings");
    else if (!verb->name)
        request_fail(request, OUTCOME_USAGE, "coppice " COPPICE_VERSION " has no verb \"%.64s\"",
                     name);
    else if (standing_of(request->fd, request->server->group) != STANDING_OWNER &&
             !members_may(name, request))
        request_fail(request, OUTCOME_FAILED,
                     "only the tree's owner and root may do that; members of its socket_group may "
                     "inspect, start, stop, restart, signal and send messages");
    else
        verb->handler(request->server->context, request);
}

static size_t count_unfinished(const struct server *server)
{
    size_t size = 0;
    LIST_EACH (entry, &server->connections)
        size += CONTAINER_OF(entry, struct request, entry)->in.length;
    return size;
}

static void take_request(struct request *request)
{
    const struct server *server = request->server;
    if (connection_has_message(request)) {
        forget(request);
        server->adopt(server->context, request->fd, request->in.data, request->in.length);
        return;
    }
    struct frame frame;
    switch (connection_next_frame(request, &frame)) {
    case FRAME_PARTIAL:
        if (request->in.length < READ_SIZE || count_unfinished(server) <= ALL_REQUESTS_MAX)
            return;
        request_fail(request, OUTCOME_FAILED, "too many large requests are arriving; try again");
        break;
    case FRAME_WHOLE:
        if (frame.type == FRAME_REQUEST) {
            buf_consume(&request->in, FRAME_HEADER_SIZE + frame.size);
            request->is_resumed = false;
            dispatch(request, (struct bytes){frame.payload, frame.size});
            if (!request->in.length)
                buf_free(&request->in);
            return;
        }
        request_fail(request, OUTCOME_USAGE, "a frame of type %u is no request", frame.type);
        break;
    case FRAME_TOO_LARGE:
        request_fail(request, OUTCOME_USAGE,
                     "the request is over %d KB; name a group or a glob, not each worker",
                     REQUEST_SIZE_MAX >> 10);
        break;
    case FRAME_OTHER_VERSION:
        request_fail(request, OUTCOME_USAGE,
                     "coppice " COPPICE_VERSION " speaks version %d of the protocol, and this "
                     "client does not",
                     WIRE_VERSION);
        break;
    }
    request->phase = PHASE_PARTING;
}

/* False if the client is gone. */
static bool receive(struct request *request)
{
    char bytes[READ_SIZE];
    ssize_t got = read(request->fd, bytes, sizeof bytes);
    if (got > 0)
        buf_append(&request->in, bytes, (size_t)got);
    return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
}

static void note_activity(struct request *request)
{
    list_remove(&request->entry);
    list_append(&request->server->connections, &request->entry);
    request->active_at = uv_now(request->server->loop);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct request *request = CONTAINER_OF(poll, struct request, poll);
    if (status < 0 || ((events & UV_READABLE) && !receive(request))) {
        hang_up(request);
        return;
    }
    note_activity(request);
    if (request->phase == PHASE_AWAITING && !request->out.length)
        take_request(request);
    if (request->phase == PHASE_CLOSED)
        return;
    for (int i = 0; i < BATCH_ITEMS && request->produce && request->out.length < BATCH_SIZE; i++)
        request->produce(request->state);

    bool is_there = connection_flush(request) && !(events & UV_PRIORITIZED);
    if (!is_there || (request->phase == PHASE_PARTING && !request->out.length)) {
        hang_up(request);
        return;
    }
    if (!request->out.length)
        connection_tell_of_losses(request);
    connection_watch(request);
}

bool server_shed_silent(struct server *server)
{
    LIST_EACH (entry, &server->connections) {
        struct request *request = CONTAINER_OF(entry, struct request, entry);
        if (uv_now(server->loop) - request->active_at < SILENT_MS)
            break;
        if (!request_is_open(request)) {
            dismiss(request, OUTCOME_FAILED, "coppice is out of descriptors; connect again");
            return true;
        }
    }
    return false;
}

/* A newcomer is never refused, or silent clients could lock an operator out. */
static void make_room(struct server *server, const struct request *newcomer)
{
    static const enum phase expendable[] = {PHASE_PARTING, PHASE_AWAITING, PHASE_SERVING};
    for (size_t i = 0; i < COUNT_OF(expendable); i++) {
        LIST_EACH (entry, &server->connections) {
            struct request *request = CONTAINER_OF(entry, struct request, entry);
            if (request->phase == expendable[i] && request != newcomer) {
                dismiss(request, OUTCOME_FAILED, "too many clients, and this was the least active");
                return;
            }
        }
    }
}

static struct request *add_connection(struct server *server, int fd)
{
    struct request *request = xmalloc(sizeof *request);
    *request = (struct request){.server = server, .fd = fd};
    if (uv_poll_init(server->loop, &request->poll, fd) < 0) {
        close(fd);
        free(request);
        return NULL;
    }
    list_init(&request->entry);
    note_activity(request);
    server->count++;
    connection_watch(request);
    return request;
}

void server_admit(struct server *server, gid_t group)
{
    server->group = group;
    LIST_EACH (entry, &server->connections) {
        struct request *request = CONTAINER_OF(entry, struct request, entry);
        if (standing_of(request->fd, group) == STANDING_STRANGER)
            dismiss(request, OUTCOME_FAILED, WHO_MAY_CONNECT);
    }
}

void server_adopt(struct server *server, int fd)
{
    struct request *request = add_connection(server, fd);
    if (!request)
        return;
    if (standing_of(fd, server->group) == STANDING_STRANGER)
        dismiss(request, OUTCOME_FAILED, WHO_MAY_CONNECT);
    else if (server->count > server->capacity)
        make_room(server, request);
}

void server_serve(struct server *server, int fd, struct bytes request)
{
    struct request *connection = add_connection(server, fd);
    if (connection)
        dispatch(connection, request);
}

struct server *server_create(uv_loop_t *loop, const struct verb *verbs, connection_adopter *adopt,
                             void *context)
{
    struct server *server = xmalloc(sizeof *server);
    *server = (struct server){.loop = loop,
                              .on_ready = on_ready,
                              .verbs = verbs,
                              .adopt = adopt,
                              .context = context,
                              .group = NO_GROUP,
                              .capacity = CLIENTS_MAX};
    list_init(&server->connections);
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0 && descriptors.rlim_cur / 4 < CLIENTS_MAX)
        server->capacity = descriptors.rlim_cur / 4;
    return server;
}

void server_hang_up(struct server *server)
{
    while (!list_is_empty(&server->connections)) {
        struct request *request = CONTAINER_OF(server->connections.next, struct request, entry);
        if (request_is_open(request))
            request_fail(request, OUTCOME_FAILED, "the tree has stopped");
        connection_flush(request);
        hang_up(request);
    }
}

void server_free(struct server *server)
{
    free(server);
}

/* ---- An upgrade ---- */

static const char *settle(void *context)
{
    struct server *server = context;
    LIST_EACH (entry, &server->connections) {
        struct request *request = CONTAINER_OF(entry, struct request, entry);
        /* Its client may be a pager that nobody looks at. */
        while (request->produce)
            request->produce(request->state);
        if (request->phase == PHASE_SERVING && !request->may_resume)
            return "a request is still being answered";
    }
    return NULL;
}

static void pack(void *context, struct buf *records)
{
    struct server *server = context;
    server->is_packed = true;
    LIST_EACH (entry, &server->connections) {
        const struct request *request = CONTAINER_OF(entry, struct request, entry);
        char *body = request->may_resume ? json_dumps(request->body, 0) : NULL;
        kept_hold(request->fd, 0, "client %d", request->fd);
        record_begin(records, "client");
        record_put_number(records, "number", (uint64_t)request->fd);
        record_put_number(records, "parting", request->phase == PHASE_PARTING);
        record_put_number(records, "lost", request->lost);
        record_put_text(records, "request", body);
        record_put_bytes(records, "in", bytes_in(&request->in));
        record_put_bytes(records, "out", bytes_in(&request->out));
        record_end(records);
        free(body);
    }
}

static void stay(void *context)
{
    struct server *server = context;
    if (server->is_packed)
        LIST_EACH (entry, &server->connections)
            kept_drop(CONTAINER_OF(entry, struct request, entry)->fd);
    server->is_packed = false;
}

static void unpack(void *context, struct bytes records)
{
    for (struct record record; record_find(&records, "client", &record);) {
        int fd = kept_take(NULL, "client %d", (int)record_number(&record, "number"));
        /* At a crash its client must see the connection end. */
        kept_drop(fd);
        struct request *request = fd < 0 ? NULL : add_connection(context, fd);
        if (!request)
            continue;
        struct bytes in = record_bytes(&record, "in"), out = record_bytes(&record, "out");
        buf_append(&request->in, in.data, in.size);
        request->lost = record_number(&record, "lost");
        if (record_number(&record, "parting"))
            request->phase = PHASE_PARTING;
        request_send_frames(request, out.data, out.size);
        if ((request->is_resumed = record_bytes(&record, "request").data))
            dispatch(request, record_bytes(&record, "request"));
    }
}

struct party server_party(struct server *server)
{
    return (struct party){server, settle, pack, stay, unpack};
}
