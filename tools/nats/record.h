/* What the streams hold: jobs, results and dead letters, with the headers of docs/nats.md. */
#ifndef NATS_RECORD_H
#define NATS_RECORD_H

#include <jansson.h>
#include <nats/nats.h>

#include "base/bytes.h"
#include "base/fault.h"
#include "base/vec.h"

#define HEADER_UNIQUE "Nats-Msg-Id"
#define HEADER_RESULT "Coppice-Result"
#define HEADER_KEY "Coppice-Key"
#define HEADER_FAULT "Coppice-Fault"
#define HEADER_REASON "Coppice-Reason"
#define HEADER_MACHINE "Coppice-Machine"
#define HEADER_ATTEMPTS "Coppice-Attempts"
#define HEADER_WHOLE_SIZE "Coppice-Whole-Size"

enum {
    /* Of the server's max_payload. Enough for every header at its longest, all of it escaped. */
    HEADER_ROOM = 8 * 1024,
    MAX_KEY_SIZE = 1024,
    MAX_REASON_SIZE = 1024,
    MAX_RESULT_NAME_SIZE = 128,
    MAX_MACHINE_NAME_SIZE = 128,
};

/* A message that is kept until a stream has confirmed it. A zeroed one is none. */
struct record {
    char *subject;
    struct buf body;
    VEC(struct header {
        const char *name;
        char *value;
    })
    headers;
};

/* Takes the subject. */
struct record record_new(char *subject, struct bytes body);
void record_set(struct record *record, const char *name, struct bytes value);
void record_set_number(struct record *record, const char *name, uint64_t value);
/* A little more than it takes in a stream. */
size_t record_size(const struct record *record);
void record_free(struct record *record);

struct bytes body_of(const natsMsg *message);
/* As it was sent; null if it is missing. */
const char *header_of(natsMsg *message, const char *name);
/* Appends what record_set() was given. */
void header_decode(natsMsg *message, const char *name, struct buf *value);
/* FAULT_NONE for a reply. */
enum fault fault_of(natsMsg *message);

/* Whether text is fit to end a subject: words of letters, digits, - and _, joined by dots. */
bool is_result_name(const char *text);
/* Spells a name so that it is one word of a subject, and fits in a stream's name. */
char *word_for(const char *name);

enum { VERDICT_SIZE = 160 };

/* JetStream's answer to a request. */
struct verdict {
    json_t *value; /* null if it failed; the caller releases it */
    jsErrCode code;
    char reason[VERDICT_SIZE];
};

struct verdict verdict_of(natsMsg *answer);
/* How far into its stream a consumer is, by a mark such as "delivered". */
uint64_t sequence_at(const json_t *consumer, const char *mark);

#endif
