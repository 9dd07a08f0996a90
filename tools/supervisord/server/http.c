#include "supervisord/server/http.h"

#include <unistd.h>

#include "base/list.h"
#include "base/text.h"
#include "supervisord/call.h"
#include "supervisord/server/address.h"
#include "supervisord/server/admission.h"
#include "supervisord/tail.h"
#include "supervisord/xmlrpc.h"

#define PLAIN_TEXT "text/plain;charset=utf-8"

enum {
    CONNECTIONS_MAX = 256,
    REQUEST_SIZE_MAX = 2 << 20,
    ALL_REQUESTS_MAX = 32 << 20, /* of unfinished ones; past it, only small ones are taken */
    SMALL_SIZE = 16 << 10,
    LARGE_SIZE = 256 << 10, /* after which memory is given back */
    STALL_SECONDS = 30,
    IDLE_SECONDS = 30 * 60, /* between requests: the original's shell keeps its connection */
};

struct server {
    struct servers *all;
    struct buf text; /* of `record` */
    struct record record;
    struct socket_file file;
    struct MHD_Daemon *http;
};

struct servers {
    struct site *site;
    VEC(struct server *) list;
    struct list waiting; /* exchanges, whose connections are suspended */
    size_t received;     /* bytes of unfinished requests */
    uint64_t tails_at;   /* when logs are next read */
    bool should_trim;
};

struct exchange {
    struct list link;
    struct server *server;
    struct MHD_Connection *connection;
    struct buf body; /* the request's; for a tail, what is yet to be sent */
    size_t size;     /* of the request's, as sent */
    bool is_too_large;
    unsigned admission; /* an HTTP status, with the reason for any but OK */
    const char *reason;
    struct call *call;
    struct tail *tail;
    bool is_over; /* its client has left, or its server is closing */
};

/* ---- Answers ---- */

static enum MHD_Result send_response(const struct exchange *exchange, unsigned status,
                                     struct MHD_Response *response, const char *type)
{
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Basic realm=\"default\"");
    enum MHD_Result result = MHD_queue_response(exchange->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result send_text(const struct exchange *exchange, unsigned status, struct buf *text,
                                 const char *type)
{
    size_t size = text->length;
    exchange->server->all->should_trim |= size > LARGE_SIZE;
    return send_response(
        exchange, status,
        MHD_create_response_from_buffer(size, buf_take(text), MHD_RESPMEM_MUST_FREE), type);
}

static enum MHD_Result say(const struct exchange *exchange, unsigned status, const char *line)
{
    struct buf text = {0};
    buf_append_line(&text, bytes_of(line));
    return send_text(exchange, status, &text, PLAIN_TEXT);
}

static void suspend(struct exchange *exchange)
{
    MHD_suspend_connection(exchange->connection);
    list_append(&exchange->server->all->waiting, &exchange->link);
}

static void resume(struct exchange *exchange)
{
    list_remove(&exchange->link);
    MHD_resume_connection(exchange->connection);
}

/* ---- XML-RPC ---- */

static void drop_body(struct exchange *exchange)
{
    exchange->server->all->received -= exchange->body.length;
    exchange->server->all->should_trim |= exchange->body.length > LARGE_SIZE;
    buf_free(&exchange->body);
}

static void receive(struct exchange *exchange, struct bytes more)
{
    struct servers *all = exchange->server->all;
    size_t most = all->received > ALL_REQUESTS_MAX ? SMALL_SIZE : REQUEST_SIZE_MAX;
    exchange->is_too_large |= exchange->body.length + more.size > most;
    if (exchange->is_too_large) {
        drop_body(exchange);
        return;
    }
    buf_append(&exchange->body, more.data, more.size);
    all->received += more.size;
}

static enum MHD_Result serve_call(struct exchange *exchange)
{
    if (exchange->is_too_large)
        return say(exchange, MHD_HTTP_CONTENT_TOO_LARGE, "a request may have up to 2 MB");
    if (!exchange->call) {
        json_t *name, *params;
        bool is_call = xmlrpc_read_call(bytes_in(&exchange->body), &name, &params);
        drop_body(exchange);
        if (!is_call)
            return say(exchange, MHD_HTTP_BAD_REQUEST, "that is no XML-RPC call");
        exchange->call = call_begin(exchange->server->all->site, json_string_value(name), params);
        json_decref(name);
        json_decref(params);
    }
    if (!call_is_done(exchange->call)) {
        suspend(exchange);
        return MHD_YES;
    }
    struct answer answer = call_end(exchange->call);
    struct buf text = {0};
    exchange->call = NULL;
    xmlrpc_write_answer(&text, answer);
    json_decref(answer.value);
    return send_text(exchange, MHD_HTTP_OK, &text, "text/xml");
}

/* ---- Logs ---- */

static ssize_t read_tail(void *context, uint64_t position, char *room, size_t most)
{
    (void)position;
    struct exchange *exchange = context;
    struct buf *text = &exchange->body;
    if (!text->length)
        tail_read(exchange->tail, text);
    if (!text->length && exchange->is_over)
        return MHD_CONTENT_READER_END_OF_STREAM;
    size_t size = text->length < most ? text->length : most;
    if (size)
        memcpy(room, text->data, size);
    else
        suspend(exchange);
    buf_consume(text, size);
    buf_slacken(text);
    return (ssize_t)size;
}

static enum MHD_Result serve_tail(struct exchange *exchange, const char *path)
{
    drop_body(exchange);
    if (!(exchange->tail = tail_open(exchange->server->all->site, path)))
        return say(exchange, MHD_HTTP_NOT_FOUND, "there is no such log");
    struct MHD_Response *response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, SMALL_SIZE, read_tail, exchange, NULL);
    if (response)
        MHD_add_response_header(response, "X-Accel-Buffering", "no");
    return send_response(exchange, MHD_HTTP_OK, response, PLAIN_TEXT);
}

/* ---- Requests ---- */

static enum MHD_Result route(struct exchange *exchange, const char *path, const char *verb)
{
    if (text_starts_with(path, "/RPC2"))
        return !strcmp(verb, "POST") ? serve_call(exchange)
                                     : say(exchange, MHD_HTTP_BAD_REQUEST, "POST a call");
    if (text_starts_with(path, "/logtail") || text_starts_with(path, "/mainlogtail"))
        return !strcmp(verb, "GET") ? serve_tail(exchange, path)
                                    : say(exchange, MHD_HTTP_BAD_REQUEST, "GET a log");
    return say(
        exchange, strcmp(path, "/") ? MHD_HTTP_NOT_FOUND : MHD_HTTP_OK,
        "This is Coppice, with supervisord's XML-RPC at /RPC2. For a page, run coppice-web.");
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *verb, const char *version,
                                  const char *body, size_t *body_size, void **state)
{
    (void)version;
    struct exchange *exchange = *state;
    if (!exchange) {
        *state = exchange = xmalloc(sizeof *exchange);
        *exchange = (struct exchange){.server = context, .connection = connection};
        list_init(&exchange->link);
        MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT,
                                  (unsigned)STALL_SECONDS);
        exchange->admission = admit(&exchange->server->record, connection, &exchange->reason);
        return MHD_YES;
    }
    /* A client that is still sending would not see an early refusal. Even so there is an end. */
    if (*body_size) {
        exchange->size += *body_size;
        if (exchange->admission == MHD_HTTP_OK)
            receive(exchange, (struct bytes){body, *body_size});
        *body_size = 0;
        return exchange->size > ALL_REQUESTS_MAX ? MHD_NO : MHD_YES;
    }
    if (exchange->is_over)
        return MHD_NO;
    if (exchange->admission != MHD_HTTP_OK)
        return say(exchange, exchange->admission, exchange->reason);
    return route(exchange, path, verb);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode how)
{
    (void)context;
    struct exchange *exchange = *state;
    if (!exchange)
        return;
    if (how == MHD_REQUEST_TERMINATED_COMPLETED_OK && exchange->admission == MHD_HTTP_OK)
        MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT,
                                  (unsigned)IDLE_SECONDS);
    if (exchange->call)
        json_decref(call_end(exchange->call).value);
    if (exchange->tail) {
        tail_close(exchange->tail);
        buf_free(&exchange->body);
    }
    drop_body(exchange);
    list_remove(&exchange->link);
    free(exchange);
    *state = NULL;
}

/* ---- Servers ---- */

static void close_server(struct server *server)
{
    LIST_EACH (link, &server->all->waiting) {
        struct exchange *exchange = CONTAINER_OF(link, struct exchange, link);
        if (exchange->server == server) {
            exchange->is_over = true;
            resume(exchange);
        }
    }
    socket_file_remove(&server->file);
    if (server->http)
        MHD_stop_daemon(server->http);
    buf_free(&server->text);
    free(server);
}

static bool open_server(struct servers *servers, struct bytes text, struct buf *error)
{
    struct server *server = xcalloc(1, sizeof *server);
    server->all = servers;
    buf_append(&server->text, text.data, text.size);
    server->record = record_in(bytes_in(&server->text));
    int fd = address_listen(servers->site->config, &server->record, &server->file, error);
    if (fd >= 0)
        server->http = MHD_start_daemon(
            MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, server,
            MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, (unsigned)CONNECTIONS_MAX,
            MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)STALL_SECONDS, MHD_OPTION_NOTIFY_COMPLETED,
            on_completed, NULL, MHD_OPTION_END);
    if (fd >= 0 && !server->http)
        buf_puts(error, "cannot start the XML-RPC server");
    if (!server->http) {
        close_server(server);
        return false;
    }
    VEC_PUSH(&servers->list, server);
    return true;
}

static bool is_open(const struct servers *servers, struct bytes text)
{
    VEC_EACH (server, &servers->list)
        if (bytes_equal(bytes_in(&(*server)->text), text))
            return true;
    return false;
}

bool servers_follow_config(struct servers *servers, struct buf *error)
{
    struct bytes rest = servers->site->config->servers;
    size_t count = 0;
    VEC_EACH (server, &servers->list) {
        if (memmem(rest.data, rest.size, (*server)->text.data, (*server)->text.length))
            servers->list.items[count++] = *server;
        else
            close_server(*server);
    }
    servers->list.count = count;
    struct record record;
    for (const char *start = rest.data; record_next(&rest, &record); start = rest.data) {
        struct bytes text = {start, (size_t)(rest.data - start)};
        struct buf reason = {0};
        if (!is_open(servers, text) && !open_server(servers, text, &reason))
            buf_printf(error, "%s%s", error->length ? "; " : "", buf_text(&reason));
        buf_free(&reason);
    }
    return !error->length;
}

static int socket_of(const struct exchange *exchange)
{
    return MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
        ->connect_fd;
}

void servers_prepare(const struct servers *servers, struct polling *polling)
{
    VEC_EACH (server, &servers->list) {
        MHD_UNSIGNED_LONG_LONG ms;
        polling_add(polling,
                    MHD_get_daemon_info((*server)->http, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                    POLLIN);
        if (MHD_get_timeout((*server)->http, &ms) == MHD_YES)
            polling_limit(polling, ms < INT32_MAX ? (int)ms : INT32_MAX);
    }
    LIST_EACH (link, &servers->waiting)
        if (CONTAINER_OF(link, struct exchange, link)->tail)
            polling_limit(polling, ms_until(servers->tails_at));
}

void servers_advance(struct servers *servers)
{
    bool are_tails_due = monotonic_ms() >= servers->tails_at;
    if (are_tails_due)
        servers->tails_at = monotonic_ms() + TAIL_INTERVAL_MS;
    LIST_EACH (link, &servers->waiting) {
        struct exchange *exchange = CONTAINER_OF(link, struct exchange, link);
        /* Nobody else watches the socket of a suspended connection. */
        if (exchange->tail && are_tails_due)
            exchange->is_over = poll(&(struct pollfd){socket_of(exchange), POLLRDHUP, 0}, 1, 0) > 0;
        if (exchange->tail ? are_tails_due : call_is_done(exchange->call))
            resume(exchange);
    }
    VEC_EACH (server, &servers->list)
        MHD_run((*server)->http);
    if (servers->should_trim)
        return_free_memory();
    servers->should_trim = false;
}

struct servers *servers_open(struct site *site)
{
    struct servers *servers = xcalloc(1, sizeof *servers);
    servers->site = site;
    list_init(&servers->waiting);
    return servers;
}

void servers_close(struct servers *servers)
{
    VEC_EACH (server, &servers->list)
        close_server(*server);
    VEC_FREE(&servers->list);
    free(servers);
}
