/*
 * One client's request, as a verb's handler sees it. Nothing here blocks or calls a handler back,
 * but for `release`, so it is safe to answer from inside any callback.
 */
#ifndef DAEMON_CONTROL_REQUEST_H
#define DAEMON_CONTROL_REQUEST_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "wire/outcome.h"

struct request;

/* The handler finishes, fails or holds the request before it returns. */
typedef void verb_handler(void *context, struct request *request);

/* The whole request: an object with "verb". */
json_t *request_body(const struct request *request);
/* Its "names": an array of strings, or null. */
json_t *request_names(const struct request *request);
/* A member of the body; null, false or `fallback` if it is missing or of another type. */
const char *request_text(const struct request *request, const char *key);
bool request_flag(const struct request *request, const char *key);
int64_t request_number(const struct request *request, const char *key, int64_t fallback);

/* Queues an item, and takes its reference. */
void request_send(struct request *request, json_t *item);
/*
 * For a live stream, whose items are made once, as FRAME_ITEM frames, for all its clients. The room
 * is how many bytes of them may be added, though the last frame may reach past it.
 */
size_t request_room(const struct request *request);
void request_send_frames(struct request *request, const char *frames, size_t size);
/* The client later gets {"kind": "lost", "count": N} in the place of all that it missed. */
void request_skip(struct request *request, size_t count);

/* These end the request. `result` is an object, whose reference is taken, or null. */
void request_finish(struct request *request, json_t *result);
/* Copies of the descriptors go with the first byte of the answer, if the client has room for it. */
void request_finish_with(struct request *request, const int *fds, size_t count);
void request_fail(struct request *request, enum outcome code, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Whether it has not ended yet. Only its handler may ask. */
bool request_is_open(const struct request *request);

/*
 * Keeps the request after its handler returns. `release(state)` runs exactly once: when the request
 * is ended, when its client leaves, or when the daemon does. The request is gone by then.
 */
void request_hold(struct request *request, void (*release)(void *state), void *state);
/*
 * For a held request with much to say: `produce(state)` is called whenever the client has room,
 * to send a little more or to end the request. The tree may change between calls. Null stops it.
 */
void request_stream(struct request *request, void (*produce)(void *state));
/* An upgrade need not wait for it, though it does not linger. */
void request_let_resume(struct request *request);
/* It lasted through an upgrade and is being handled again, so leave out what it has had. */
bool request_is_resumed(const struct request *request);
/* Ask before holding a request without end. If too many do so, it has failed the request. */
bool request_may_linger(struct request *request);

/* Takes a non-blocking descriptor, and all that has been read from it. */
typedef void connection_adopter(void *context, int fd, const char *unread, size_t size);

#endif
