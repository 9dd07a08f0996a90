/* `upgrade`: brings the shell to rest, and has the keeper try the program that is now installed. */
#ifndef DAEMON_CONTROL_UPGRADE_H
#define DAEMON_CONTROL_UPGRADE_H

#include "daemon/daemon.h"

struct upgrade;

/* `has_arrived` says that this supervisor came by an upgrade, which is then to be answered. */
NEVER_NULL struct upgrade *upgrade_open(struct daemon *daemon, bool has_arrived);
/* Once its request has ended. */
void upgrade_close(struct upgrade *upgrade);

#endif
