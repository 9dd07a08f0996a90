/* Numbered lines that wait in a temporary file, because there are too many for memory. */
#ifndef CLI_SPILL_H
#define CLI_SPILL_H

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/bytes.h"
#include "base/table.h"

/* A zeroed one is empty, and has no file yet. */
struct spill {
    bool has_file;
    int fd;
    struct table places; /* by number */
    uint64_t end;
    struct buf line;
};

/* $TMPDIR, or /tmp. */
const char *temporary_directory(void);
/* A file there that has no name. -1 comes with errno set. */
int temporary_open(void);

/* False if it could not be written. */
bool spill_put(struct spill *spill, uint64_t number, struct bytes line);
bool spill_has(const struct spill *spill, uint64_t number);
/* Removes a line that it has, which lasts until the next call. False if it could not be read. */
bool spill_take(struct spill *spill, uint64_t number, struct bytes *line);
void spill_free(struct spill *spill);

#endif
