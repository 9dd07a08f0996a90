#include "daemon/launch/probe.h"

#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/far_end.h"
#include "base/text.h"
#include "daemon/alarm.h"
#include "daemon/launch/helper.h"
#include "os/endpoint.h"

enum {
    /* Servers log an error if their client leaves early, so the body gets a moment to arrive. */
    BODY_PATIENCE_MS = 100,
    /* A server may put off accepting until a request has come, so none is held back for longer. */
    ACCEPT_PATIENCE_MS = 1000,
    QUOTED_BYTES = 200,
    MAX_INTERIM_BYTES = 64 * 1024,
    STATUS_LINE_BYTES = sizeof "HTTP/1.1 200" - 1,
};

struct probing {
    struct children *children;
    probe_handler *handler;
    void *context;
    struct alarm *alarm;
    uint64_t timeout_ms;
    char *text;
    bool is_decided, is_void, takes_any_status;
    struct endpoint peer;
    struct buf failure;

    bool (*is_anothers)(void *context, uint32_t inode);
    struct alarm *accept_check;
    uint64_t accept_wait_ms;
    bool is_misdelivered;

    struct helper *helper;
    struct watch socket;
    struct endpoints endpoints;
    size_t next_endpoint;
    struct buf request, response; /* HTTP only */
};

void probe_cancel(struct probing *probing)
{
    if (probing->helper)
        helper_cancel(probing->helper);
    watch_close(&probing->socket);
    alarm_free(&probing->alarm);
    alarm_free(&probing->accept_check);
    buf_free(&probing->failure);
    buf_free(&probing->request);
    buf_free(&probing->response);
    free(probing->text);
    free(probing);
}

static void on_alarm(void *context)
{
    struct probing *probing = context;
    struct probe_result result = {.timed_out = !probing->is_decided,
                                  .is_void = probing->is_void,
                                  .is_misdelivered = probing->is_misdelivered,
                                  .peer = probing->peer};
    char *failure = NULL;
    if (result.is_misdelivered) {
        result.timed_out = false;
        buf_clear(&probing->failure);
        buf_puts(&probing->failure, "another of its section's processes answered in its place");
    }
    if (result.timed_out)
        buf_printf(&probing->failure, "no answer in %s", duration_exact(probing->timeout_ms).text);
    if (probing->failure.length)
        result.failure = failure = xasprintf("%s: %s", probing->text, buf_text(&probing->failure));

    probe_handler *handler = probing->handler;
    void *handler_context = probing->context;
    probe_cancel(probing);
    handler(handler_context, result);
    free(failure);
}

/* It has failed if `failure` holds anything. */
static void conclude(struct probing *probing)
{
    watch_close(&probing->socket);
    probing->is_decided = true;
    alarm_set(probing->alarm, 0);
}

static void fail(struct probing *probing, const char *reason)
{
    buf_puts(&probing->failure, reason);
    conclude(probing);
}

static int first_status(const char *bytes, size_t size)
{
    static const char shape[] = "HTTP/0.0 000";
    int status = 0;
    for (size_t i = 0; i < size && i < STATUS_LINE_BYTES; i++) {
        if (shape[i] == '0' ? !isdigit((unsigned char)bytes[i]) : bytes[i] != shape[i])
            return -1;
        status = shape[i] == '0' ? status * 10 + bytes[i] - '0' : 0;
    }
    if (size < STATUS_LINE_BYTES)
        return 0;
    return status ? status : -1;
}

/* The size of the header with its empty line; 0 if more must come. */
static size_t header_size(const char *bytes, size_t size)
{
    for (size_t i = 2; i < size; i++) {
        if (bytes[i] == '\n' && bytes[i - 1 - (bytes[i - 1] == '\r')] == '\n')
            return i + 1;
    }
    return 0;
}

int http_status(const char *bytes, size_t size)
{
    for (size_t at = 0;;) {
        int status = first_status(bytes + at, size - at);
        /* After 101 comes no other. */
        if (status / 100 != 1 || status == 101)
            return status;
        size_t interim = header_size(bytes + at, size - at);
        if (!interim)
            return 0;
        at += interim;
    }
}

static void judge_response(struct probing *probing)
{
    int status = http_status(probing->response.data, probing->response.length);
    if (status < 0) {
        fail(probing, "the answer is not HTTP");
    } else if (!status && probing->response.length > MAX_INTERIM_BYTES) {
        fail(probing, "no final status");
    } else if (status > 0) {
        if (status >= 400 && !probing->takes_any_status)
            buf_printf(&probing->failure, "status %d", status);
        probing->is_decided = true;
        alarm_set(probing->alarm, BODY_PATIENCE_MS);
    }
}

static void on_response(struct watch *watch)
{
    struct probing *probing = CONTAINER_OF(watch, struct probing, socket);
    char bytes[16 * 1024];
    ssize_t size = read(watch->fd, bytes, sizeof bytes);
    if (size < 0 && errno == EAGAIN)
        return;
    if (size > 0 && !probing->is_decided) {
        buf_append(&probing->response, bytes, (size_t)size);
        judge_response(probing);
    } else if (size <= 0 && !probing->is_decided) {
        fail(probing, size < 0 ? strerror(errno) : "closed with no answer");
    } else if (size <= 0) {
        conclude(probing);
    }
}

static void on_writable(struct watch *watch)
{
    struct probing *probing = CONTAINER_OF(watch, struct probing, socket);
    ssize_t sent = send(watch->fd, probing->request.data, probing->request.length, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN)
        fail(probing, strerror(errno));
    else if (sent > 0)
        buf_consume(&probing->request, (size_t)sent);
    if (!probing->request.length) {
        watch->on_ready = on_response;
        watch_change(watch, UV_READABLE);
    }
}

/* With nobody listening on a port in the range given to clients, a socket can reach itself. */
static bool is_connected_to_itself(int fd)
{
    struct endpoint own = {.size = sizeof own.local}, peer = own;
    return getsockname(fd, &own.any, &own.size) == 0 && own.any.sa_family != AF_UNIX &&
           getpeername(fd, &peer.any, &peer.size) == 0 &&
           memcmp(&own.any, &peer.any, own.size) == 0;
}

static void converse(struct probing *probing)
{
    if (probing->request.length) {
        probing->socket.on_ready = on_writable;
        watch_change(&probing->socket, UV_WRITABLE);
    } else {
        conclude(probing);
    }
}

/* Until it has the request, a server holds the connection, and so can be told by it. */
static void check_accept(void *context)
{
    struct probing *probing = context;
    uint32_t inode = far_end_of(probing->socket.fd).inode;
    uint64_t waited_ms = probing->accept_wait_ms, pause_ms = 1 + waited_ms / 4;
    if (!inode && waited_ms < ACCEPT_PATIENCE_MS && waited_ms < probing->timeout_ms / 2) {
        probing->accept_wait_ms += pause_ms;
        alarm_set(probing->accept_check, pause_ms);
        return;
    }
    probing->is_misdelivered = inode && probing->is_anothers(probing->context, inode);
    converse(probing);
}

static void connect_next(struct probing *probing, int last_error);

static void on_connected(struct watch *watch)
{
    struct probing *probing = CONTAINER_OF(watch, struct probing, socket);
    int error = 0;
    getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (!error && is_connected_to_itself(watch->fd)) {
        /* A reset, so that no TIME_WAIT keeps the port from the worker. */
        setsockopt(watch->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        error = ECONNREFUSED;
    }
    if (error) {
        connect_next(probing, error);
        return;
    }
    probing->peer = probing->endpoints.items[probing->next_endpoint - 1];
    if (!probing->is_anothers) {
        converse(probing);
        return;
    }
    watch_change(watch, 0);
    probing->accept_check = alarm_new(probing->children->loop, check_accept, probing);
    check_accept(probing);
}

/* Returns 0 or an errno. */
static int connect_to(struct probing *probing, const struct endpoint *endpoint)
{
    int fd = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return errno;
    if (connect(fd, &endpoint->any, endpoint->size) == 0 || errno == EINPROGRESS)
        return -watch_open(probing->children->loop, &probing->socket, fd, UV_WRITABLE,
                           on_connected);
    int error = errno;
    close(fd);
    return error;
}

static void connect_next(struct probing *probing, int last_error)
{
    watch_close(&probing->socket);
    while (probing->next_endpoint < probing->endpoints.count) {
        int error = connect_to(probing, &probing->endpoints.items[probing->next_endpoint++]);
        if (!error)
            return;
        probing->is_void |= is_shortage(error);
        /* "Refused" says more than a later address's "no IPv6 here". */
        last_error = last_error ? last_error : error;
    }
    fail(probing, strerror(last_error));
}

static void on_resolved(struct watch *watch)
{
    struct probing *probing = CONTAINER_OF(watch, struct probing, socket);
    if (read(watch->fd, &probing->endpoints, sizeof probing->endpoints) < 0)
        fail(probing, strerror(errno));
    else if (!probing->endpoints.count)
        fail(probing, gai_strerror(probing->endpoints.error));
    else
        connect_next(probing, 0);
    probing->is_void |= !probing->endpoints.count && (probing->endpoints.error == EAI_SYSTEM ||
                                                      probing->endpoints.error == EAI_MEMORY);
}

static void start_connecting(struct probing *probing, const struct address *address)
{
    if (address->kind == ADDRESS_UNIX) {
        probing->endpoints.count = endpoint_local(&probing->endpoints.items[0], address->path);
        connect_next(probing, probing->endpoints.count ? 0 : ENAMETOOLONG);
    } else if (endpoints_parse(&probing->endpoints, address->host, address->port)) {
        connect_next(probing, 0);
    } else {
        int result = endpoints_resolve_later(address->host, address->port);
        if (result >= 0)
            result = watch_open(probing->children->loop, &probing->socket, result, UV_READABLE,
                                on_resolved);
        probing->is_void = result < 0;
        if (result < 0)
            fail(probing, strerror(-result));
    }
}

/* The spec has escaped the path, and lets no odd byte into a host. */
static void compose_request(struct buf *out, const struct probe *probe)
{
    bool is_ipv6 = strchr(probe->address.host, ':');
    buf_printf(out, "GET %s HTTP/1.1\r\nHost: %s%s%s:%u\r\n", probe->http_path, is_ipv6 ? "[" : "",
               probe->address.host, is_ipv6 ? "]" : "", probe->address.port);
    buf_puts(out, "User-Agent: coppice\r\nAccept: */*\r\nConnection: close\r\n\r\n");
}

static void on_helper(void *context, const char *failure, const char *output)
{
    struct probing *probing = context;
    probing->helper = NULL;
    size_t end = strlen(output), start;
    while (end > 0 && isspace((unsigned char)output[end - 1]))
        end--;
    for (start = end; start > 0 && output[start - 1] != '\n';)
        start--;
    if (failure) {
        buf_printf(&probing->failure, "%s%s", failure, end ? ": " : "");
        text_plain(&probing->failure, output + start,
                   text_fit(output + start, end - start, QUOTED_BYTES));
    }
    conclude(probing);
}

static void start_command(struct probing *probing, const struct probe_request *request)
{
    struct spawn_request command = {.argv = request->probe->argv,
                                    .envp = request->plan->envp,
                                    .directory = request->plan->directory,
                                    .user = request->user};
    probing->helper =
        helper_start(probing->children, command, on_helper, probing, &probing->failure);
    if (!probing->helper) {
        probing->is_void = is_shortage(errno) || errno == EAGAIN;
        conclude(probing);
    }
}

struct probing *probe_start(struct children *children, const struct probe_request *request,
                            probe_handler *handler, void *context)
{
    struct probing *probing = xmalloc(sizeof *probing);
    *probing = (struct probing){.children = children,
                                .handler = handler,
                                .context = context,
                                .alarm = alarm_new(children->loop, on_alarm, probing),
                                .timeout_ms = request->timeout_ms,
                                .text = xstrdup(request->probe->text),
                                .takes_any_status = request->probe->takes_any_status,
                                .is_anothers = request->is_anothers,
                                .socket = NO_WATCH};
    alarm_set_deadline(probing->alarm, request->timeout_ms);
    switch (request->probe->kind) {
    case PROBE_HTTP:
        compose_request(&probing->request, request->probe);
        start_connecting(probing, &request->probe->address);
        break;
    case PROBE_CONNECT:
        start_connecting(probing, &request->probe->address);
        break;
    case PROBE_EXEC:
        start_command(probing, request);
        break;
    case PROBE_NONE:
        conclude(probing);
        break;
    }
    return probing;
}
