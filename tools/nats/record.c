#include "nats/record.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "wire/client.h"

/* Not the % of URLs: the server puts the names of streams into a format string. */
#define ESCAPE '='

static bool is_word_character(unsigned char byte)
{
    return isalnum(byte) || byte == '-' || byte == '_';
}

char *word_for(const char *name)
{
    struct buf word = {0};
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        if (is_word_character(*at))
            buf_putc(&word, (char)*at);
        else
            buf_printf(&word, "%c%02X", ESCAPE, *at);
    }
    return buf_take(&word);
}

bool is_result_name(const char *text)
{
    for (const char *at = text; *at; at++) {
        bool joins = *at == '.' && at > text && at[-1] != '.' && at[1];
        if (!joins && !is_word_character((unsigned char)*at))
            return false;
    }
    return *text && strlen(text) <= MAX_RESULT_NAME_SIZE;
}

struct record record_new(char *subject, struct bytes body)
{
    struct record record = {.subject = subject};
    buf_append(&record.body, body.data, body.size);
    return record;
}

void record_set(struct record *record, const char *name, struct bytes value)
{
    struct buf text = {0};
    for (size_t i = 0; i < value.size; i++) {
        unsigned char byte = (unsigned char)value.data[i];
        bool would_be_trimmed = byte == ' ' && (i == 0 || i + 1 == value.size);
        if (isprint(byte) && byte != ESCAPE && !would_be_trimmed)
            buf_putc(&text, (char)byte);
        else
            buf_printf(&text, "%c%02X", ESCAPE, byte);
    }
    /* libnats cannot read a header that has no value. */
    if (text.length > 0)
        VEC_PUSH(&record->headers, (struct header){name, buf_take(&text)});
}

void record_set_number(struct record *record, const char *name, uint64_t value)
{
    VEC_PUSH(&record->headers, (struct header){name, xasprintf("%" PRIu64, value)});
}

size_t record_size(const struct record *record)
{
    enum { STORE_OVERHEAD = 64 };
    size_t size = STORE_OVERHEAD + strlen(record->subject) + record->body.length;
    VEC_EACH (header, &record->headers)
        size += strlen(header->name) + strlen(": \r\n") + strlen(header->value);
    return size;
}

void record_free(struct record *record)
{
    VEC_EACH (header, &record->headers)
        free(header->value);
    VEC_FREE(&record->headers);
    buf_free(&record->body);
    free(record->subject);
    *record = (struct record){0};
}

struct bytes body_of(const natsMsg *message)
{
    return (struct bytes){natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message)};
}

const char *header_of(natsMsg *message, const char *name)
{
    const char *value = NULL;
    return natsMsgHeader_Get(message, name, &value) == NATS_OK ? value : NULL;
}

void header_decode(natsMsg *message, const char *name, struct buf *value)
{
    for (const char *at = header_of(message, name); at && *at; at++) {
        if (*at == ESCAPE && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            buf_putc(value, (char)strtoul((char[]){at[1], at[2], '\0'}, NULL, 16));
            at += 2;
        } else {
            buf_putc(value, *at);
        }
    }
}

enum fault fault_of(natsMsg *message)
{
    const char *name = header_of(message, HEADER_FAULT);
    for (enum fault fault = FAULT_STOPPED; name && fault <= FAULT_BUSY; fault++) {
        if (strcmp(name, fault_name(fault)) == 0)
            return fault;
    }
    return name ? FAULT_REFUSED : FAULT_NONE;
}

struct verdict verdict_of(natsMsg *answer)
{
    struct bytes body = body_of(answer);
    struct verdict verdict = {.value = json_loadb(body.data, body.size, 0, NULL)};
    const json_t *error = json_object_get(verdict.value, "error");
    if (json_is_object(verdict.value) && !error)
        return verdict;
    verdict.code = (jsErrCode)reply_number(error, "err_code");
    snprintf(verdict.reason, sizeof verdict.reason, "%s",
             error ? reply_text(error, "description") : "its stream is missing or has no leader");
    json_decref(verdict.value);
    verdict.value = NULL;
    return verdict;
}

uint64_t sequence_at(const json_t *consumer, const char *mark)
{
    return (uint64_t)reply_number(json_object_get(consumer, mark), "stream_seq");
}
