/*
 * `coppice -d`. The process that the user started forks the keeper into a session of its own, and
 * stays only to tell how the boot went. See daemon/debut.h for who judges that.
 */
#ifndef KEEPER_BACKGROUND_H
#define KEEPER_BACKGROUND_H

#include "keeper/relay.h"

/* True in the keeper. In the caller, false once it has the verdict, as an exit status. */
bool background_enter(int *status);
/* Takes RELAY_OUTPUT, RELAY_VOICE and RELAY_DEBUT. */
void background_obey(struct relay *relay, const struct relay_message *order);

#endif
