/* Pools of event listeners: the events that wait for each, and the talk with its processes. */
#ifndef SUPERVISORD_SERVER_LISTENERS_H
#define SUPERVISORD_SERVER_LISTENERS_H

#include "supervisord/server/polling.h"
#include "supervisord/site.h"

struct listeners;

NEVER_NULL struct listeners *listeners_open(struct site *site);
void listeners_close(struct listeners *listeners);

void listeners_follow_config(struct listeners *listeners);
/* A process has got its pid, or lost it. */
void listeners_follow_launch(struct listeners *listeners, const struct process *process);
/* Queues an event for each pool that asks for its type. */
void listeners_raise(struct listeners *listeners, enum notice_type type, struct bytes payload);

void listeners_prepare(const struct listeners *listeners, struct polling *polling);
void listeners_advance(struct listeners *listeners);

#endif
