/* What the verbs share. Each handler's context is the struct control. */
#ifndef DAEMON_CONTROL_VERBS_H
#define DAEMON_CONTROL_VERBS_H

#include "base/list.h"
#include "daemon/control/control.h"
#include "daemon/control/select.h"
#include "daemon/json.h"
#include "daemon/messages/messaging.h"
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
    struct messaging *messaging;
    struct meter *meter;
    struct listening *listening;
    struct saves *saves;
    struct upgrade *upgrade;
    struct list walks, purges; /* see stored.c */
    struct list log_readers;   /* see lines.c */
    size_t output_subscribers; /* see launches.c */
    struct buf event;          /* the frame for the effect at hand, once a client has needed it */
    struct list fronts;        /* see fronts.c */
    struct list responders;
    VEC(uint64_t) reloads; /* the commands of those that are under way */
    void (*on_reload)(void *context, bool is_done);
    void *context;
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
verb_handler serve_start, serve_stop, serve_restart, serve_signal, serve_shutdown, serve_reload,
    serve_reload_program;

verb_handler serve_attach;
verb_handler serve_upgrade, serve_usage, serve_graph, serve_forecast;
verb_handler serve_front, serve_front_load;
verb_handler serve_routees, serve_scale, serve_poison, serve_dead_letters, serve_purge;

/*
 * From a verb's handler: posts the command, with a fresh id if it has none, and ends the request
 * with the outcome. With "no_wait" it ends as soon as the core has taken the command.
 */
void control_run_command(struct control *control, struct request *request, struct command command);
/* A party's `pack`, which must run before the server's. */
void commands_pack(void *context, struct buf *records);

/* What messages add to a node's item, and to its NOTE: "2 of 4 busy, 17 queued". */
void describe_messages(const struct messaging *messaging, const struct node *node, json_t *item);
void note_messages(const struct messaging *messaging, const struct node *node, struct buf *note);
/* The same for `port`: "3 requests, 120 in all". */
void describe_port(const struct control *control, const struct node *node, json_t *item);
void note_port(const struct control *control, const struct node *node, struct buf *note);
struct member;
void describe_member(const struct member *member, json_t *item);
/* A router is no node. This adds its "state", "note" and the rest. */
void describe_routing(const struct messaging *messaging, const struct section *router,
                      json_t *item);
void stored_open(struct control *control);

/* Logs how each reload went, whether or not its client is still there. */
void reload_hear(struct control *control, const struct effect *effect);

#endif
