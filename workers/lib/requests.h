/* Requests to the tree, from when they are made until they are answered. */
#ifndef LIB_REQUESTS_H
#define LIB_REQUESTS_H

#include "runtime.h"
#include "wire/message.h"

struct requests *requests_new(struct coppice *runtime);
void requests_free(struct requests *requests);

/* Takes a reply, a failure or a confirmation. */
void requests_take_answer(struct requests *requests, const struct wire_message *answer);
/* Hangs up, and fails every open request. For the receiver, or once it has stopped. */
void requests_fail_all(struct requests *requests, int error, const char *reason);

#endif
