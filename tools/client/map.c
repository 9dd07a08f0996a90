#include "client/map.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "base/reorder.h"
#include "base/text.h"
#include "client/journal.h"
#include "client/ledger.h"
#include "client/output.h"
#include "client/progress.h"
#include "client/spill.h"

enum {
    DEFAULT_IN_FLIGHT = 8192,
    MOST_IN_FLIGHT = 1024 * 1024,
    READ_SIZE = 128 * 1024,
    MAX_UNSENT_BYTES = 256 * 1024,
    MAX_EARLY_BYTES = 16 * 1024 * 1024, /* of replies that wait in memory for their turn */
    MAX_UNPRINTED_BYTES = 1024 * 1024,
    MOST_STRIPPED = 4, /* from a line: a byte order mark and a carriage return */
    /* New lines go out after this many answers, so that the daemon need not wait for the rest. */
    BATCH = 256,
};

enum input_state { INPUT_OPEN, INPUT_SKIPPING, INPUT_ENDED };

struct mapping {
    struct caller caller;
    enum message_type type;
    bool is_raw, is_unordered, shares_terminal;
    char separator;
    struct progress progress;
    struct journal journal; /* its path is null if there is none */

    struct buf input;
    size_t scanned;
    int replay; /* the start of the input, to read before the rest; or -1 */
    bool is_mid_line;
    enum input_state state; /* it skips the rest of a line that is too long */
    int outcome;

    uint64_t taken, in_flight;
    struct ledger open;
    struct reorder order;
    struct spill spill;
    struct buf item, output; /* the first is one answer as JSON */
};

static void make_way(struct caller *caller)
{
    progress_erase(&CONTAINER_OF(caller, struct mapping, caller)->progress);
}

static void report(struct mapping *mapping, const struct open_line *excerpt, struct bytes reason)
{
    struct bytes first = bytes_before(reason, '\n');
    bool is_cut = excerpt->size > EXCERPT_SIZE;
    size_t size = is_cut ? text_fit(excerpt->start, EXCERPT_SIZE, EXCERPT_SIZE - 1) : excerpt->size;
    progress_erase(&mapping->progress);
    mapping->progress.failed++;
    mapping->outcome =
        complain(OUTCOME_FAILED, "line %" PRIu64 " (%.*s%s) failed: %.*s", excerpt->number + 1,
                 (int)size, excerpt->start, is_cut ? "..." : "", (int)first.size, first.data);
    print_further(stderr, reason);
}

/* Lines that are on their way already may each bring a large reply, so memory is not enough. */
static void put_in_order(struct mapping *mapping, uint64_t number, struct bytes line)
{
    if (mapping->is_unordered)
        number = mapping->order.next;
    bool is_crowded =
        mapping->order.early_bytes >= MAX_EARLY_BYTES && number != mapping->order.next;
    if (!is_crowded || !spill_put(&mapping->spill, number, line))
        reorder_put(&mapping->order, number, line, &mapping->output);
}

static void conclude(struct mapping *mapping, const struct open_line *line, enum fault fault,
                     struct bytes body)
{
    uint64_t number = line->number;
    bool is_json = mapping->caller.invocation->json;
    if (!fault && !is_json && bytes_before(body, mapping->separator).size < body.size) {
        fault = FAULT_INVALID;
        body =
            bytes_of(mapping->separator ? "its reply has a line break in it; --json can show that"
                                        : "its reply has a NUL in it; --json can show that");
    }
    if (fault)
        report(mapping, line, body);
    mapping->progress.done++;
    mapping->progress.done_bytes += line->size + 1;
    if (!is_json) {
        if (!fault || !mapping->is_unordered)
            put_in_order(mapping, number, fault ? (struct bytes){0} : body);
        return;
    }
    buf_clear(&mapping->item);
    buf_printf(&mapping->item, "{\"line\":%" PRIu64 ",", number + 1);
    describe_answer(&mapping->item, fault, body);
    buf_putc(&mapping->item, '}');
    put_in_order(mapping, number, bytes_in(&mapping->item));
}

/* False if that line has had its answer. */
static bool answer_line(struct mapping *mapping, uint64_t number, enum fault fault,
                        struct bytes body)
{
    struct open_line line;
    if (!ledger_close(&mapping->open, number, &line))
        return false;
    conclude(mapping, &line, fault, body);
    return true;
}

static void send_line(struct mapping *mapping, struct bytes line)
{
    uint64_t number = mapping->taken++;
    size_t whole = line.size;
    if (!mapping->is_raw) {
        line = bytes_without_cr(line);
        if (number == 0)
            line = bytes_without_bom(line);
    }
    mapping->progress.done_bytes += whole - line.size;
    ledger_open(&mapping->open, number, line);
    struct bytes reply;
    if (line.size > MESSAGE_MAX_BODY)
        answer_line(mapping, number, FAULT_INVALID, bytes_of("it is longer than 16MB"));
    else if (journal_find(&mapping->journal, number, &reply))
        answer_line(mapping, number, FAULT_NONE, reply);
    else
        caller_queue(&mapping->caller, mapping->type, number + 1, line);
}

static bool has_room(const struct mapping *mapping)
{
    uint64_t ahead =
        mapping->is_unordered ? mapping->open.count : mapping->taken - mapping->order.next;
    return ahead < mapping->in_flight && mapping->output.length < MAX_UNPRINTED_BYTES &&
           mapping->caller.client->out.length < MAX_UNSENT_BYTES &&
           mapping->order.early_bytes < MAX_EARLY_BYTES && mapping->spill.places.count == 0;
}

/* True if it stopped for want of input. */
static bool send_lines_at_hand(struct mapping *mapping)
{
    struct buf *input = &mapping->input;
    struct bytes line;
    while (has_room(mapping) &&
           buf_take_until(input, mapping->separator, &mapping->scanned, &line)) {
        if (mapping->state == INPUT_SKIPPING)
            mapping->state = INPUT_OPEN;
        else
            send_line(mapping, line);
    }
    if (!has_room(mapping))
        return false;

    bool is_too_long = input->length > MESSAGE_MAX_BODY + MOST_STRIPPED;
    if (mapping->state == INPUT_OPEN && is_too_long) {
        send_line(mapping, bytes_in(input));
        mapping->state = INPUT_SKIPPING;
    }
    if (mapping->state != INPUT_OPEN) {
        buf_clear(input);
        mapping->scanned = 0;
    }
    return mapping->state != INPUT_ENDED;
}

static int input_fd(const struct mapping *mapping)
{
    return mapping->replay >= 0 ? mapping->replay : STDIN_FILENO;
}

static void accept_input(struct mapping *mapping, const char *bytes, size_t size)
{
    buf_commit(&mapping->input, size);
    mapping->is_mid_line = bytes[size - 1] != mapping->separator;
    if (mapping->journal.path)
        journal_add_input(&mapping->journal, (struct bytes){bytes, size});
}

static void read_input(struct mapping *mapping)
{
    char *room = buf_reserve(&mapping->input, READ_SIZE);
    ssize_t size = read(input_fd(mapping), room, READ_SIZE);
    if (size > 0) {
        accept_input(mapping, room, (size_t)size);
    } else if (size == 0 && mapping->replay >= 0) {
        fd_close(&mapping->replay);
    } else if (size == 0) {
        *room = mapping->separator;
        if (mapping->is_mid_line && mapping->state != INPUT_SKIPPING)
            accept_input(mapping, room, 1);
        mapping->state = INPUT_ENDED;
    } else if (errno != EAGAIN && errno != EINTR) {
        progress_erase(&mapping->progress);
        mapping->outcome = complain(OUTCOME_FAILED, "cannot read the input: %s", strerror(errno));
        mapping->state = INPUT_ENDED;
        buf_clear(&mapping->input);
        mapping->scanned = 0;
    }
}

/* True if more may be at hand. */
static bool take_answers(struct mapping *mapping)
{
    struct wire_message answer;
    /* Printing may block, so a journal gets all that has come first. */
    for (int i = 0; i < BATCH || mapping->journal.path; i++) {
        if (!caller_next(&mapping->caller, &answer))
            return false;
        uint64_t number = answer.id - 1;
        if (answer_line(mapping, number, (enum fault)answer.code, answer.body) && !answer.code &&
            mapping->journal.path)
            journal_add_reply(&mapping->journal, number, answer.body);
    }
    return true;
}

static void print_output(struct mapping *mapping)
{
    if (mapping->type == MESSAGE_CALL && mapping->output.length > 0) {
        if (mapping->shares_terminal)
            progress_erase(&mapping->progress);
        print_replies(bytes_in(&mapping->output));
    }
    buf_clear(&mapping->output);
}

static void write_output(struct mapping *mapping)
{
    print_output(mapping);
    while (spill_has(&mapping->spill, mapping->order.next)) {
        struct bytes line = {0};
        if (!spill_take(&mapping->spill, mapping->order.next, &line)) {
            progress_erase(&mapping->progress);
            mapping->outcome =
                complain(OUTCOME_FAILED,
                         "the reply to line %" PRIu64 " cannot be read back from a temporary file",
                         mapping->order.next + 1);
        }
        reorder_put(&mapping->order, mapping->order.next, line, &mapping->output);
        print_output(mapping);
    }
    progress_update(&mapping->progress);
}

static bool has_sent_all(const struct mapping *mapping)
{
    return mapping->state == INPUT_ENDED && mapping->input.length == 0;
}

static void give_up(struct mapping *mapping, enum client_news news)
{
    for (uint64_t number = 0; mapping->open.count > 0; number++)
        answer_line(mapping, number, FAULT_STOPPED, bytes_of(caller_trouble(news)));
    write_output(mapping);
    progress_erase(&mapping->progress);
    if (!has_sent_all(mapping))
        mapping->outcome =
            complain(OUTCOME_FAILED, "%s; nothing after line %" PRIu64 " was sent",
                     news == CLIENT_LOST ? "the daemon hung up" : "timed out", mapping->taken);
}

/* Nothing is sent or printed that the journal does not know of. */
static bool keep_journal(struct mapping *mapping)
{
    if (mapping->journal.unwritten.length == 0)
        return true;
    bool is_kept = journal_write(&mapping->journal) == OUTCOME_DONE;
    if (!is_kept)
        mapping->outcome = OUTCOME_FAILED;
    return is_kept;
}

static void pump_lines(struct mapping *mapping)
{
    int patience_ms = mapping->progress.is_enabled ? PROGRESS_INTERVAL_MS : -1;
    for (bool has_answers = false;;) {
        if (!keep_journal(mapping))
            return;
        bool needs_input = send_lines_at_hand(mapping);
        bool was_full = !has_room(mapping);
        client_write(mapping->caller.client);
        write_output(mapping);
        if (ferror(stdout))
            return;
        if (has_sent_all(mapping) && mapping->open.count == 0)
            break;
        if (has_answers) {
            has_answers = take_answers(mapping);
            continue;
        }
        /* Sending may have made room for more lines, and then nothing need be waited for. */
        enum client_news news =
            client_wait(mapping->caller.client, needs_input ? input_fd(mapping) : -1,
                        was_full && has_room(mapping) ? 0 : patience_ms);
        if (news == CLIENT_TIMED_OUT || news == CLIENT_LOST) {
            give_up(mapping, news);
            return;
        }
        if (news == CLIENT_INPUT)
            read_input(mapping);
        has_answers = take_answers(mapping);
    }
}

/* A name that takes no messages is one error, not one for each line. */
static int check_name(struct caller *caller)
{
    struct wire_message answer;
    caller_queue(caller, MESSAGE_ROOM, 0, (struct bytes){0});
    int outcome = caller_receive(caller, &answer);
    return outcome == OUTCOME_DONE && answer.code ? caller_report(caller, &answer) : outcome;
}

static int resume(struct mapping *mapping, const char *path)
{
    const struct caller *caller = &mapping->caller;
    struct buf purpose = {0};
    buf_append_ended(&purpose, caller->name, '\0');
    buf_append_ended(&purpose, caller->key, '\0');
    buf_putc(&purpose, mapping->separator);
    buf_putc(&purpose, (char)mapping->is_raw);
    int outcome = journal_open(&mapping->journal, path, bytes_in(&purpose));
    buf_free(&purpose);
    if (outcome != OUTCOME_DONE)
        return outcome;
    return journal_check_input(&mapping->journal, mapping->separator, caller->client,
                               &mapping->replay);
}

static void mapping_close(struct mapping *mapping)
{
    if (mapping->journal.path && journal_close(&mapping->journal) != OUTCOME_DONE)
        mapping->outcome = OUTCOME_FAILED;
    fd_close(&mapping->replay);
    ledger_free(&mapping->open);
    buf_free(&mapping->input);
    buf_free(&mapping->item);
    buf_free(&mapping->output);
    reorder_free(&mapping->order);
    spill_free(&mapping->spill);
}

int send_lines(struct invocation *invocation, enum message_type type)
{
    bool splits_at_nul = invocation_option(invocation, "null");
    const char *journal = invocation_option(invocation, "journal");
    struct mapping mapping = {.type = type,
                              .is_raw = splits_at_nul || invocation_option(invocation, "raw"),
                              .is_unordered = invocation_option(invocation, "unordered"),
                              .separator = splits_at_nul ? '\0' : '\n',
                              .replay = -1,
                              .order.ends_with_nul = splits_at_nul && !invocation->json,
                              .shares_terminal = isatty(STDOUT_FILENO),
                              .in_flight = DEFAULT_IN_FLIGHT};
    const char *limit = invocation_option(invocation, "in-flight");
    if (limit && (!parse_count(limit, &mapping.in_flight) || mapping.in_flight < 1 ||
                  mapping.in_flight > MOST_IN_FLIGHT))
        return complain(OUTCOME_USAGE, "--in-flight takes a number from 1 to %d", MOST_IN_FLIGHT);

    mapping.outcome = caller_open(&mapping.caller, invocation);
    if (mapping.outcome == OUTCOME_DONE)
        mapping.outcome = check_name(&mapping.caller);
    if (mapping.outcome == OUTCOME_DONE && journal)
        mapping.outcome = resume(&mapping, journal);
    if (mapping.outcome == OUTCOME_DONE) {
        ledger_init(&mapping.open, mapping.in_flight);
        mapping.caller.make_way = make_way;
        progress_begin(&mapping.progress);
        pump_lines(&mapping);
        progress_end(&mapping.progress);
    }
    mapping_close(&mapping);
    return mapping.outcome;
}
