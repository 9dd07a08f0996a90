/* What the verbs that only look at a queue share. */
#ifndef NATS_INSPECT_H
#define NATS_INSPECT_H

#include "nats/queue.h"

typedef natsStatus inspection(struct queue *queue, jsCtx *context,
                              const struct invocation *invocation, int *outcome);

/* Attaches, looks, and returns an outcome, having complained. */
int inspect(const struct invocation *invocation, inspection *look);

/* Appends a cell for print_table(), such that other machines' text adds no cells or rows. */
void put_cell(struct buf *rows, struct bytes text, char end);

#endif
