/*
 * A time zone as a table. The C library knows one zone for the whole process, and reads files to
 * answer; the core needs one for each job, and no I/O. Times are seconds since 1970.
 */
#ifndef BASE_ZONE_H
#define BASE_ZONE_H

#include <stdint.h>

#include "base/bytes.h"
#include "base/vec.h"

struct zone_span {
    int64_t from;
    int64_t offset; /* local time less UTC */
};

/* In order. The first is from INT64_MIN, and the last has no end. */
typedef VEC(struct zone_span) zone_spans;

struct zone {
    const char *name;
    const struct zone_span *spans;
    size_t count;
};

/* These fill an empty list: from a file of RFC 8536, or a rule such as EST5EDT,M3.2.0,M11.1.0. */
bool zone_read_file(struct bytes file, zone_spans *spans);
bool zone_read_rule(const char *rule, zone_spans *spans);

const struct zone_span *zone_span_at(const struct zone *zone, int64_t time);
bool zone_equals(const struct zone *a, const struct zone *b);
/* Appends "2027-03-28 03:00 +0200". */
void zone_format(const struct zone *zone, int64_t time, struct buf *out);

#endif
