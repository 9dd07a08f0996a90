/* A blocking client of the control socket: a JSON request, then items, then one result. */
#ifndef WIRE_CLIENT_H
#define WIRE_CLIENT_H

#include <jansson.h>

#include "base/clock.h"
#include "wire/connect.h"
#include "wire/frame.h"
#include "wire/outcome.h"

enum { REPLY_SIZE_MAX = 64 << 20 };

/* Start from `(struct client){.fd = wire_connect(...)}`. */
struct client {
    int fd;
    uint64_t deadline_ms; /* on monotonic_ms(); 0: none */
    uint64_t patience_ms; /* the longest silence to sit through; 0: any */
    struct buf in;        /* received and not yet parsed */
    struct buf error;     /* why the last call failed */
};

enum reply_kind { REPLY_ITEM, REPLY_RESULT, REPLY_TIMED_OUT, REPLY_BROKEN };

/* Polls `fd`. False once the deadline has passed or patience has run out. */
bool client_await(const struct client *client, int fd, short events);

/* Takes the reference to `request`. A failure to send shows in the next client_receive(). */
void client_send(struct client *client, json_t *request);
/* For an item or a result, `*reply` is an object that the caller releases. */
enum reply_kind client_receive(struct client *client, json_t **reply);
/* Whether client_receive() has a reply at hand, and need not read. */
bool client_has_reply(const struct client *client);
void client_close(struct client *client);

/* A member of an object; "" or 0 if it is missing or of another type. */
NEVER_NULL const char *reply_text(const json_t *object, const char *key);
int64_t reply_number(const json_t *object, const char *key);
/* This one takes an integer or a real. */
double reply_real(const json_t *object, const char *key);
bool item_is(const json_t *item, const char *kind);

/* Appends a frame that holds `value`, and releases `value`. */
void frame_append_json(struct buf *out, uint8_t type, json_t *value);

#endif
