/* The message pump: carries bytes between senders, the mailboxes of route/ and routees. */
#ifndef DAEMON_PUMP_PUMP_H
#define DAEMON_PUMP_PUMP_H

#include "daemon/daemon.h"

struct pump;
struct control;
struct launcher;
struct logs;
struct sockets;

/* Call it before EVENT_BOOT. */
struct pump *pump_open(struct daemon *daemon, struct launcher *launcher, struct logs *logs,
                       struct control *control, struct sockets *sockets);
/*
 * Fails what is left and hangs up. Call it before the other three are closed; the loop's next turn
 * frees the rest.
 */
void pump_close(struct pump *pump);

#endif
