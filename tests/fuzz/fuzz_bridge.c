/*
 * The NATS bridge's jobs and records, with the server and the pool played by the input. Each of its
 * lines is a letter and a digit, then fields after tabs, in which \xNN may be used:
 *
 *     jN  DELIVERIES  RESULT  KEY  BODY    job N arrives, with those two headers
 *     aN  FAULT  BODY                      the pool answers the Nth call
 *     rN  JSON                             the stream answers the Nth record
 *     sN  STATUS  DESCRIPTION              a pull ends
 *     t                                    a second passes
 */
#include <ctype.h>

#include "fuzz/fuzz.h"
#include "nats/bridge.h"

#define PREFIX "coppice.p"

enum { JOBS = 10, FIELDS = 4, MAX_BODY = 64, SECOND_MS = 1000 };

static struct bridge bridge;

/* What the server knows of a job, since the bridge last let go of it. */
static struct seen {
    bool is_held, needs_result, has_run, has_result, has_letter;
} seen[JOBS];

static struct store {
    uint64_t ticket, number;
    bool is_letter;
} stores[JOBS];

static struct buf first_fields[JOBS][FIELDS];
static size_t store_count;
static jsMsgMetaData facts;

/* ---- In place of the connection, and of what libnats tells only of a subscription's message ----
 */

natsStatus natsMsg_GetMetaData(jsMsgMetaData **found, natsMsg *message)
{
    *found = &facts;
    return natsMsg_GetReply(message) ? NATS_OK : NATS_ERR;
}

void jsMsgMetaData_Destroy(jsMsgMetaData *found)
{
    (void)found;
}

int complain(enum outcome outcome, const char *format, ...)
{
    (void)format;
    return (int)outcome;
}

size_t queue_max_body(const struct queue *queue)
{
    (void)queue;
    return MAX_BODY;
}

/* An acknowledgement erases the job, so all that is left of it must have been stored. */
void link_tell(struct link *link, const char *subject, const char *reply, struct bytes body)
{
    (void)link, (void)reply;
    struct seen *job = &seen[*subject - '0'];
    REQUIRE(job->is_held);
    if (*body.data == '+')
        REQUIRE(job->has_letter || (job->has_run && (job->has_result || !job->needs_result)));
    *job = (struct seen){0};
}

static void check_headers(const struct record *record)
{
    size_t size = 0;
    VEC_EACH (header, &record->headers) {
        size_t length = strlen(header->value);
        REQUIRE(length && header->value[0] != ' ' && header->value[length - 1] != ' ');
        for (size_t i = 0; i < length; i++)
            REQUIRE(isprint((unsigned char)header->value[i]));
        size += strlen(header->name) + strlen(": \r\n") + length;
    }
    REQUIRE(size < HEADER_ROOM);
}

void link_store(struct link *link, uint64_t ticket, const struct record *record)
{
    (void)link;
    bool is_letter = strcmp(record->subject, PREFIX ".dead") == 0;
    REQUIRE(is_letter || !strncmp(record->subject, PREFIX ".results.", strlen(PREFIX ".results.")));
    REQUIRE(!strpbrk(record->subject, "*> \t\r\n") && !strstr(record->subject, ".."));
    REQUIRE(record->subject[strlen(record->subject) - 1] != '.');
    REQUIRE(!is_letter || record->body.length <= MAX_BODY);
    check_headers(record);
    stores[store_count++ % JOBS] = (struct store){ticket, ticket / 2, is_letter};
}

/* ---- The steps ---- */

static natsMsg *message_of(const char *reply, const struct buf *body)
{
    natsMsg *message = NULL;
    REQUIRE(natsMsg_Create(&message, "inbox", reply, body->data, (int)body->length) == NATS_OK);
    return message;
}

static void set_header(natsMsg *message, const char *name, struct buf *value)
{
    if (*buf_text(value))
        REQUIRE(natsMsgHeader_Set(message, name, value->data) == NATS_OK);
}

static struct seen *seen_of(uint64_t number)
{
    const struct job *job = table_get(&bridge.by_number, &number, sizeof number);
    return job ? &seen[job->identity.sequence] : NULL;
}

static void deliver(unsigned digit, struct buf *fields)
{
    /* A job that comes again is the same job. */
    for (size_t i = 1; i < FIELDS; i++)
        if (!seen[digit].is_held) {
            buf_clear(&first_fields[digit][i]);
            buf_append(&first_fields[digit][i], fields[i].data, fields[i].length);
        }
    struct buf *same = first_fields[digit];
    natsMsg *message = message_of((char[]){(char)('0' + digit), '\0'}, &same[3]);
    set_header(message, HEADER_RESULT, &same[1]);
    set_header(message, HEADER_KEY, &same[2]);
    facts = (jsMsgMetaData){.Sequence.Stream = digit,
                            .NumDelivered = strtoull(buf_text(&fields[0]), NULL, 10)};
    seen[digit].is_held = true;
    seen[digit].needs_result = header_of(message, HEADER_RESULT);
    job_arrive(&bridge, message);
}

static void answer_call(unsigned digit, struct buf *fields)
{
    uint8_t fault = (uint8_t)strtoul(buf_text(&fields[0]), NULL, 10);
    uint64_t number = FIRST_JOB_NUMBER + digit;
    if (seen_of(number))
        seen_of(number)->has_run |= !fault;
    jobs_hear_pool(&bridge, &(struct wire_message){.type = fault ? MESSAGE_FAILURE : MESSAGE_REPLY,
                                                   .id = number,
                                                   .code = fault,
                                                   .body = bytes_in(&fields[1])});
}

static void answer_store(const struct store *store, struct buf *fields)
{
    natsMsg *message = message_of(NULL, &fields[0]);
    struct verdict verdict = verdict_of(message);
    struct seen *job = seen_of(store->number);
    if (job && verdict.value)
        *(store->is_letter ? &job->has_letter : &job->has_result) = true;
    json_decref(verdict.value);
    jobs_hear_receipt(&bridge, store->ticket, message);
    natsMsg_Destroy(message);
}

static void end_pull(struct buf *fields)
{
    natsMsg *message = message_of(NULL, &fields[2]);
    set_header(message, "Status", &fields[0]);
    set_header(message, "Description", &fields[1]);
    job_arrive(&bridge, message);
}

static void check_round_trip(struct bytes value)
{
    struct record record = record_new(NULL, bytes_of(""));
    record_set(&record, HEADER_KEY, value);
    natsMsg *message = message_of(NULL, &record.body);
    VEC_EACH (header, &record.headers)
        REQUIRE(natsMsgHeader_Set(message, header->name, header->value) == NATS_OK);
    struct buf decoded = {0};
    header_decode(message, HEADER_KEY, &decoded);
    REQUIRE(decoded.length == value.size && !memcmp(buf_text(&decoded), value.data, value.size));
    char *word = word_for(decoded.data);
    REQUIRE(!strpbrk(word, ".*> /\\%\t\r\n"));
    free(word);
    buf_free(&decoded);
    natsMsg_Destroy(message);
    record_free(&record);
}

static void step(struct bytes line)
{
    struct bytes head = cut(&line, "\t");
    unsigned digit = head.size > 1 ? (unsigned char)(head.data[1] - '0') % JOBS : 0;
    struct buf fields[FIELDS] = {0};
    for (size_t i = 0; i < FIELDS; i++) {
        unescape(&fields[i], cut(&line, "\t"));
        buf_text(&fields[i]);
        check_round_trip(bytes_in(&fields[i]));
    }
    int letter = head.size ? (unsigned char)head.data[0] : 't';
    if (letter == 'j')
        deliver(digit, fields);
    else if (letter == 'a')
        answer_call(digit, fields);
    else if (letter == 'r' && digit < store_count)
        answer_store(&stores[digit], fields);
    else if (letter == 's')
        end_pull(fields);
    else
        bridge.now_ms += SECOND_MS;
    jobs_step(&bridge);
    for (size_t i = 0; i < FIELDS; i++)
        buf_free(&fields[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool is_open;
    is_open = is_open || nats_Open(-1) == NATS_OK;
    bridge = (struct bridge){.queue = {.pool = "p", .prefix = PREFIX, .ack_wait_ms = SECOND_MS},
                             .machine = "north",
                             .attempts = 2,
                             .is_attached = true};
    for (enum job_stage stage = 0; stage < JOB_STAGES; stage++)
        list_init(&bridge.stages[stage]);
    store_count = 0;
    for (struct bytes rest = {(const char *)data, size}; rest.size;)
        step(cut(&rest, "\n"));

    jobs_hand_back(&bridge, JOB_STAGES);
    REQUIRE(bridge.held_bytes == 0 && bridge.by_number.count == 0);
    for (size_t i = 0; i < JOBS; i++)
        REQUIRE(!seen[i].is_held);
    buf_free(&bridge.pool.out);
    table_free(&bridge.by_number);
    table_free(&bridge.by_identity);
    return 0;
}
