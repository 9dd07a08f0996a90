/* The control socket with all its verbs, as the daemon's start-up sees it. */
#ifndef DAEMON_CONTROL_CONTROL_H
#define DAEMON_CONTROL_CONTROL_H

#include "daemon/daemon.h"

struct control;
struct launcher;
struct logs;
struct messaging;
struct saves;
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
    struct messaging *messaging;
    struct saves *saves;  /* or null */
    bool is_first;        /* no supervisor came before this one */
    bool is_from_upgrade; /* this supervisor came by one, whose request is to be answered */
    /* Hears of a reload's start, and of the end of the last that is under way. May be null. */
    void (*on_reload)(void *context, bool is_done);
    void *context;
};

/* Call it before the boot. It replaces a stale socket. Where it cannot listen it warns. */
NEVER_NULL struct control *control_open(struct daemon *daemon, const struct control_setup *setup);
/*
 * Removes the socket and ends every request. Call it before closing what the setup names. The
 * loop's next turn frees the rest.
 */
void control_close(struct control *control);

/* What SIGHUP does: as `coppicectl reload`, with the report in Coppice's own log. */
void control_reload(struct control *control);

/* Takes a non-blocking descriptor, and answers on it as if that request had come. */
void control_serve(struct control *control, int fd, const char *request);

#endif
