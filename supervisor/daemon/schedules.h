/* What scheduled jobs need of the machine: word of a clock that is set, and a file of their turns.
 */
#ifndef DAEMON_SCHEDULES_H
#define DAEMON_SCHEDULES_H

#include "daemon/daemon.h"

/* Call it before the boot. `is_first`: no earlier supervisor has run this tree. */
struct schedules *schedules_open(struct daemon *daemon, bool is_first);
/* It is freed once the loop has finished its last write. */
void schedules_close(struct schedules *schedules);

#endif
