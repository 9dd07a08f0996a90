/* The receiver: the agent that reads from Coppice, and runs the mailboxes that do not block. */
#ifndef LIB_RECEIVER_H
#define LIB_RECEIVER_H

#include "runtime.h"

struct receiver *receiver_new(struct coppice *runtime);
void receiver_free(struct receiver *receiver);
/* Before the first step. Coppice deals with the deliveries as it does when a worker dies. */
void receiver_refuse_deliveries(struct receiver *receiver);

int receiver_step(struct coppice *runtime, bool nudged);

#endif
