/* What the built-in verbs share. Each handler's context is the struct control. */
#ifndef DAEMON_CONTROL_VERBS_H
#define DAEMON_CONTROL_VERBS_H

#include "base/list.h"
#include "daemon/control/control.h"
#include "daemon/control/json.h"
#include "daemon/control/select.h"
#include "wire/incidents.h"

struct control {
    struct daemon *daemon;
    struct logs *logs;
    struct launcher *launcher;
    struct sockets *sockets;
    struct server *server;
    struct listener *listener;
    struct past *past;           /* or null */
    struct incidents remembered; /* those that earlier supervisors wrote */
    VEC(struct status_extension) extensions;
    struct list followers; /* of logs */
    struct buf event;      /* the frame for the effect at hand, once a client has needed it */
    struct list responders;
    VEC(uint64_t) reloads; /* the commands of those that are under way */
    void (*on_reload)(void *context, bool is_done);
    void *context;
    reload_remarker *remark;
    void *remark_context;
    uv_idle_t lifetime; /* never started: its close frees the rest, once no effect is under way */
};

/* The start of a held request's state, for one that follows the core's effects. */
struct responder {
    struct list entry;
    struct control *control;
    struct request *request;
    struct selection selection;
    /* May end its own request, and no other. Null for none. */
    void (*on_effect)(struct responder *responder, const struct effect *effect);
    /* Frees what follows this struct. Null for nothing. */
    void (*on_release)(struct responder *responder);
    void (*produce_later)(void *state); /* for daemon/control/past.h */
};

/* Holds the request with `size` zeroed bytes of state, which start with a responder and end with
 * it.
 */
NEVER_NULL void *responder_begin(struct control *control, struct request *request, size_t size);
/* The same, with the request's names selected. Null if that has failed the request. */
void *responder_names(struct control *control, struct request *request, size_t size,
                      enum select_scope scope);

static inline const struct tree *control_tree(const struct control *control)
{
    return daemon_tree(control->daemon);
}

verb_handler serve_status, serve_why, serve_pid, serve_wait, serve_logs, serve_events,
    serve_history;
verb_handler serve_start, serve_stop, serve_restart, serve_signal, serve_shutdown, serve_reload;

/* Logs how each reload went, whether or not its client is still there. */
void reload_hear(struct control *control, const struct effect *effect);

#endif
