/* What machines ask for: /healthz and /metrics. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "client/metrics.h"
#include "client/snapshot.h"
#include "web/routes.h"

enum { UNSENT_METRICS_MAX = 64 << 20 };

/* One at a time, so that what they gather cannot pass that limit many times over. */
static pthread_mutex_t scrape_turn = PTHREAD_MUTEX_INITIALIZER;
static atomic_size_t unsent_metrics;

enum MHD_Result serve_health(const struct exchange *exchange)
{
    struct client daemon;
    json_t *reply;
    enum reply_kind kind = REPLY_RESULT;
    if (exchange_connect(exchange, &daemon)) {
        /* The summary comes first, and hanging up spares the daemon the rest. */
        client_send(&daemon, exchange_request(exchange, "status"));
        kind = exchange_receive(exchange, &daemon, &reply);
    } else {
        reply = result_without_daemon(buf_text(&daemon.error));
    }
    client_close(&daemon);
    if (kind == REPLY_RESULT)
        return exchange_fail(exchange, reply);

    const char *state = reply_text(reply, "state");
    enum MHD_Result sent = strcmp(state, "healthy") == 0
                               ? exchange_say(exchange, MHD_HTTP_OK, "%s", state)
                               : exchange_say(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "%s, %s",
                                              state, count_workers(reply).text);
    json_decref(reply);
    return sent;
}

/* Null, or the result of a request that failed. */
static json_t *gather(const struct exchange *exchange, struct client *daemon, const char *verb,
                      struct scrape *scrape)
{
    client_send(daemon, exchange_request(exchange, verb));
    json_t *reply;
    for (; exchange_receive(exchange, daemon, &reply) == REPLY_ITEM; json_decref(reply))
        metrics_add(scrape, reply);
    if (json_object_get(reply, "error"))
        return reply;
    json_decref(reply);
    return NULL;
}

/* Null, or the result of a request that failed. */
static json_t *measure(const struct exchange *exchange, struct buf *text)
{
    struct client daemon;
    struct scrape *scrape = metrics_begin();
    json_t *failure = exchange_connect(exchange, &daemon)
                          ? gather(exchange, &daemon, "status", scrape)
                          : result_without_daemon(buf_text(&daemon.error));
    if (!failure)
        failure = gather(exchange, &daemon, "usage", scrape);
    metrics_end(scrape, failure ? NULL : text);
    client_close(&daemon);
    return_free_memory();
    return failure;
}

static bool take_turn(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += DAEMON_PATIENCE_MS / 1000;
    return pthread_mutex_timedlock(&scrape_turn, &deadline) == 0;
}

static void free_metrics(void *context)
{
    struct buf *text = context;
    unsent_metrics -= text->length;
    buf_free(text);
    free(text);
}

enum MHD_Result serve_metrics(const struct exchange *exchange)
{
    if (!take_turn())
        return exchange_say(exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
                            "earlier scrapes still wait for the daemon; try again");
    struct buf *text = xcalloc(1, sizeof *text);
    json_t *failure = unsent_metrics < UNSENT_METRICS_MAX
                          ? measure(exchange, text)
                          : json_pack("{ss}", "error", "earlier scrapes are unread; try again");
    unsent_metrics += text->length;
    pthread_mutex_unlock(&scrape_turn);

    struct MHD_Response *response =
        failure ? NULL
                : MHD_create_response_from_buffer_with_free_callback_cls(text->length, text->data,
                                                                         free_metrics, text);
    if (!response)
        free_metrics(text);
    return failure ? exchange_fail(exchange, failure)
                   : exchange_respond(exchange, MHD_HTTP_OK, METRICS_CONTENT_TYPE, response);
}
