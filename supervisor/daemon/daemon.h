/* The shell's hub: it feeds events to the core and hands each effect to those who subscribed. */
#ifndef DAEMON_DAEMON_H
#define DAEMON_DAEMON_H

#include <uv.h>

#include "core/tree.h"

struct daemon;

/* `pid` is the one that the user started. Null if descriptors ran out. */
struct daemon *daemon_create(struct spec *spec, int pid);
/* Runs the loop until EFFECT_EXIT has been handed out. */
void daemon_run(struct daemon *daemon);
/* From now on events are dropped, so that subscribers can be closed one by one. */
void daemon_halt(struct daemon *daemon);
/* Runs the loop until every handle has closed, then frees everything. */
void daemon_free(struct daemon *daemon);

/* The pid to show and to signal: the keeper's, not getpid(). */
int daemon_pid(const struct daemon *daemon);
uv_loop_t *daemon_loop(struct daemon *daemon);
const struct tree *daemon_tree(const struct daemon *daemon);

/* The core's clock: monotonic, in ms. */
uint64_t daemon_now(struct daemon *daemon);
/* A time on that clock as ms since 1970, for reports. */
uint64_t daemon_wall_time(struct daemon *daemon, uint64_t time);

/*
 * Steps the core with a deep copy of the event: at once, or, if called while effects are being
 * handed out, after them. Subscribers may therefore run before this returns.
 */
void daemon_post(struct daemon *daemon, const struct event *event);
/* A fresh id for a command. */
uint64_t daemon_command_id(struct daemon *daemon);
/* The last such id, which changes whenever an operator acts or the config is reloaded. */
uint64_t daemon_last_command(const struct daemon *daemon);

typedef void effect_handler(void *context, const struct effect *effect);

/* Handlers see every effect, in the order in which they subscribed. */
void daemon_subscribe(struct daemon *daemon, effect_handler *handler, void *context);

#endif
