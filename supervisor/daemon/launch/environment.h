/* A list of NAME=VALUE that owns its strings. A zeroed one is empty. */
#ifndef DAEMON_LAUNCH_ENVIRONMENT_H
#define DAEMON_LAUNCH_ENVIRONMENT_H

#include "base/buf.h"
#include "base/vec.h"
#include "os/user.h"

typedef VEC(char *) environment;

void environment_add(environment *variables, const char *format, ...) PRINTF_LIKE(2, 3);
/* Null-terminated, and valid until the next change. */
char *const *environment_entries(environment *variables);
void environment_free(environment *variables);
/* What every process of a worker gets. `socket` and `user` may be null. */
void environment_add_usual(environment *defaults, const char *socket, const struct user *user);

#endif
