/* From a loaded config to two running processes, with no other copy of the tree about. */
#ifndef DAEMON_STARTUP_H
#define DAEMON_STARTUP_H

#include "spec/spec.h"

/*
 * Takes over the spec's reference. `socket_option` is --socket, or null. Returns twice, in the
 * keeper and in the supervisor, with the status that each should exit with.
 */
int start_tree(struct spec *spec, const char *socket_option);

#endif
