/* One try of a probe. Nothing in it blocks. */
#ifndef DAEMON_LAUNCH_PROBE_H
#define DAEMON_LAUNCH_PROBE_H

#include "daemon/launch/child.h"
#include "os/endpoint.h"
#include "spec/plan.h"

struct probing;

struct probe_result {
    const char *failure; /* null if it passed; else it begins with the probe's own text */
    bool timed_out;
    bool is_void;         /* Coppice lacked the means to try, so it says nothing of the worker */
    bool is_misdelivered; /* by the request's `is_anothers`; it then counts as failed */
    struct endpoint peer; /* what it reached; of size 0 if nothing */
};

/* Never called from within probe_start(). The probing has been freed. */
typedef void probe_handler(void *context, struct probe_result result);

/* Nothing in it is kept. An exec probe runs in the plan's directory and environment. */
struct probe_request {
    const struct probe *probe;
    const struct plan *plan;
    const struct user *user;
    uint64_t timeout_ms;
    /* Or null. Asked, with the handler's context, of the socket that accepted the probe. */
    bool (*is_anothers)(void *context, uint32_t inode);
};

struct probing *probe_start(struct children *children, const struct probe_request *request,
                            probe_handler *handler, void *context);
void probe_cancel(struct probing *probing);

/* A response's final status, past any 1xx; 0 if more must come, and -1 if it is not HTTP. */
int http_status(const char *bytes, size_t size);

#endif
