/* The control socket with its built-in verbs, as the daemon's start-up and other modules see it. */
#ifndef DAEMON_CONTROL_CONTROL_H
#define DAEMON_CONTROL_CONTROL_H

#include "daemon/control/request.h"
#include "daemon/daemon.h"

struct control;
struct launcher;
struct logs;
struct sockets;

/*
 * The socket's absolute path: `option` (--socket, or null), else $COPPICE_SOCKET unless this is
 * another tree's worker, else the `socket` key, else one in `runtime_directory`. Null if that is
 * null too. The caller frees it.
 */
char *control_socket_path(const char *option, const struct spec *spec,
                          const char *runtime_directory);

/* The strings are copied. */
struct control_setup {
    const char *socket;            /* null: serve nobody */
    const char *runtime_directory; /* or null */
    struct logs *logs;
    struct launcher *launcher;
    struct sockets *sockets;
    /* Hears of a reload's start, and of the end of the last that is under way. May be null. */
    void (*on_reload)(void *context, bool is_done);
    void *context;
};

/* Call it before the boot. It replaces a stale socket. Where it cannot listen it warns. */
NEVER_NULL struct control *control_open(struct daemon *daemon, const struct control_setup *setup);
/* Removes the socket and ends every request. The loop's next turn frees the rest. */
void control_close(struct control *control);

/* What SIGHUP does: as `coppicectl reload`, with the report in Coppice's own log. */
void control_reload(struct control *control);

/* Appends lines on what a reload to this spec would do. It hears of dry runs too. */
typedef void reload_remarker(void *context, const struct spec *spec, struct buf *remarks);

/* There is room for one. */
void control_remark_on_reloads(struct control *control, reload_remarker *remark, void *context);

/* `verb` is borrowed. */
void control_add_verb(struct control *control, const char *verb, verb_handler *handler,
                      void *context);

/* Gives `adopt` each connection on which a frame of wire/message.h comes in place of a request. */
void control_adopt_messages(struct control *control, connection_adopter *adopt, void *context);

/*
 * From a verb's handler: posts the command, with a fresh id if it has none, and ends the request
 * with the outcome. With "no_wait" it ends as soon as the core has taken the command.
 */
void control_run_command(struct control *control, struct request *request, struct command command);

/* What another module adds to `status`. Any function may be null. */
struct status_extension {
    void *context;
    /* Adds fields to a node's JSON item. */
    void (*describe)(void *context, const struct node *node, json_t *item);
    /* Appends to the node's NOTE, such as "2 of 4 busy, 17 queued". Keep it quick. */
    void (*annotate)(void *context, const struct node *node, struct buf *note);
    /* A router is no node. Its item has "kind" and "name"; add "state", "note" and the rest. */
    void (*describe_router)(void *context, const struct section *router, json_t *item);
};

void control_extend_status(struct control *control, const struct status_extension *extension);

#endif
