/* mawk, which is `awk` on many systems, reads a pipe in blocks unless an option tells it not to. */
#ifndef DAEMON_LAUNCH_MAWK_H
#define DAEMON_LAUNCH_MAWK_H

#include "spec/plan.h"

/* The plan's words with that option, in an array that the caller frees. Null if it is no mawk. */
char **mawk_line_by_line(const struct plan *plan);

#endif
