/*
 * What the next supervisor must know of each routee's process after a crash. It lies in shared
 * memory that the keeper holds, so keeping it true costs one store.
 */
#ifndef DAEMON_MESSAGES_LEDGER_H
#define DAEMON_MESSAGES_LEDGER_H

#include "base/vec.h"
#include "core/tree.h"

enum standing {
    STANDING_BUSY, /* the supervisor knows something of their talk that would die with it */
    STANDING_TORN, /* the same, and its input may end in the middle of a message */
    STANDING_AT_REST,
};

/* A change to this needs a new name for the pages. */
struct ledger_entry {
    uint64_t launch; /* 0 in a free one */
    volatile uint64_t last_id;
    volatile uint32_t standing;
    volatile uint32_t takes_batches;
};

/* All but `tree` starts zeroed. */
struct ledger {
    const struct tree *tree;
    VEC(struct ledger_page) pages;
    size_t first_free; /* or before that */
};

struct ledger_page {
    struct ledger_entry *entries;
    int fd;
};

size_t ledger_find_free(struct ledger *ledger);
NEVER_NULL struct ledger_entry *ledger_entry(struct ledger *ledger, size_t number);
void ledger_release(struct ledger *ledger, size_t number);
void ledger_close(struct ledger *ledger);

#endif
