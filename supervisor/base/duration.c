#include "base/duration.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

static const struct unit {
    const char *suffix;
    uint64_t ms;
} units[] = {{"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1}};

static struct duration_text describe(uint64_t ms, bool exact)
{
    const struct unit *unit = units;
    while (unit->ms > 1 && (ms < unit->ms || (exact && ms % unit->ms)))
        unit++;
    struct duration_text result;
    snprintf(result.text, sizeof result.text, "%" PRIu64 "%s", ms / unit->ms, unit->suffix);
    return result;
}

struct duration_text duration_rough(uint64_t ms)
{
    return describe(ms, false);
}

struct duration_text duration_exact(uint64_t ms)
{
    return describe(ms, true);
}
