/* A section with `port` gets a worker of Coppice's own, its front, which holds the public socket.
 */
#ifndef SPEC_FRONT_H
#define SPEC_FRONT_H

#include "spec/builder.h"

/* What the file would say of the front of `server`, so far as that is known before it is built. */
NEVER_NULL struct raw_section *front_outline(struct document *document,
                                             const struct raw_section *server);
/* Completes both, once the server has been built and the front's own entries have been read. */
void front_settle(struct builder *builder, struct section *front);
/* HAProxy's path, which the caller frees, or null. `search` is $PATH, or null. */
char *front_find_haproxy(const char *search);

#endif
