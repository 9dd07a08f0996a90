#include "client/ledger.h"

#include <stdlib.h>

#include "base/alloc.h"

void ledger_init(struct ledger *ledger, uint64_t span)
{
    *ledger = (struct ledger){0};
    while (ledger->mask < span - 1)
        ledger->mask = 2 * ledger->mask + 1;
    ledger->ring = xcalloc(ledger->mask + 1, sizeof *ledger->ring);
}

void ledger_free(struct ledger *ledger)
{
    size_t cursor = 0;
    for (struct open_line *line; (line = table_next(&ledger->stragglers, &cursor));)
        free(line);
    table_free(&ledger->stragglers);
    free(ledger->ring);
}

void ledger_open(struct ledger *ledger, uint64_t number, struct bytes line)
{
    struct open_line *place = &ledger->ring[number & ledger->mask];
    if (place->is_open) {
        struct open_line *straggler = memcpy(xmalloc(sizeof *place), place, sizeof *place);
        table_put(&ledger->stragglers, &straggler->number, sizeof number, straggler);
    }
    place->number = number;
    place->size = (uint32_t)line.size;
    place->is_open = true;
    memcpy(place->start, line.data, line.size < EXCERPT_SIZE ? line.size : EXCERPT_SIZE);
    ledger->count++;
}

bool ledger_close(struct ledger *ledger, uint64_t number, struct open_line *line)
{
    struct open_line *place = &ledger->ring[number & ledger->mask];
    if (place->is_open && place->number == number) {
        *line = *place;
        place->is_open = false;
    } else if ((place = table_remove(&ledger->stragglers, &number, sizeof number))) {
        *line = *place;
        free(place);
    } else {
        return false;
    }
    ledger->count--;
    return true;
}
