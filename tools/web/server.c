#include "web/server.h"

#include <string.h>
#include <unistd.h>

#include "base/far_end.h"
#include "base/socket.h"
#include "web/routes.h"

#define BEARER "Bearer "

enum {
    CONNECTIONS_MAX = 128,
    CONNECTION_MEMORY = 64 << 10, /* holds a request's headers, and then the block being sent */
    STALL_SECONDS = 30,
    STACK_SIZE = 512 << 10,
};

static const struct route {
    const char *path;
    route_handler *serve;
    bool is_public; /* it tells of no output and no cause */
} routes[] = {
    {"/", serve_page, false},
    {"/healthz", serve_health, true},
    {"/metrics", serve_metrics, true},
    /* Only verbs that read. */
    {API "status", serve_verb, false},
    {API "usage", serve_verb, false},
    {API "graph", serve_verb, false},
    {API "why", serve_verb, false},
    {API "logs", serve_verb, false},
    {API "history", serve_verb, false},
    {API "events", serve_verb, false},
};

/* Programs send it as a bearer token, and browsers as the password of any user. */
static bool has_token(const struct gate *gate, const struct exchange *exchange)
{
    const char *header = exchange_header(exchange, "Authorization");
    if (header && strncasecmp(header, BEARER, strlen(BEARER)) == 0)
        return gate_accepts_token(gate, header + strlen(BEARER));
    char *password = NULL;
    char *user = MHD_basic_auth_get_username_password(exchange->connection, &password);
    bool is_right = password && gate_accepts_token(gate, password);
    MHD_free(user);
    MHD_free(password);
    return is_right;
}

/* It could not read the answer, but it could keep the daemon busy. Following a link is fine. */
static bool is_for_another_site(const struct exchange *exchange)
{
    const char *site = exchange_header(exchange, "Sec-Fetch-Site");
    const char *use = exchange_header(exchange, "Sec-Fetch-Dest");
    return site && strcmp(site, "same-origin") != 0 && !(use && strcmp(use, "document") == 0);
}

static bool owns_tree(const struct exchange *exchange, uid_t uid)
{
    struct client daemon;
    bool is_owner = exchange_connect(exchange, &daemon) && socket_peer(daemon.fd).uid == uid;
    client_close(&daemon);
    return is_owner;
}

/* A proxy's own user says nothing of whom it asks for. */
static bool is_from_owner(const struct exchange *exchange)
{
    static const char *const of_proxies[] = {"Forwarded", "Via", "X-Forwarded-For", "X-Real-IP"};
    for (size_t i = 0; i < COUNT_OF(of_proxies); i++)
        if (exchange_header(exchange, of_proxies[i]))
            return false;
    uid_t uid = far_end_of(exchange_socket(exchange)).uid;
    return uid != (uid_t)-1 && (uid == 0 || uid == geteuid() || owns_tree(exchange, uid));
}

static bool only_reads(const char *method)
{
    return strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
}

static enum MHD_Result answer(const struct gate *gate, const struct exchange *exchange,
                              const char *method)
{
    const char *host = exchange_header(exchange, "Host");
    if (!host)
        return exchange_say(exchange, MHD_HTTP_BAD_REQUEST, "a request needs a Host header");
    if (!gate_knows_host(gate, host))
        return exchange_say(exchange, MHD_HTTP_FORBIDDEN,
                            "unknown host \"%s\"; if it is yours, name it with --host", host);
    if (is_for_another_site(exchange))
        return exchange_say(exchange, MHD_HTTP_FORBIDDEN, "other sites may not use this one");
    if (*gate->token && !has_token(gate, exchange))
        return exchange_say(exchange, MHD_HTTP_UNAUTHORIZED,
                            "send the token, as a bearer token or as the password of any user");
    if (!only_reads(method))
        return exchange_say(exchange, MHD_HTTP_METHOD_NOT_ALLOWED,
                            "this server only reads; use coppicectl to change the tree");
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        if (strcmp(routes[i].path, exchange->path) != 0)
            continue;
        if (*gate->token || routes[i].is_public || is_from_owner(exchange))
            return routes[i].serve(exchange);
        return exchange_say(exchange, MHD_HTTP_FORBIDDEN,
                            "this is only for the tree's owner and root; to let in anyone else, "
                            "or a proxy, start coppice-web with --token-file");
    }
    return exchange_say(exchange, MHD_HTTP_NOT_FOUND, "no such page; try /, /metrics or /healthz");
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *body, size_t *body_size, void **has_begun)
{
    (void)version, (void)body;
    struct server *server = context;
    if (*body_size)
        return MHD_NO;
    /* An answer to the first call, which brings only the headers, would end the connection. */
    if (!*has_begun && only_reads(method)) {
        *has_begun = server;
        return MHD_YES;
    }
    return answer(&server->gate, &(struct exchange){connection, path, &server->tree}, method);
}

bool server_start(struct server *server, int listener)
{
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, STALL_SECONDS, NULL},
        {MHD_OPTION_THREAD_STACK_SIZE, STACK_SIZE, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    /* The library's own log stays off, since it may quote a request. */
    server->http = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL, NULL,
        on_request, server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    return server->http != NULL;
}

void server_stop(struct server *server)
{
    MHD_stop_daemon(server->http);
}
