/* A pseudo-terminal for a worker. */
#ifndef OS_TERMINAL_H
#define OS_TERMINAL_H

#include <sys/types.h>

/* Both are close-on-exec. Ours does not block. */
struct terminal {
    int ours, theirs;
};

/*
 * As large as Coppice's own, less `margin` columns, or else 80 by 24. An `owner` of -1 is Coppice's
 * user. Returns 0 or a negative errno.
 */
int terminal_open(struct terminal *terminal, uid_t owner, int margin);

#endif
