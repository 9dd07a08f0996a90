/* Numbers as people type them. Each function returns false if the text is not one. */
#ifndef BASE_QUANTITY_H
#define BASE_QUANTITY_H

#include <stdbool.h>
#include <stdint.h>

bool parse_count(const char *text, uint64_t *count);
/* 250ms, 1.5s, 1h30m; a bare number is seconds. Rounds up to a millisecond. */
bool parse_duration(const char *text, uint64_t *ms);
/* 512KB, 1.5GB, in powers of 1024; a bare number is bytes. */
bool parse_size(const char *text, uint64_t *bytes);
/* 1.5 or 150%, in thousandths of a processor. */
bool parse_cores(const char *text, uint64_t *millicores);

#endif
