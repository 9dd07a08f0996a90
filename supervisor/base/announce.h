/* The sending side of sd_notify, for every program that runs under a supervisor. */
#ifndef BASE_ANNOUNCE_H
#define BASE_ANNOUNCE_H

/* Sends text such as "READY=1" to $NOTIFY_SOCKET, if there is one. */
void announce(const char *text);
/* Says what this program waits for; empty text takes that back. */
void announce_status(const char *text);

#endif
