/* A command that is run to its end for its outcome: an exec probe or a hook. It leaves nothing. */
#ifndef DAEMON_LAUNCH_HELPER_H
#define DAEMON_LAUNCH_HELPER_H

#include "daemon/launch/child.h"

/* Of its stdout and stderr together, the last this many bytes are kept. */
enum { HELPER_OUTPUT_BYTES = 1024 };

struct helper;

/* `failure` is null after exit 0, else such as "exit 1". The helper has been freed. */
typedef void helper_handler(void *context, const char *failure, const char *output);

/* Sets the request's descriptors. Null, with the reason, if it could not start. */
struct helper *helper_start(struct children *children, struct spawn_request request,
                            helper_handler *handler, void *context, struct buf *error);
void helper_cancel(struct helper *helper);

#endif
