/* The message pump: carries bytes between senders, the mailboxes of route/ and routees. */
#ifndef DAEMON_PUMP_PUMP_H
#define DAEMON_PUMP_PUMP_H

#include "daemon/daemon.h"

struct pump;
struct launcher;
struct logs;
struct sockets;

/* Call it before EVENT_BOOT. */
struct pump *pump_open(struct daemon *daemon, struct launcher *launcher, struct logs *logs,
                       struct sockets *sockets);
/*
 * Fails what is left and hangs up. Call it before the other three are closed; the loop's next turn
 * frees the rest.
 */
void pump_close(struct pump *pump);

/* Takes a non-blocking connection that sends frames of wire/message.h, with what was read of it. */
void pump_adopt_client(struct pump *pump, int fd, const char *unread, size_t size);
/* Appends lines on what a reload to this spec would do to the casts that wait. */
void pump_remark_on_reload(struct pump *pump, const struct spec *spec, struct buf *remarks);

#endif
