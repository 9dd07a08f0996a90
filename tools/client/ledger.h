/* The lines that `map` has taken and has no answer to, with enough of each to name it. */
#ifndef CLI_LEDGER_H
#define CLI_LEDGER_H

#include "base/bytes.h"
#include "base/table.h"

enum { EXCERPT_SIZE = 60 };

struct open_line {
    uint64_t number;
    uint32_t size; /* of the whole line */
    bool is_open;
    char start[EXCERPT_SIZE];
};

struct ledger {
    struct open_line *ring;
    uint64_t mask, count;
    struct table stragglers; /* by number: those that the ring has come round to */
};

/* It is quickest while open lines are less than `span` apart. */
void ledger_init(struct ledger *ledger, uint64_t span);
void ledger_free(struct ledger *ledger);
void ledger_open(struct ledger *ledger, uint64_t number, struct bytes line);
/* False if it is not open. */
bool ledger_close(struct ledger *ledger, uint64_t number, struct open_line *line);

#endif
