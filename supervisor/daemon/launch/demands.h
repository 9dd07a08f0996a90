/* Wakes an idle `on_demand` worker or pool at the first connection to one of its sockets. */
#ifndef DAEMON_LAUNCH_DEMANDS_H
#define DAEMON_LAUNCH_DEMANDS_H

#include "daemon/sockets.h"

struct demands;

NEVER_NULL struct demands *demands_open(struct daemon *daemon, struct sockets *sockets);
void demands_close(struct demands *demands);

#endif
