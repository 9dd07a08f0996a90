#include "route/queue.h"

#include "route/internal.h"

#define LANE_OF(entry) CONTAINER_OF(entry, struct lane, in_queue)

void queue_init(struct queue *queue)
{
    *queue = (struct queue){0};
    list_init(&queue->lanes);
}

void queue_free(struct queue *queue)
{
    table_free(&queue->others);
}

/* A newcomer goes last, but before the sender that has just had its turn. */
static struct lane *open_lane(struct queue *queue, struct sender *sender)
{
    struct lane *lane =
        queue->own.sender ? blocks_take(&sender->dispatcher->blocks, sizeof *lane) : &queue->own;
    lane->sender = sender;
    list_init(&lane->parcels);
    list_append(queue->last_served ? &queue->last_served->in_queue : &queue->lanes,
                &lane->in_queue);
    queue->lane_count++;
    if (lane != &queue->own)
        table_put(&queue->others, &lane->sender, sizeof(void *), lane);
    return lane;
}

static void close_lane(struct queue *queue, struct lane *lane)
{
    list_remove(&lane->in_queue);
    queue->lane_count--;
    if (queue->last_served == lane)
        queue->last_served = NULL;
    if (lane == &queue->own) {
        lane->sender = NULL;
        return;
    }
    table_remove(&queue->others, &lane->sender, sizeof(void *));
    blocks_give(&lane->sender->dispatcher->blocks, lane, sizeof *lane);
}

void queue_put(struct queue *queue, struct parcel *parcel)
{
    struct sender *sender = parcel->message->sender;
    struct lane *lane = queue->own.sender == sender ? &queue->own : NULL;
    if (!lane && queue->others.count > 0)
        lane = table_get(&queue->others, &sender, sizeof(void *));
    if (!lane)
        lane = open_lane(queue, sender);
    list_append(&lane->parcels, &parcel->link);
    queue->size++;
    queue->casts += parcel->message->kind == SEND_CAST;
}

void queue_remove(struct queue *queue, struct parcel *parcel)
{
    struct list *before = parcel->link.prev;
    list_remove(&parcel->link);
    queue->size--;
    queue->casts -= parcel->message->kind == SEND_CAST;
    if (list_is_empty(before))
        close_lane(queue, CONTAINER_OF(before, struct lane, parcels));
}

struct parcel *queue_next(const struct queue *queue)
{
    return queue_is_empty(queue) ? NULL : PARCEL_OF(LANE_OF(queue->lanes.next)->parcels.next);
}

struct parcel *queue_oldest(const struct queue *queue)
{
    struct parcel *oldest = NULL;
    LIST_EACH (it, &queue->lanes) {
        struct parcel *first = PARCEL_OF(LANE_OF(it)->parcels.next);
        if (!oldest || first->message->serial < oldest->message->serial)
            oldest = first;
    }
    return oldest;
}

void queue_pass(struct queue *queue, const struct parcel *parcel)
{
    struct lane *lane = CONTAINER_OF(parcel->link.prev, struct lane, parcels);
    list_remove(&lane->in_queue);
    list_append(&queue->lanes, &lane->in_queue);
    queue->last_served = lane;
}
