/* One HAProxy, a child of this process, which serves one socket. Nobody else can steer it. */
#ifndef FRONT_HAPROXY_H
#define FRONT_HAPROXY_H

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/vec.h"

struct haproxy_setup {
    const char *program;
    int listener;
    bool is_tcp;
    uint64_t wait_ms; /* how long a request may wait for a server */
};

struct haproxy {
    int pid;
    int admin, output; /* its commands; its stdout and stderr */
    struct buf said;   /* the end of its output */
};

/* A process behind it, known by the number of its launch. */
struct server_load {
    uint64_t launch, active, total;
    bool is_open;
};

struct haproxy_load {
    VEC(struct server_load) servers; /* by launch, ascending */
    uint64_t connections, active, waiting, total, failed;
    bool can_queue; /* false only in its first moment */
};

/* All of these end the program, with what HAProxy said, if they fail. */

void haproxy_start(struct haproxy *haproxy, const struct haproxy_setup *setup);
/* Call it when `output` can be read. */
void haproxy_hear(struct haproxy *haproxy);
void haproxy_measure(struct haproxy *haproxy, struct haproxy_load *load);

void haproxy_add(struct haproxy *haproxy, uint64_t launch, uint16_t port);
/* A server that is closed gets no more requests, and finishes those that it has. */
void haproxy_set_open(struct haproxy *haproxy, uint64_t launch, bool is_open);
/* It does nothing while the server has a connection, even an idle one. */
void haproxy_remove(struct haproxy *haproxy, uint64_t launch);

/* It accepts no more connections, and closes each after its next response. */
void haproxy_wind_down(const struct haproxy *haproxy);
void haproxy_kill(struct haproxy *haproxy);

/* Null if there is no such server. */
const struct server_load *haproxy_find(const struct haproxy_load *load, uint64_t launch);

#endif
