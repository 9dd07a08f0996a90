/* Cron's expressions, and when they fall due. Times are seconds since 1970. */
#ifndef BASE_CRON_H
#define BASE_CRON_H

#include "base/zone.h"

enum cron_field { CRON_MINUTE, CRON_HOUR, CRON_DAY, CRON_MONTH, CRON_WEEKDAY, CRON_FIELDS };

struct cron {
    uint64_t values[CRON_FIELDS]; /* as bits; Sunday is 0 */
    uint64_t starred;             /* the fields that begin with a star, as bits */
};

/* Five fields, or @daily and the like. False, with the reason, also if it can never match. */
bool cron_parse(const char *text, struct cron *cron, struct buf *error);

/* It names its minutes and hours, and so runs once when the clocks repeat or skip such a time. */
static inline bool cron_is_fixed(const struct cron *cron)
{
    return !(cron->starred & (1U << CRON_MINUTE | 1U << CRON_HOUR));
}

/* Either may be null. */
bool cron_equals(const struct cron *a, const struct cron *b);

/* Its first turn later than `after`, which is not before 1970. */
int64_t cron_next(const struct cron *cron, const struct zone *zone, int64_t after);

#endif
