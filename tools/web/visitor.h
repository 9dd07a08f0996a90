/* Whose program is at the other end of a connection on loopback. */
#ifndef WEB_VISITOR_H
#define WEB_VISITOR_H

#include <stdbool.h>
#include <sys/types.h>

/* Asks the kernel. False if the other end is not an open socket of this network namespace. */
bool visitor_uid(int connection, uid_t *uid);

#endif
