/* One thing that `logs` shows, whether it came from Coppice or from a file. */
#ifndef COPPICECTL_LOGS_ENTRY_H
#define COPPICECTL_LOGS_ENTRY_H

#include <jansson.h>
#include <stdint.h>

#include "base/bytes.h"

enum entry_kind { ENTRY_LINE, ENTRY_UNFINISHED, ENTRY_START, ENTRY_END };
enum { FROM_STDOUT = 1, FROM_STDERR = 2, FROM_BOTH = 3 };

struct entry {
    enum entry_kind kind;
    unsigned streams;
    int64_t time_ms; /* 0: not known */
    struct bytes name, text;
};

static inline bool entry_is_mark(const struct entry *entry)
{
    return entry->kind == ENTRY_START || entry->kind == ENTRY_END;
}

/* False if the item is no line or mark. The entry borrows from it. */
bool entry_from_item(const json_t *item, struct entry *entry);
json_t *entry_to_item(const struct entry *entry);
/* Of "stdout", "stderr" or "both". */
unsigned streams_from_name(const char *name);

/*
 * Reads a line of any log_format but `raw`, and sets all that it tells. False, with nothing set, if
 * it is none of those. The text may be put in `room`.
 */
bool entry_from_line(struct bytes line, struct entry *entry, struct buf *room);

#endif
