/* One HTTP request. It has its connection's thread to itself, so it may block. */
#ifndef WEB_EXCHANGE_H
#define WEB_EXCHANGE_H

#include <microhttpd.h>

#include "wire/client.h"

#define TEXT_TYPE "text/plain; charset=utf-8"

enum { DAEMON_PATIENCE_MS = 10000 };

struct exchange {
    struct MHD_Connection *connection;
    const char *path;
    const struct wire_target *tree;
};

int exchange_socket(const struct exchange *exchange);
/* Null if the request lacks it. */
const char *exchange_header(const struct exchange *exchange, const char *name);

/* Sends `response`, under a policy that allows nothing unless it has its own, and releases it. */
enum MHD_Result exchange_respond(const struct exchange *exchange, unsigned status, const char *type,
                                 struct MHD_Response *response);
/* Responds with a line of text. */
enum MHD_Result exchange_say(const struct exchange *exchange, unsigned status, const char *format,
                             ...) PRINTF_LIKE(3, 4);
/* Empties `body` into a response. Null if memory has run out. */
struct MHD_Response *response_of(struct buf *body);

/* A request for the daemon about the query's `name` arguments. */
json_t *exchange_request(const struct exchange *exchange, const char *verb);
/* False, with the reason in `daemon->error`. Either way, the caller closes `daemon`. */
bool exchange_connect(const struct exchange *exchange, struct client *daemon);

enum wait_end { WAIT_REPLY, WAIT_SILENCE, WAIT_ABANDONED };

/* Waits for the daemon, but not past the server's end or any of `signs` on the HTTP socket. */
enum wait_end exchange_await(const struct exchange *exchange, const struct client *daemon,
                             short signs);
/* The next item or the result. A daemon that is gone or silent gives a result with code 5. */
enum reply_kind exchange_receive(const struct exchange *exchange, struct client *daemon,
                                 json_t **reply);
/* Responds with the error of a result, and releases the result. */
enum MHD_Result exchange_fail(const struct exchange *exchange, json_t *result);
NEVER_NULL json_t *result_without_daemon(const char *why);

#endif
