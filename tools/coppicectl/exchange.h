/* Control requests, for coppicectl's verbs. */
#ifndef COPPICECTL_EXCHANGE_H
#define COPPICECTL_EXCHANGE_H

#include "client/verb.h"
#include "wire/json_text.h"

/* Says why not and returns OUTCOME_NO_DAEMON, or returns OUTCOME_DONE. Harmless if connected. */
int invocation_connect(struct invocation *invocation);

/* {"verb": VERB, "names": [the arguments from `first_name` on]}, and "no_wait" if asked. */
json_t *invocation_request(const struct invocation *invocation, const char *verb, int first_name);

struct exchange {
    void (*on_item)(void *context, json_t *item); /* borrows the item; may be null */
    void *context;
    bool ends_at_timeout; /* a stream, for which --timeout is no failure */
    bool timed_out;       /* set if it did */
    json_t *result;       /* set if one came, even a failure; the caller releases it */
};

/*
 * Connects, sends the request, whose reference it takes, and reads to the result. Prints any error
 * and returns the outcome. Flushes stdout before each wait.
 */
int invocation_exchange(struct invocation *invocation, json_t *request, struct exchange *exchange);
/* The rest of that, for a request that has been sent. */
int invocation_hear(struct invocation *invocation, struct exchange *exchange);
/* As invocation_exchange(), for a caller that needs only the items and the outcome. */
int invocation_ask(struct invocation *invocation, json_t *request, struct exchange exchange);

/* An `on_item` whose context is a JSON array. */
void gather_into_array(void *array, json_t *item);

#endif
