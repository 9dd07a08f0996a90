#include "client/journal.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/hash.h"
#include "client/spill.h"
#include "client/verb.h"

#define MAGIC "coppice map journal "
#define FIRST_LINE MAGIC "1\n"
#define START_OVER "name another file, or delete this one to start over"

enum { READ_SIZE = 64 * 1024 };

enum record_kind {
    RECORD_PURPOSE = 1, /* the first */
    RECORD_INPUT,       /* `number` bytes of input have been read, and the body is their hash */
    RECORD_REPLY,       /* to line `number`, from 0 */
};

/* Little-endian. With a sum of its own, a damaged size cannot pass for a file that was cut. */
struct record {
    uint64_t number;
    uint32_t kind, size, body_sum, own_sum;
};

static uint32_t sum_of(const void *bytes, size_t size)
{
    return htole32((uint32_t)hash_bytes(bytes, size));
}

static uint32_t own_sum_of(const struct record *record)
{
    char fields[offsetof(struct record, own_sum)];
    memcpy(fields, record, sizeof fields);
    return sum_of(fields, sizeof fields);
}

static void add(struct journal *journal, enum record_kind kind, uint64_t number, struct bytes body)
{
    struct record record = {htole64(number), htole32(kind), htole32((uint32_t)body.size),
                            sum_of(body.data, body.size), 0};
    record.own_sum = own_sum_of(&record);
    buf_append(&journal->unwritten, &record, sizeof record);
    buf_append(&journal->unwritten, body.data, body.size);
}

static int fail(const struct journal *journal, const char *verb)
{
    return complain(OUTCOME_FAILED, "cannot %s the journal %s: %s", verb, journal->path,
                    strerror(errno));
}

/* ---- What earlier runs left ---- */

enum reading { READ_WHOLE, READ_CUT, READ_DAMAGED };

/* A machine that loses power may leave zeros where a file was growing. */
static bool ends_in_zeros(struct bytes stored, size_t from)
{
    while (from < stored.size && !stored.data[from])
        from++;
    return from == stored.size;
}

static enum reading read_record(struct bytes stored, size_t at, struct record *record,
                                struct bytes *body)
{
    if (stored.size - at < sizeof *record)
        return READ_CUT;
    memcpy(record, stored.data + at, sizeof *record);
    at += sizeof *record;
    if (record->own_sum != own_sum_of(record))
        return ends_in_zeros(stored, at - 1) ? READ_CUT : READ_DAMAGED;
    *body = (struct bytes){stored.data + at, le32toh(record->size)};
    if (stored.size - at < body->size)
        return READ_CUT;
    if (record->body_sum != sum_of(body->data, body->size))
        return ends_in_zeros(stored, at + body->size - 1) ? READ_CUT : READ_DAMAGED;
    return READ_WHOLE;
}

static bool learn(struct journal *journal, size_t at, const struct record *record,
                  struct bytes body)
{
    uint64_t number = le64toh(record->number);
    uint32_t kind = le32toh(record->kind);
    if (kind == RECORD_INPUT && body.size == sizeof journal->input_hash) {
        memcpy(&journal->input_hash, body.data, body.size);
        journal->input_hash = le64toh(journal->input_hash);
        journal->input_size = number;
        return true;
    }
    if (kind != RECORD_REPLY || number >= journal->input_size)
        return false;
    while (journal->replies.count <= number)
        VEC_PUSH(&journal->replies, 0);
    journal->replies.items[number] = at;
    return true;
}

/* Sets `*end` to the end of the last whole record. */
static int load(struct journal *journal, struct bytes purpose, size_t *end)
{
    const char *path = journal->path;
    if (!bytes_start_with(journal->stored, MAGIC))
        return complain(OUTCOME_FAILED, "%s is no journal of `map`; name another file", path);
    if (!bytes_start_with(journal->stored, FIRST_LINE))
        return complain(OUTCOME_FAILED, "%s is a journal of a newer Coppice; use that version",
                        path);
    struct record record;
    struct bytes body;
    for (size_t at = strlen(FIRST_LINE);; *end = at += sizeof record + body.size) {
        enum reading reading = read_record(journal->stored, at, &record, &body);
        if (reading == READ_CUT)
            return OUTCOME_DONE;
        if (reading == READ_DAMAGED || (*end > 0 && !learn(journal, at, &record, body)))
            return complain(OUTCOME_FAILED,
                            "%s is damaged; to keep the replies before the damage, cut it with "
                            "`truncate -s %zu`",
                            path, at);
        if (*end == 0 && !bytes_equal(body, purpose))
            return complain(
                OUTCOME_FAILED,
                "%s is a journal of a run with another name, --key, --raw or -0; " START_OVER,
                path);
    }
}

int journal_open(struct journal *journal, const char *path, struct bytes purpose)
{
    *journal = (struct journal){.path = path, .input_hash = HASH_START};
    journal->fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
    if (journal->fd < 0)
        return fail(journal, "open");
    if (flock(journal->fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK
                   ? complain(OUTCOME_FAILED, "another `map` is using the journal %s", path)
                   : fail(journal, "lock");
    struct stat file;
    if (fstat(journal->fd, &file) < 0 || !S_ISREG(file.st_mode))
        return complain(OUTCOME_FAILED, "%s cannot be a journal: it is not a plain file", path);

    size_t size = (size_t)file.st_size, end = 0;
    if (size > 0) {
        const char *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, journal->fd, 0);
        if (bytes == MAP_FAILED)
            return fail(journal, "read");
        journal->stored = (struct bytes){bytes, size};
        int outcome = load(journal, purpose, &end);
        if (outcome != OUTCOME_DONE)
            return outcome;
    }
    if (end < size && ftruncate(journal->fd, (off_t)end) < 0)
        return fail(journal, "write");
    if (end == 0) {
        buf_puts(&journal->unwritten, FIRST_LINE);
        add(journal, RECORD_PURPOSE, 0, purpose);
    }
    return journal_write(journal);
}

bool journal_find(const struct journal *journal, uint64_t line, struct bytes *reply)
{
    size_t at = line < journal->replies.count ? journal->replies.items[line] : 0;
    struct record record;
    return at > 0 && read_record(journal->stored, at, &record, reply) == READ_WHOLE;
}

/* ---- The input ---- */

static int fail_to_copy(void)
{
    return complain(OUTCOME_FAILED,
                    "cannot copy the input to a temporary file in %s: %s; set TMPDIR, or give the "
                    "input as a file",
                    temporary_directory(), strerror(errno));
}

/* Takes as much of stdin as the journal knows, with a copy in `spool` unless that is -1. */
static int compare_input(const struct journal *journal, char separator, const struct client *client,
                         int spool)
{
    char chunk[READ_SIZE];
    uint64_t left = journal->input_size, hash = HASH_START;
    for (ssize_t size = 1; left > 0 && size != 0;) {
        if (!client_await(client, STDIN_FILENO, POLLIN))
            return complain(OUTCOME_FAILED, "timed out while reading the input");
        size = read(STDIN_FILENO, chunk, left < sizeof chunk ? left : sizeof chunk);
        if (size < 0 && (errno == EAGAIN || errno == EINTR))
            continue;
        if (size < 0)
            return complain(OUTCOME_FAILED, "cannot read the input: %s", strerror(errno));
        if (spool >= 0 && write_all(spool, (struct bytes){chunk, (size_t)size}) != 0)
            return fail_to_copy();
        hash = hash_add(hash, chunk, (size_t)size);
        left -= (size_t)size;
    }
    if (left > 1 || hash_add(hash, &separator, left) != journal->input_hash)
        return complain(OUTCOME_FAILED, "%s is a journal of other input; " START_OVER,
                        journal->path);
    return OUTCOME_DONE;
}

int journal_check_input(struct journal *journal, char separator, const struct client *client,
                        int *replay)
{
    *replay = -1;
    if (journal->input_size == 0)
        return OUTCOME_DONE;
    off_t start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    if (start < 0 && (*replay = temporary_open()) < 0)
        return fail_to_copy();
    int outcome = compare_input(journal, separator, client, *replay);
    if (outcome == OUTCOME_DONE &&
        lseek(start < 0 ? *replay : STDIN_FILENO, start < 0 ? 0 : start, SEEK_SET) < 0)
        return complain(OUTCOME_FAILED, "cannot read the input again: %s", strerror(errno));
    return outcome;
}

void journal_add_input(struct journal *journal, struct bytes input)
{
    journal->input_read += input.size;
    if (journal->input_read <= journal->input_size)
        return;
    size_t new = journal->input_read - journal->input_size;
    journal->input_hash = hash_add(journal->input_hash, input.data + input.size - new, new);
    journal->input_size = journal->input_read;
    uint64_t hash = htole64(journal->input_hash);
    add(journal, RECORD_INPUT, journal->input_size,
        (struct bytes){(const char *)&hash, sizeof hash});
}

/* ---- Writing ---- */

void journal_add_reply(struct journal *journal, uint64_t line, struct bytes reply)
{
    add(journal, RECORD_REPLY, line, reply);
}

int journal_write(struct journal *journal)
{
    bool is_written = write_all(journal->fd, bytes_in(&journal->unwritten)) == 0;
    buf_clear(&journal->unwritten);
    return is_written ? OUTCOME_DONE : fail(journal, "write");
}

int journal_close(struct journal *journal)
{
    int outcome = OUTCOME_DONE;
    if (journal->input_read > 0 && fdatasync(journal->fd) < 0)
        outcome = fail(journal, "write");
    if (journal->stored.data)
        munmap((void *)journal->stored.data, journal->stored.size);
    fd_close(&journal->fd);
    VEC_FREE(&journal->replies);
    buf_free(&journal->unwritten);
    return outcome;
}
