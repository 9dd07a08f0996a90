/* Many messages in one frame, for workers to which each frame costs more than a small job does. */
#include "daemon/messages/internal.h"

/* Small enough that the worker is busy with one batch while Coppice makes the next. */
enum { BATCH_BYTES = 32 * 1024 };

bool batches_add(struct runner *runner, const struct delivery *delivery)
{
    if (!runner->entry->takes_batches || delivery->body.size > BATCH_BYTES ||
        bytes_have_newline(delivery->body))
        return false;
    struct buf *out = &runner->channel->out;
    struct batch *batch = &runner->batch;
    uint64_t end = runner->written + out->length;
    bool is_open = batch->end == end && batch->start >= runner->written &&
                   batch->next_id == delivery->id && end - batch->start < BATCH_BYTES;
    if (is_open) {
        buf_putc(out, '\n');
        buf_append(out, delivery->body.data, delivery->body.size);
        frame_extend(out, batch->start - runner->written);
    } else {
        batch->start = end;
        message_append(out, &(struct wire_message){.type = MESSAGE_DELIVERIES,
                                                   .id = delivery->id,
                                                   .body = delivery->body});
    }
    batch->end = runner->written + out->length;
    batch->next_id = delivery->id + 1;
    return true;
}

bool batches_answer(struct runner *runner, const struct wire_message *replies)
{
    struct bytes rest = replies->body;
    for (uint64_t id = replies->id;; id++) {
        struct bytes line = bytes_before(rest, '\n');
        if (!port_answer(runner->port, id, FAULT_NONE, line))
            return false;
        if (line.size == rest.size)
            return true;
        rest = (struct bytes){rest.data + line.size + 1, rest.size - line.size - 1};
    }
}
