/*
 * The file in a tree's state directory that remembers incidents. It is JSON Lines: first
 * {"format":1}, then `end` items as `history` sends them, each with the output that `why` adds.
 * A name's ends come oldest first. A line that makes no sense is passed over.
 */
#ifndef WIRE_INCIDENTS_H
#define WIRE_INCIDENTS_H

#include <jansson.h>
#include <stdint.h>

#include "base/bytes.h"
#include "base/table.h"

#define INCIDENTS_FILE "incidents"

enum {
    INCIDENTS_FORMAT = 1,
    INCIDENTS_FOR_A_NAME = 5,
    INCIDENTS_SIZE_MAX = 1 << 20, /* of the ends that are kept */
};

/* A zeroed one is empty. */
struct incidents {
    struct buf text; /* a whole file, with nothing in it but what is kept */
    struct table by_name;
};

/* That of the file which begins so, or 0 if its first line is damaged. */
int64_t incidents_format(struct bytes file);
/* Keeps the last ends of each name, as far as they fit, and each of them once. */
void incidents_parse(struct incidents *incidents, struct bytes file);
void incidents_free(struct incidents *incidents);

/* An array of the name's ends, newest first, which the caller releases. */
json_t *incidents_of(const struct incidents *incidents, const char *name);
/* When it last crashed by itself, in ms since 1970; or 0. */
uint64_t incidents_last_crash(const struct incidents *incidents, const char *name);
/* Whether two items tell of one end of the same name. */
bool incidents_are_same(const json_t *end, const json_t *other);

#endif
