/*
 * Passes the daemon's answers on to the page. The daemon is read only as fast as the browser
 * reads, so nothing piles up here, and what a stalled one misses is the daemon's to count.
 */
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "web/routes.h"
#include "wire/json_text.h"

enum {
    PAGES_MAX = 32, /* well under the connection limit, so that scrapes always get through */
    LOG_LINES = 200,
    BLOCK_SIZE = 32 << 10,
};

struct relay {
    struct exchange exchange;
    bool is_endless;      /* so silence is no fault; each open page has one such */
    struct client daemon; /* closed once the result has come */
    struct buf unsent;
};

static atomic_int open_pages;

static void add_reply(struct relay *relay, enum reply_kind kind, json_t *reply)
{
    if (kind == REPLY_RESULT) {
        json_object_set_new(reply, "kind", json_string("result"));
        client_close(&relay->daemon);
    }
    buf_append_json(&relay->unsent, reply);
    buf_putc(&relay->unsent, '\n');
    json_decref(reply);
}

static void take_replies(struct relay *relay)
{
    do {
        json_t *reply;
        enum reply_kind kind = exchange_receive(&relay->exchange, &relay->daemon, &reply);
        add_reply(relay, kind, reply);
    } while (relay->unsent.length < BLOCK_SIZE && client_has_reply(&relay->daemon));
}

static ssize_t read_body(void *context, uint64_t position, char *out, size_t room)
{
    (void)position;
    struct relay *relay = context;
    while (!relay->unsent.length) {
        if (relay->daemon.fd < 0)
            return MHD_CONTENT_READER_END_OF_STREAM;
        switch (relay->is_endless ? exchange_await(&relay->exchange, &relay->daemon, POLLRDHUP)
                                  : WAIT_REPLY) {
        case WAIT_REPLY:
            take_replies(relay);
            break;
        case WAIT_SILENCE: /* a blank line shows each side that the other is still there */
            buf_putc(&relay->unsent, '\n');
            break;
        case WAIT_ABANDONED:
            return MHD_CONTENT_READER_END_WITH_ERROR;
        }
    }
    size_t size = relay->unsent.length < room ? relay->unsent.length : room;
    memcpy(out, relay->unsent.data, size);
    buf_consume(&relay->unsent, size);
    return (ssize_t)size;
}

static void free_relay(void *context)
{
    struct relay *relay = context;
    if (relay->is_endless)
        open_pages--;
    client_close(&relay->daemon);
    buf_free(&relay->unsent);
    free(relay);
}

/* The first reply, which decides the HTTP status. */
static enum reply_kind open_relay(struct relay *relay, json_t *request, json_t **reply)
{
    if (relay->is_endless && ++open_pages > PAGES_MAX) {
        *reply = json_pack("{si so}", "code", OUTCOME_FAILED, "error",
                           json_sprintf("%d pages are open already; close one", PAGES_MAX));
    } else if (!exchange_connect(&relay->exchange, &relay->daemon)) {
        *reply = result_without_daemon(buf_text(&relay->daemon.error));
    } else {
        client_send(&relay->daemon, request);
        return exchange_receive(&relay->exchange, &relay->daemon, reply);
    }
    json_decref(request);
    return REPLY_RESULT;
}

enum MHD_Result serve_verb(const struct exchange *exchange)
{
    const char *verb = exchange->path + strlen(API);
    json_t *request = exchange_request(exchange, verb);
    if (strcmp(verb, "logs") == 0)
        json_object_set_new(request, "lines", json_integer(LOG_LINES));

    struct relay *relay = xmalloc(sizeof *relay);
    *relay = (struct relay){
        .exchange = *exchange, .is_endless = strcmp(verb, "events") == 0, .daemon.fd = -1};
    json_t *reply;
    enum reply_kind kind = open_relay(relay, request, &reply);
    if (kind == REPLY_RESULT && json_object_get(reply, "error")) {
        free_relay(relay);
        return exchange_fail(exchange, reply);
    }
    add_reply(relay, kind, reply);
    struct MHD_Response *response = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_SIZE,
                                                                      read_body, relay, free_relay);
    if (!response)
        free_relay(relay);
    return exchange_respond(exchange, MHD_HTTP_OK, "application/x-ndjson", response);
}
