/* What the command lines of supervisord and supervisorctl have in common. */
#ifndef SUPERVISORD_INVOCATION_H
#define SUPERVISORD_INVOCATION_H

#include <getopt.h>
#include <stdbool.h>

#include "base/alloc.h"

/* Says "Error: ..." and where help is, and exits with 2. */
_Noreturn void refuse_invocation(const char *format, ...) PRINTF_LIKE(1, 2);

/*
 * Sets `values[i]` for each of `options` that is given; to "" if it takes no value. An option's
 * `val` is its letter, or 0. Returns the index of the first other argument.
 */
int read_options(int argc, char **argv, const struct option *options, const char **values);

/* The first of the usual places that has a config, to free. Or null, or a refusal. */
char *find_config(bool is_required);
/* Refuses one that cannot be read. */
void require_readable_config(const char *path);

#endif
