/* Sends each line of stdin as a message, in constant memory. */
#ifndef CLI_MAP_H
#define CLI_MAP_H

#include "client/caller.h"

/* With MESSAGE_CALL it prints the replies in order; with MESSAGE_CAST only the failures. */
int send_lines(struct invocation *invocation, enum message_type type);

#endif
