/* The programs that carry `function` workers, which are built into the daemon. */
#ifndef DAEMON_MESSAGES_CARRIERS_H
#define DAEMON_MESSAGES_CARRIERS_H

/* What the process needs in its environment; null-terminated. */
char *const *carrier_environment(const char *function);

#endif
