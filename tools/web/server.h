/* The HTTP server: a thread for each connection, and none that wakes while there is none. */
#ifndef WEB_SERVER_H
#define WEB_SERVER_H

#include "web/gate.h"
#include "wire/connect.h"

struct server {
    struct gate gate;
    struct wire_target tree;
    struct MHD_Daemon *http;
};

/* Takes over `listener`. */
bool server_start(struct server *server, int listener);
void server_stop(struct server *server);

#endif
