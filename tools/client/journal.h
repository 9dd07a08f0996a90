/*
 * The replies that `map` has had, in a file that is only ever appended to. After a first line with
 * the format's version come records, each a `struct record` and a body.
 */
#ifndef CLI_JOURNAL_H
#define CLI_JOURNAL_H

#include "base/bytes.h"
#include "base/vec.h"
#include "wire/client.h"

struct journal {
    const char *path;
    int fd;
    struct bytes stored;   /* the file as it was opened */
    VEC(uint64_t) replies; /* where each line's is in `stored`, or 0 */
    struct buf unwritten;
    uint64_t input_size, input_hash; /* of the input that it belongs to, as far as that is known */
    uint64_t input_read;             /* by this run */
};

/*
 * Opens or creates it. `purpose` stands for all but the input that decides what the replies are.
 * The functions that return an outcome have said what is wrong. Close it in any case.
 */
int journal_open(struct journal *journal, const char *path, struct bytes purpose);
/*
 * Refuses a stdin that does not begin with the journal's input. What that takes from a pipe is left
 * in `*replay`, a file to read first; else that is -1. `client` has the deadline.
 */
int journal_check_input(struct journal *journal, char separator, const struct client *client,
                        int *replay);
/* Give it all of the input, with a separator at its end if it has none there. */
void journal_add_input(struct journal *journal, struct bytes input);
void journal_add_reply(struct journal *journal, uint64_t line, struct bytes reply);
/* False if no earlier run got a reply to that line. */
bool journal_find(const struct journal *journal, uint64_t line, struct bytes *reply);
/* From then on, what was added outlasts this process. */
int journal_write(struct journal *journal);
int journal_close(struct journal *journal);

#endif
