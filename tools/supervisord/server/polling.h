/* What one turn of coppice-rpc's loop waits for. */
#ifndef SUPERVISORD_SERVER_POLLING_H
#define SUPERVISORD_SERVER_POLLING_H

#include <poll.h>

#include "base/vec.h"

struct polling {
    VEC(struct pollfd) fds;
    int timeout_ms; /* or -1 */
};

static inline void polling_add(struct polling *polling, int fd, short events)
{
    VEC_PUSH(&polling->fds, (struct pollfd){fd, events, 0});
}

static inline void polling_limit(struct polling *polling, int timeout_ms)
{
    if (timeout_ms >= 0 && (polling->timeout_ms < 0 || timeout_ms < polling->timeout_ms))
        polling->timeout_ms = timeout_ms;
}

#endif
