/*
 * libcoppice: messages, actors and durable state for a program in or beside a Coppice tree.
 * docs/library.md is the manual.
 *
 * A function that fails returns a negative errno value or null, and coppice_error() says why.
 * Unless the runtime is an invoker, any thread may call what does not say "before it runs".
 */
#ifndef COPPICE_H
#define COPPICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

#define COPPICE_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Why this thread's last failed call failed. */
const char *coppice_error(void);

/* Borrowed bytes, with no terminating NUL. The library copies what it must keep. */
struct coppice_bytes {
    const char *data;
    size_t size;
};

static inline struct coppice_bytes coppice_data(const void *data, size_t size)
{
    struct coppice_bytes bytes = {(const char *)data, size};
    return bytes;
}

static inline struct coppice_bytes coppice_text(const char *text)
{
    return coppice_data(text, strlen(text));
}

static inline bool coppice_equals(struct coppice_bytes bytes, const char *text)
{
    return bytes.size == strlen(text) && (!bytes.size || !memcmp(bytes.data, text, bytes.size));
}

/* ---- The runtime ---- */

struct coppice;

enum coppice_threading {
    COPPICE_THREADING_CONFIGURED, /* the worker's `threading` key, or else shared */
    COPPICE_SHARED,               /* one thread for all three agents */
    COPPICE_SHARED_NETWORK,       /* one for the receiver and sender, one for the conductor */
    COPPICE_DEDICATED,            /* one for each */
    COPPICE_INVOKER,              /* none, and no locks: the program calls coppice_step() */
};

/* Agents that share a thread use the last of their strategies in this order. */
enum coppice_idle {
    COPPICE_IDLE_CONFIGURED, /* the worker's `idle` key, or else block; the conductor blocks */
    COPPICE_BLOCK,
    COPPICE_BACKOFF,
    COPPICE_YIELD,
    COPPICE_SPIN,
};

/* A zeroed field asks for its default. */
struct coppice_options {
    enum coppice_threading threading;
    enum coppice_idle receiver_idle, sender_idle, conductor_idle;
    unsigned blocking_threads; /* 4 */
    unsigned drain_ms;         /* how long a stop waits for unfinished messages: 5000 */
    bool manual_ready;         /* the program calls coppice_ready() itself */
    const char *state;         /* the state file: the worker's `state` key */
    size_t cache_bytes;        /* memory for idle keys: 16 MiB */
    const char *socket;        /* outside a tree, its control socket... */
    const char *config;        /* ...or its config file: found as coppicectl finds it */
};

/* `options` may be null. Nothing runs until coppice_run(), coppice_start() or coppice_step(). */
struct coppice *coppice_open(const struct coppice_options *options);
/* Runs until stopped, with this thread as one of its own. SIGTERM and SIGINT stop it. */
int coppice_run(struct coppice *runtime);
/* Runs in the background instead, and leaves signals alone. Not for an invoker. */
int coppice_start(struct coppice *runtime);
/* Does what an invoker has to do now. Returns how much that was, or -ESHUTDOWN once stopped. */
int coppice_step(struct coppice *runtime);
/* Readable whenever an invoker needs a step. */
int coppice_fd(struct coppice *runtime);
/* Takes no more messages from the tree, finishes the rest, and stops. Safe in a signal handler. */
void coppice_stop(struct coppice *runtime);
/* Stops, waits and frees. Returns the failure that stopped the runtime, if any. */
int coppice_close(struct coppice *runtime);

typedef void coppice_task(void *context);

/* Before it runs: `task` is called on the main mailbox when a stop begins. */
int coppice_on_stop(struct coppice *runtime, coppice_task *task, void *context);

/* A timer runs `task` on the mailbox that set it. Both return a positive id. */
int64_t coppice_after(struct coppice *runtime, uint64_t ms, coppice_task *task, void *context);
int64_t coppice_every(struct coppice *runtime, uint64_t ms, coppice_task *task, void *context);
/* -ENOENT if the timer has run or was cancelled already. */
int coppice_cancel(struct coppice *runtime, int64_t id);

/* ---- Actors and mailboxes ---- */

/* Valid until its handler returns. One that is neither answered nor deferred gets an empty reply.
 */
struct coppice_message {
    struct coppice_bytes key, body;
};

struct coppice_result {
    int error;                 /* 0, or a negative errno value */
    struct coppice_bytes body; /* the reply, or the reason for the error */
};

typedef void coppice_handler(struct coppice_message *message, void *context);
/* Runs exactly once, on the sender's mailbox, unless the send itself returned an error. */
typedef void coppice_callback(const struct coppice_result *result, void *context);

/* Runs one message at a time, for any number of actors. */
struct coppice_mailbox;

/* A plain value: fill it in, copy it, or embed a million. */
struct coppice_actor {
    coppice_handler *handler;
    void *context;
    struct coppice_mailbox *mailbox; /* null for an immutable actor */
    bool safe;                       /* the handler is thread-safe: always call it directly */
};

/* Always there. Whatever is sent from outside any handler is answered on it. */
struct coppice_mailbox *coppice_main_mailbox(struct coppice *runtime);
/* For handlers that never block. */
struct coppice_mailbox *coppice_mailbox_new(struct coppice *runtime);
/* For handlers that block or compute at length: it runs on the thread pool. Not in an invoker. */
struct coppice_mailbox *coppice_mailbox_new_blocking(struct coppice *runtime);
/* Send it nothing more; what is on its way still runs. coppice_close() frees all that remain. */
void coppice_mailbox_free(struct coppice_mailbox *mailbox);

/* `on_reply` may be null. -EAGAIN: the mailbox is full. -EPERM: the sender is immutable. */
int coppice_send(const struct coppice_actor *to, struct coppice_bytes body,
                 coppice_callback *on_reply, void *context);
int coppice_send_keyed(const struct coppice_actor *to, struct coppice_bytes key,
                       struct coppice_bytes body, coppice_callback *on_reply, void *context);

/* Each of these answers the message. A failure reaches the sender as -EREMOTEIO. */
void coppice_reply(struct coppice_message *message, struct coppice_bytes body);
void coppice_replyf(struct coppice_message *message, const char *format, ...) COPPICE_PRINTF(2);
void coppice_fail(struct coppice_message *message, const char *format, ...) COPPICE_PRINTF(2);
/* A callback that passes a result on, as the answer to the deferred message that is its context. */
void coppice_relay(const struct coppice_result *result, void *deferred);
/* Use the result in place of `message`, and answer it once, before coppice_close(). */
struct coppice_message *coppice_defer(struct coppice_message *message);

/* ---- The tree ---- */

/* Before it runs: this worker's messages go to `actor`. */
int coppice_serve(struct coppice *runtime, const struct coppice_actor *actor);
/* Reports readiness, for `ready = notify`. Automatic unless `manual_ready` is set. */
int coppice_ready(struct coppice *runtime);

/* Sends to a worker, pool or router. A cast's callback, if any, runs once the message is queued. */
int coppice_call(struct coppice *runtime, const char *name, struct coppice_bytes body,
                 coppice_callback *on_reply, void *context);
int coppice_call_keyed(struct coppice *runtime, const char *name, struct coppice_bytes key,
                       struct coppice_bytes body, coppice_callback *on_reply, void *context);
int coppice_cast(struct coppice *runtime, const char *name, struct coppice_bytes body,
                 coppice_callback *on_queued, void *context);
int coppice_cast_keyed(struct coppice *runtime, const char *name, struct coppice_bytes key,
                       struct coppice_bytes body, coppice_callback *on_queued, void *context);

/* If either worker then ends abnormally, so does the other, unless it traps exits. */
int coppice_link(struct coppice *runtime, const char *name, coppice_callback *on_done,
                 void *context);
int coppice_unlink(struct coppice *runtime, const char *name, coppice_callback *on_done,
                   void *context);

typedef void coppice_exit_handler(const char *name, const char *reason, void *context);

/* Before it runs: survive linked workers, and hear of their ends on the main mailbox. */
int coppice_trap_exits(struct coppice *runtime, coppice_exit_handler *handler, void *context);

/* ---- Keyed state ---- */

/* One key's document, valid until the handler returns. A NUL follows `data`. */
struct coppice_state {
    struct coppice_bytes key, data;
    uint64_t version; /* 0 while the key has no document */
};

/*
 * A handler's update, reply and sends take effect together, after a durable commit, or not at all.
 * If another process changed the key meanwhile, they are discarded and the handler runs again.
 */
struct coppice_service {
    const char *name; /* in the state file */
    void (*handler)(struct coppice_message *message, struct coppice_state *state, void *context);
    void (*maintenance)(struct coppice_state *state, void *context); /* may be null */
    void *context;
    unsigned maintenance_ms; /* 1000 */
    unsigned versions;       /* kept for each key, the current one included: 4 */
};

/* Before it runs: opens the state file, and gives the actor to serve or to send keys to. */
int coppice_service_open(struct coppice *runtime, const struct coppice_service *service,
                         struct coppice_actor *actor);

/* Replaces the document with its next version. coppice_fail() takes that back. */
void coppice_update(struct coppice_state *state, struct coppice_bytes data);
void coppice_updatef(struct coppice_state *state, const char *format, ...) COPPICE_PRINTF(2);
/* Removes the document and its old versions, and ends the key's maintenance and expiry. */
void coppice_erase(struct coppice_state *state);
/* Has the key erased `ms` from now, in place of any earlier such time. Updates do not move it. */
void coppice_expire(struct coppice_state *state, uint64_t ms);
#define COPPICE_NEVER UINT64_MAX
/* Starts or ends periodic maintenance of this key. The choice is stored with it. */
void coppice_maintain(struct coppice_state *state, bool wanted);

/* Of this process, since it opened the state file. */
struct coppice_state_counters {
    uint64_t updates, commits, conflicts, cached_keys, cached_bytes;
};

struct coppice_state_counters coppice_count_state(struct coppice *runtime);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
