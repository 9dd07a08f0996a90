/* What the logs hold, as records for the supervisor that takes over in an upgrade. */
#ifndef DAEMON_LOG_PARTING_H
#define DAEMON_LOG_PARTING_H

#include "daemon/log/capture.h"

/* The sinks must be at rest. All can go on afterwards. */
void parting_pack(struct sources *sources, const struct captures *captures, struct buf *records);
/* Before anything is written or adopted. `records` must last until parting_forget(). */
void parting_unpack(struct sources *sources, struct captures *captures, struct bytes records);
/* Gives a launch that was just adopted its unfinished lines. */
void parting_restore_lines(struct captures *captures, uint64_t launch);
void parting_forget(struct captures *captures);

#endif
