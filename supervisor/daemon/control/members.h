/* Who may use the control socket, and what the members of `socket_group` may do with it. */
#ifndef DAEMON_CONTROL_MEMBERS_H
#define DAEMON_CONTROL_MEMBERS_H

#include <sys/types.h>

#include "daemon/control/request.h"

#define NO_GROUP ((gid_t)-1)

enum standing { STANDING_STRANGER, STANDING_MEMBER, STANDING_OWNER };

/* Of the process that made the connection, by the groups that it had then. */
enum standing standing_of(int fd, gid_t group);
/* They may send any message frame too. */
bool members_may(const char *verb, const struct request *request);

#endif
