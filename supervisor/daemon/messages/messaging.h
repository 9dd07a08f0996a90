/* Carries bytes between senders, the mailboxes of route/ and routees. */
#ifndef DAEMON_MESSAGES_MESSAGING_H
#define DAEMON_MESSAGES_MESSAGING_H

#include "daemon/daemon.h"

struct messaging;
struct launcher;
struct logs;
struct sockets;

/* Call it before EVENT_BOOT. */
struct messaging *messaging_open(struct daemon *daemon, struct launcher *launcher,
                                 struct logs *logs, struct sockets *sockets);
/*
 * Fails what is left and hangs up. Call it before the other three are closed; the loop's next turn
 * frees the rest.
 */
void messaging_close(struct messaging *messaging);

/* Takes a non-blocking connection that sends frames of wire/message.h, with what was read of it. */
void messaging_adopt_client(struct messaging *messaging, int fd, const char *unread, size_t size);
/* Appends lines on what a reload to this spec would do to the casts that wait. */
void messaging_remark_on_reload(struct messaging *messaging, const struct spec *spec,
                                struct buf *remarks);

#endif
