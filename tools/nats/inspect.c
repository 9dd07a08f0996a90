#include "nats/inspect.h"

#include "base/text.h"
#include "nats/dial.h"

int inspect(const struct invocation *invocation, inspection *look)
{
    static struct queue queue;
    int outcome = queue_open(&queue, invocation);
    link_release_signals();
    if (outcome == OUTCOME_DONE)
        outcome = queue_visit(&queue, invocation);
    if (outcome == OUTCOME_DONE) {
        jsCtx *context = queue_context(&queue);
        natsStatus status = look(&queue, context, invocation, &outcome);
        if (status != NATS_OK)
            outcome = complain(OUTCOME_FAILED, "cannot read the queue of %s: %s", queue.pool,
                               dial_last_error(status));
        jsCtx_Destroy(context);
    }
    queue_close(&queue);
    return outcome;
}

void put_cell(struct buf *rows, struct bytes text, char end)
{
    size_t start = rows->length;
    text_plain(rows, text.data, text.size);
    for (size_t i = start; i < rows->length; i++) {
        if (rows->data[i] == '\t')
            rows->data[i] = ' ';
    }
    buf_putc(rows, end);
}
