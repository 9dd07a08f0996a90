/* `dead-letters`: the jobs that failed for good. */
#include "base/text.h"
#include "client/output.h"
#include "nats/inspect.h"
#include "nats/verbs.h"
#include "wire/json_text.h"

enum { LETTERS_SHOWN = 100, EXCERPT_SIZE = 40 };

static json_t *describe_letter(natsMsg *letter)
{
    static const struct {
        const char *name, *header;
        bool is_number;
    } fields[] = {
        {"machine", HEADER_MACHINE, false}, {"fault", HEADER_FAULT, false},
        {"reason", HEADER_REASON, false},   {"attempts", HEADER_ATTEMPTS, true},
        {"key", HEADER_KEY, false},         {"whole_size", HEADER_WHOLE_SIZE, true},
    };
    json_t *item = json_pack("{sI}", "time_ms", (json_int_t)(natsMsg_GetTime(letter) / NS_PER_MS));
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        struct buf value = {0};
        header_decode(letter, fields[i].header, &value);
        if (value.length > 0 && fields[i].is_number)
            json_object_set_new(item, fields[i].name,
                                json_integer(strtoll(buf_text(&value), NULL, 10)));
        else if (value.length > 0)
            json_set_bytes(item, fields[i].name, bytes_in(&value));
        buf_free(&value);
    }
    json_set_bytes(item, "message", body_of(letter));
    return item;
}

static void put_letter(struct buf *rows, const json_t *item)
{
    struct bytes message = bytes_of(reply_text(item, "message"));
    message.size = text_fit(message.data, message.size, EXCERPT_SIZE);
    buf_printf(rows, "%s\t", clock_text(reply_number(item, "time_ms"), false).text);
    put_cell(rows, bytes_of(reply_text(item, "machine")), '\t');
    put_cell(rows, message, '\t');
    put_cell(rows, bytes_before(bytes_of(reply_text(item, "reason")), '\n'), '\n');
}

static natsStatus look_at_letters(struct queue *queue, jsCtx *context,
                                  const struct invocation *invocation, int *outcome)
{
    const char *stream = queue->streams[STREAM_DEAD];
    jsStreamInfo *info = NULL;
    natsStatus status = js_GetStreamInfo(&info, context, stream, NULL, NULL);
    if (status != NATS_OK)
        return status;
    uint64_t last = info->State.LastSeq;
    jsDirectGetMsgOptions next = {.Sequence = info->State.FirstSeq, .NextBySubject = ">"};
    if (!invocation->json && info->State.Msgs > LETTERS_SHOWN)
        next.Sequence = last - LETTERS_SHOWN + 1;
    bool is_empty = info->State.Msgs == 0;
    jsStreamInfo_Destroy(info);

    struct buf rows = {0};
    buf_puts(&rows, "TIME\tMACHINE\tMESSAGE\tREASON\n");
    natsMsg *letter = NULL;
    while (!is_empty && next.Sequence <= last && !ferror(stdout) &&
           (status = js_DirectGetMsg(&letter, context, stream, NULL, &next)) == NATS_OK) {
        json_t *item = describe_letter(letter);
        if (invocation->json)
            print_json(item);
        else
            put_letter(&rows, item);
        json_decref(item);
        next.Sequence = natsMsg_GetSequence(letter) + 1;
        natsMsg_Destroy(letter);
    }
    if (!invocation->json && !is_empty)
        print_table(&rows);
    buf_free(&rows);
    *outcome = OUTCOME_DONE;
    return status == NATS_NOT_FOUND ? NATS_OK : status;
}

int run_dead_letters(struct invocation *invocation)
{
    return inspect(invocation, look_at_letters);
}
