/* The inside of a control connection. server.c reads and admits; request.c writes the answers. */
#ifndef DAEMON_CONTROL_CONNECTION_H
#define DAEMON_CONTROL_CONNECTION_H

#include "base/list.h"
#include "daemon/control/server.h"
#include "wire/frame.h"

enum { BATCH_SIZE = 32 << 10 }; /* of output made for one client in one turn of the loop */

enum phase {
    PHASE_AWAITING,  /* the next request, which is read once the last answer has gone */
    PHASE_SERVING,   /* a request that ends soon */
    PHASE_LINGERING, /* a request that may last */
    PHASE_PARTING,   /* it said something that cannot be read past: answer, then hang up */
    PHASE_CLOSED,
};

/* A connection has one request at a time, so one struct is both. */
struct request {
    uv_poll_t poll;
    struct server *server;
    struct list entry;
    int fd, interest;
    enum phase phase;
    bool may_resume, is_resumed;
    uint64_t active_at;
    struct buf in, out;
    size_t unflushed; /* bytes queued since the last attempt to write */
    uint64_t lost;

    json_t *body;
    void (*release)(void *state);
    void (*produce)(void *state);
    void *state;
};

struct server {
    uv_loop_t *loop;
    uv_poll_cb on_ready;
    const struct verb *verbs;
    connection_adopter *adopt;
    void *context;
    struct list connections; /* the longest inactive first */
    size_t count, lingering, capacity;
    size_t queued; /* bytes, for all clients */
    gid_t group;
    bool is_packed;
};

/* What has been read: the next frame, or whether that is one of wire/message.h. */
enum frame_status connection_next_frame(const struct request *request, struct frame *frame);
bool connection_has_message(const struct request *request);

/* Has the server's `on_ready` called when there is next something to do. */
void connection_watch(struct request *request);
/* Writes what it can. False if the client is gone. */
bool connection_flush(struct request *request);
/* Queues the count of what request_skip() has left out, if anything. */
void connection_tell_of_losses(struct request *request);
void connection_end_request(struct request *request, enum phase next);

#endif
