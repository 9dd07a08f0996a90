/* The processes that share a state file take over the maintenance of one that ends. */
#ifndef DAEMON_PUMP_HEIRS_H
#define DAEMON_PUMP_HEIRS_H

struct runner;

/* Its process is gone, so the file holds all that it ever asked for. */
void heirs_tell(const struct runner *ended);

#endif
