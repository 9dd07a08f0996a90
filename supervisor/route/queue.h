/* Parcels that wait in line. Their senders take turns, and each sender's stay in order. */
#ifndef ROUTE_QUEUE_H
#define ROUTE_QUEUE_H

#include "base/list.h"
#include "base/table.h"

struct parcel;

/* One sender's parcels. It exists only while there are some. */
struct lane {
    struct list in_queue, parcels;
    const struct sender *sender;
};

struct queue {
    struct list lanes; /* whose turn is next comes first */
    size_t lane_count, size, casts;
    struct lane *last_served; /* or null */
    struct lane own;          /* so that a queue with one sender allocates nothing */
    struct table others;      /* lanes, by sender */
};

void queue_init(struct queue *queue);
/* It must be empty. */
void queue_free(struct queue *queue);

static inline bool queue_is_empty(const struct queue *queue)
{
    return queue->size == 0;
}

void queue_put(struct queue *queue, struct parcel *parcel);
void queue_remove(struct queue *queue, struct parcel *parcel);
/* The parcel whose turn it is, and the one that was accepted first. Null if it is empty. */
struct parcel *queue_next(const struct queue *queue);
struct parcel *queue_oldest(const struct queue *queue);
/* The sender of a parcel that is first in its lane has had its turn. */
void queue_pass(struct queue *queue, const struct parcel *parcel);

#endif
