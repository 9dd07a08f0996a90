/*
 * One end of a connection that carries frames, as every program but the daemon reads and writes it.
 * Queue frames in `out`. What is taken from `in` lasts until the next read.
 */
#ifndef WIRE_CLIENT_H
#define WIRE_CLIENT_H

#include <jansson.h>
#include <poll.h>

#include "base/clock.h"
#include "wire/connect.h"
#include "wire/message.h"
#include "wire/outcome.h"

enum { REPLY_SIZE_MAX = 64 << 20 };

/* Start from `(struct client){.fd = wire_connect(...)}`. */
struct client {
    int fd;
    uint64_t deadline_ms; /* on monotonic_ms(); 0: none */
    uint64_t patience_ms; /* the longest silence to sit through; 0: any */
    struct buf in, out;
    struct buf error; /* why the last call failed */
    bool is_stdio;
    bool has_ended;  /* nothing more will come */
    bool is_deaf;    /* nothing more can be written, but the peer may have said why */
    bool is_garbled; /* both, because what came made no sense */
};

/* Reads stdin, and writes stdout. */
struct client client_on_stdio(void);
/* It may then be given another descriptor. */
void client_close(struct client *client);

/* ---- Without waiting ---- */

void client_write(struct client *client);
/* Reads once, and says whether anything came. */
bool client_read(struct client *client);
/* Whether taking a frame would give anything but FRAME_PARTIAL. */
bool client_has_frame(const struct client *client, size_t max_payload);
enum frame_status client_take_frame(struct client *client, size_t max_payload, struct frame *frame);
/* At a frame that is no message it gives up. */
bool client_take_message(struct client *client, struct wire_message *message);
/* Ends it as garbled. */
void client_give_up(struct client *client);

/* ---- In a program's own poll() ---- */

/* Writes what it can, and says what to wait for. */
void client_watch(struct client *client, bool wants_input, struct pollfd fds[2]);
/* Reads, if the wait found that there is something. */
void client_handle(struct client *client, const struct pollfd fds[2]);

/* ---- Waiting, until the deadline has passed or patience has run out ---- */

enum client_news {
    CLIENT_NOTHING_MORE, /* perhaps frames, or less to write */
    CLIENT_INPUT,        /* the other descriptor can be read too */
    CLIENT_TIMED_OUT,
    CLIENT_LOST,
};

/* Writes and reads once. It also returns for `other` unless that is -1, or after `ms` likewise. */
enum client_news client_wait(struct client *client, int other, int ms);
/* Writes all that is queued, and reads nothing. */
void client_drain(struct client *client);
/* A timeout for poll() that ends at the deadline; -1 if there is none in sight. */
int client_ms_left(const struct client *client);

/* Polls only `fd`. False if it timed out. */
bool client_await(const struct client *client, int fd, short events);

/* ---- Control requests: a JSON request, then items, then one result ---- */

enum reply_kind { REPLY_ITEM, REPLY_RESULT, REPLY_TIMED_OUT, REPLY_BROKEN };

/* Takes the reference to `request`. A failure to send shows in the next client_receive(). */
void client_send(struct client *client, json_t *request);
/* For an item or a result, `*reply` is an object that the caller releases. */
enum reply_kind client_receive(struct client *client, json_t **reply);
/* Before that, for an answer that brings descriptors. Each that did not come is -1. */
void client_receive_descriptors(struct client *client, int *fds, size_t count);
/* Whether client_receive() has a reply at hand, and need not read. */
bool client_has_reply(const struct client *client);

/* A member of an object; "", 0 or false if it is missing or of another type. */
NEVER_NULL const char *reply_text(const json_t *object, const char *key);
int64_t reply_number(const json_t *object, const char *key);
bool reply_flag(const json_t *object, const char *key);
/* This one takes an integer or a real. */
double reply_real(const json_t *object, const char *key);
bool item_is(const json_t *item, const char *kind);

/* Appends a frame that holds `value`, and releases `value`. */
void frame_append_json(struct buf *out, uint8_t type, json_t *value);

#endif
