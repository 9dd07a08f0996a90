#include "spec/transcript.h"

#include <stdlib.h>

#include "base/record.h"
#include "base/table.h"

struct exchange {
    struct buf question, answer;
    bool has_failed;
};

static bool is_open;
static struct table exchanges; /* by question */

static struct exchange *add_exchange(struct bytes asked)
{
    struct exchange *exchange = xcalloc(1, sizeof *exchange);
    buf_append(&exchange->question, asked.data, asked.size);
    table_put(&exchanges, exchange->question.data, asked.size, exchange);
    return exchange;
}

void transcript_begin(struct bytes earlier)
{
    is_open = true;
    for (struct record record; record_find(&earlier, "asked", &record);) {
        struct bytes asked = record_bytes(&record, "question"),
                     answer = record_bytes(&record, "answer");
        struct exchange *exchange = table_get(&exchanges, asked.data, asked.size);
        exchange = exchange ? exchange : add_exchange(asked);
        buf_clear(&exchange->answer);
        buf_append(&exchange->answer, answer.data, answer.size);
        exchange->has_failed = record_number(&record, "failed");
    }
}

bool transcript_ask(const char *topic, question *ask, const char *subject, struct buf *answer)
{
    if (!is_open)
        return ask(subject, answer);
    char *asked = xasprintf("%s %s", topic, subject);
    struct exchange *exchange = table_get_name(&exchanges, asked);
    if (!exchange) {
        exchange = add_exchange(bytes_of(asked));
        exchange->has_failed = !ask(subject, &exchange->answer);
    }
    free(asked);
    buf_append(answer, exchange->answer.data, exchange->answer.length);
    return !exchange->has_failed;
}

struct bytes transcript_note(const char *topic)
{
    const struct exchange *exchange = table_get_name(&exchanges, topic);
    return exchange ? bytes_in(&exchange->answer) : (struct bytes){0};
}

void transcript_put_note(struct buf *transcript, const char *topic, struct bytes note)
{
    record_begin(transcript, "asked");
    record_put_text(transcript, "question", topic);
    record_put_bytes(transcript, "answer", note);
    record_end(transcript);
}

void transcript_end(struct buf *out)
{
    size_t cursor = 0;
    for (struct exchange *exchange; (exchange = table_next(&exchanges, &cursor));) {
        record_begin(out, "asked");
        record_put_bytes(out, "question", bytes_in(&exchange->question));
        record_put_bytes(out, "answer", bytes_in(&exchange->answer));
        record_put_number(out, "failed", exchange->has_failed);
        record_end(out);
        buf_free(&exchange->question);
        buf_free(&exchange->answer);
        free(exchange);
    }
    table_free(&exchanges);
    is_open = false;
}
