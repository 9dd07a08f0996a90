/* TCP ports for processes to bind, of which no two trees on one network hand out the same. */
#ifndef OS_PRIVATE_PORT_H
#define OS_PRIVATE_PORT_H

#include <stdint.h>

/*
 * Finds one that nothing uses. It is reserved until the descriptor that is returned is closed.
 * A negative errno on failure, which is EADDRINUSE if none is left.
 */
int private_port_reserve(uint16_t *port);

#endif
