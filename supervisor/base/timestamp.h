/* The time at the start of a log's line, such as 2026-03-01T09:30:00.250Z. They sort as text. */
#ifndef BASE_TIMESTAMP_H
#define BASE_TIMESTAMP_H

#include <stdint.h>

#include "base/bytes.h"

enum { TIMESTAMP_LENGTH = sizeof "2026-03-01T09:30:00.250Z" - 1 };

void timestamp_put(struct buf *out, uint64_t wall_ms);
/* The one with which `text` begins, in ms since 1970; or 0. */
uint64_t timestamp_read(struct bytes text);

#endif
