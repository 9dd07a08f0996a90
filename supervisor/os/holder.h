/* Which process listens at an address. */
#ifndef OS_HOLDER_H
#define OS_HOLDER_H

#include "base/buf.h"
#include "os/endpoint.h"
#include "os/proc.h"

/* Its pid; 0 if it is on another machine, or not for us to see. It may search every process. */
int holder_find(const struct endpoint *endpoint);
bool holder_is_among(const struct endpoint *endpoint, const process_list *processes);
/* Appends "port 80 is held by nginx (pid 7)" for the first that is held. Returns the pid, or 0. */
int holder_explain(const uint16_t *ports, size_t count, struct buf *out);

#endif
