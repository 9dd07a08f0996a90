/* Requests to the tree, from when they are made until they are answered. */
#ifndef LIB_CLIENT_H
#define LIB_CLIENT_H

#include "runtime.h"
#include "wire/message.h"

struct client *client_new(struct coppice *runtime);
void client_free(struct client *client);

/* Takes a reply, a failure or a confirmation. */
void client_take_answer(struct client *client, const struct wire_message *answer);
/* Hangs up, and fails every open request. For the receiver, or once it has stopped. */
void client_fail_all(struct client *client, int error, const char *reason);

#endif
