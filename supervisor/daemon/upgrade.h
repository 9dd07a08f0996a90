/* `upgrade`: brings the shell to rest, and has the keeper try the program that is now installed. */
#ifndef DAEMON_UPGRADE_H
#define DAEMON_UPGRADE_H

#include "daemon/control/control.h"

struct upgrade;

/* `has_arrived` says that this supervisor came by an upgrade, which is then to be answered. */
NEVER_NULL struct upgrade *upgrade_open(struct daemon *daemon, struct control *control,
                                        bool has_arrived);
/* After control_close(). */
void upgrade_close(struct upgrade *upgrade);

#endif
