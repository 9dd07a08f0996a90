#include "web/exchange.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "wire/json_text.h"

int exchange_socket(const struct exchange *exchange)
{
    return MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
        ->connect_fd;
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

enum MHD_Result exchange_respond(const struct exchange *exchange, unsigned status, const char *type,
                                 struct MHD_Response *response)
{
    static const char *const headers[][2] = {
        {"Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'"},
        {"Cache-Control", "no-store"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"Referrer-Policy", "no-referrer"},
        {"X-Content-Type-Options", "nosniff"},
        {"X-Accel-Buffering", "no"}, /* or nginx would hold back the events */
    };
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", type);
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        if (!MHD_get_response_header(response, headers[i][0]))
            MHD_add_response_header(response, headers[i][0], headers[i][1]);
    }
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Basic realm=\"Coppice\"");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, "Allow", "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(exchange->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

struct MHD_Response *response_of(struct buf *body)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body->length, body->data, MHD_RESPMEM_MUST_COPY);
    buf_free(body);
    return response;
}

enum MHD_Result exchange_say(const struct exchange *exchange, unsigned status, const char *format,
                             ...)
{
    struct buf raw = {0}, body = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&raw, format, args);
    va_end(args);
    text_plain(&body, raw.data, raw.length);
    buf_putc(&body, '\n');
    buf_free(&raw);
    return exchange_respond(exchange, status, TEXT_TYPE, response_of(&body));
}

static enum MHD_Result add_name(void *names, enum MHD_ValueKind kind, const char *key,
                                const char *value)
{
    (void)kind;
    if (value && strcmp(key, "name") == 0)
        json_array_append_new(names, json_from_text(value));
    return MHD_YES;
}

json_t *exchange_request(const struct exchange *exchange, const char *verb)
{
    json_t *names = json_array();
    MHD_get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND, add_name, names);
    return json_pack("{ss so}", "verb", verb, "names", names);
}

bool exchange_connect(const struct exchange *exchange, struct client *daemon)
{
    *daemon = (struct client){.patience_ms = DAEMON_PATIENCE_MS};
    daemon->fd = wire_connect(exchange->tree, &daemon->error);
    return daemon->fd >= 0;
}

enum wait_end exchange_await(const struct exchange *exchange, const struct client *daemon,
                             short signs)
{
    if (client_has_reply(daemon))
        return WAIT_REPLY;
    /* A server that stops shuts its sockets down, which shows as POLLHUP. */
    int http = exchange_socket(exchange);
    struct pollfd watched[] = {{.fd = http, .events = signs}, {.fd = daemon->fd, .events = POLLIN}};
    int ready;
    do
        ready = poll(watched, COUNT_OF(watched), DAEMON_PATIENCE_MS);
    while (ready < 0 && errno == EINTR);
    if (ready < 0 || watched[0].revents)
        return WAIT_ABANDONED;
    return ready ? WAIT_REPLY : WAIT_SILENCE;
}

json_t *result_without_daemon(const char *why)
{
    return json_pack("{si so}", "code", OUTCOME_NO_DAEMON, "error", json_from_text(why));
}

enum reply_kind exchange_receive(const struct exchange *exchange, struct client *daemon,
                                 json_t **reply)
{
    enum reply_kind kind = exchange_await(exchange, daemon, 0) == WAIT_REPLY
                               ? client_receive(daemon, reply)
                               : REPLY_TIMED_OUT;
    if (kind == REPLY_ITEM || kind == REPLY_RESULT)
        return kind;
    *reply = result_without_daemon(kind == REPLY_BROKEN ? buf_text(&daemon->error)
                                                        : "the daemon does not answer");
    return REPLY_RESULT;
}

enum MHD_Result exchange_fail(const struct exchange *exchange, json_t *result)
{
    int64_t code = reply_number(result, "code");
    unsigned status = code == OUTCOME_NO_SUCH_NAME ? MHD_HTTP_NOT_FOUND
                      : code == OUTCOME_USAGE      ? MHD_HTTP_BAD_REQUEST
                                                   : MHD_HTTP_SERVICE_UNAVAILABLE;
    enum MHD_Result sent = exchange_say(exchange, status, "%s", reply_text(result, "error"));
    json_decref(result);
    return sent;
}
