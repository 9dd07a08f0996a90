/* The verbs that are coppice-nats's alone. program.c has their table. */
#ifndef NATS_VERBS_H
#define NATS_VERBS_H

#include "client/verb.h"

int run_serve(struct invocation *invocation);
int run_proxy(struct invocation *invocation);
int run_status(struct invocation *invocation);
int run_dead_letters(struct invocation *invocation);

/* Leaves `*value` alone if the option is not given. False after saying what it takes. */
bool take_count(const struct invocation *invocation, const char *option, uint64_t most,
                uint64_t *value);
bool take_duration(const struct invocation *invocation, const char *option, uint64_t least_ms,
                   uint64_t *ms);

#endif
