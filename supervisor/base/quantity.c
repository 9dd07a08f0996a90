#include "base/quantity.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

/* Leaves room to add a few such numbers, or a time, without overflow. */
#define LARGEST_NUMBER (UINT64_C(1) << 60)

struct suffix {
    const char *names; /* with a space on either side of each */
    uint64_t factor;
};

static const struct suffix time_units[] = {
    {" ms msec millisecond milliseconds ", 1},
    {"  s sec secs second seconds ", 1000},
    {" m min mins minute minutes ", 60000},
    {" h hr hour hours ", 3600000},
    {" d day days ", 86400000},
    {0},
};

static const struct suffix size_units[] = {
    {"  b byte bytes ", 1},
    {" k kb kib ", UINT64_C(1) << 10},
    {" m mb mib ", UINT64_C(1) << 20},
    {" g gb gib ", UINT64_C(1) << 30},
    {" t tb tib ", UINT64_C(1) << 40},
    {0},
};

static bool read_digits(const char **text, uint64_t *number)
{
    const char *start = *text;
    for (*number = 0; **text >= '0' && **text <= '9'; ++*text) {
        *number = *number * 10 + (uint64_t)(**text - '0');
        if (*number > LARGEST_NUMBER)
            return false;
    }
    return *text > start;
}

bool parse_count(const char *text, uint64_t *count)
{
    return read_digits(&text, count) && !*text;
}

/* Returns the unit's factor, or 0. */
static uint64_t read_unit(const char **text, const struct suffix *units)
{
    size_t length = 0;
    while (isalpha((unsigned char)(*text)[length]))
        length++;
    char *name = xasprintf(" %.*s ", (int)length, *text);
    while (units->names && !strcasestr(units->names, name))
        units++;
    free(name);
    *text += length;
    return units->factor;
}

/* A number, perhaps with a fraction, and its unit. */
static bool read_quantity(const char **text, const struct suffix *units, uint64_t *quantity)
{
    enum { MOST_DECIMALS = 6 };
    uint64_t whole = 0, fraction = 0, scale = 1;
    if (**text != '.' && !read_digits(text, &whole))
        return false;
    if (**text == '.') {
        const char *decimals = ++*text;
        if (!read_digits(text, &fraction) || *text - decimals > MOST_DECIMALS)
            return false;
        for (; decimals < *text; decimals++)
            scale *= 10;
    }
    *text += strspn(*text, " \t");
    uint64_t factor = read_unit(text, units);
    if (!factor || whole > LARGEST_NUMBER / factor)
        return false;
    *quantity = whole * factor + (fraction * factor + scale - 1) / scale;
    return true;
}

bool parse_duration(const char *text, uint64_t *ms)
{
    *ms = 0;
    for (bool is_first = true; is_first || *text; is_first = false) {
        uint64_t part = 0;
        if (!read_quantity(&text, time_units, &part) || *ms > LARGEST_NUMBER)
            return false;
        /* In "1h30" or "1 000", a number with no unit could mean several things. */
        if (!isalpha((unsigned char)text[-1]) && (*text || !is_first))
            return false;
        *ms += part;
        text += strspn(text, " \t");
    }
    return true;
}

bool parse_size(const char *text, uint64_t *bytes)
{
    return read_quantity(&text, size_units, bytes) && !*text;
}

bool parse_cores(const char *text, uint64_t *millicores)
{
    static const struct suffix cores[] = {{"  core cores cpu cpus ", 1000}, {0}};
    static const struct suffix percent[] = {{"  ", 10}, {0}};
    bool is_percent = strchr(text, '%');
    return read_quantity(&text, is_percent ? percent : cores, millicores) &&
           !strcmp(text, is_percent ? "%" : "");
}
