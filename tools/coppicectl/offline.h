/* What `logs` and `why` go by while Coppice is down: the config, as `coppice check --logs` reads
 * it. */
#ifndef COPPICECTL_OFFLINE_H
#define COPPICECTL_OFFLINE_H

#include "client/verb.h"

/* Whether -c names a file for which no Coppice runs. Otherwise it may have connected. */
bool tree_is_down(struct invocation *invocation);
/*
 * Appends the items of that command to an array, less those about workers that `names` does not
 * stand for. Returns an outcome, having complained.
 */
int offline_survey(const struct invocation *invocation, const json_t *names, json_t *items);
/* Appends the JSON values that `coppice check OPTION CONFIG` prints. Returns 0 or an errno. */
int offline_ask(const char *option, const char *config, json_t *items);

#endif
