#include "base/zone.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/calendar.h"

enum { LAST_YEAR = 2262 }; /* Linux's clock goes no further */

static void add_span(zone_spans *spans, int64_t from, int64_t offset)
{
    if (spans->count > 1 && spans->items[spans->count - 1].from == from)
        spans->count--;
    size_t count = spans->count;
    if (!count || (from > spans->items[count - 1].from && offset != spans->items[count - 1].offset))
        VEC_PUSH(spans, (struct zone_span){from, offset});
}

/* ---- Rules, as POSIX has them in TZ ---- */

/* When in a year the clocks change. */
struct change {
    char form; /* 'M': a weekday of a month; 'J': a day from 1, never 29 February; 0: one from 0 */
    int month, week, day, time;
};

static bool take(const char **at, char expected)
{
    bool is_there = **at == expected;
    *at += is_there;
    return is_there;
}

static bool take_number(const char **at, int least, int most, int *number)
{
    const char *start = *at;
    for (*number = 0; isdigit((unsigned char)**at) && *number <= most; ++*at)
        *number = *number * 10 + (**at - '0');
    return *at > start && *number >= least && *number <= most;
}

static bool take_name(const char **at)
{
    bool is_quoted = take(at, '<');
    const char *start = *at;
    while (is_quoted ? **at && **at != '>' : isalpha((unsigned char)**at))
        ++*at;
    return *at - start >= 3 && (!is_quoted || take(at, '>'));
}

static bool take_time(const char **at, int most_hours, int *time)
{
    int sign = !take(at, '+') && take(at, '-') ? -1 : 1, hours = 0, minutes = 0, seconds = 0;
    bool is_good = take_number(at, 0, most_hours, &hours) &&
                   (!take(at, ':') || take_number(at, 0, 59, &minutes)) &&
                   (!take(at, ':') || take_number(at, 0, 59, &seconds));
    *time = sign * (hours * HOUR_SECONDS + minutes * 60 + seconds);
    return is_good;
}

static bool take_change(const char **at, struct change *change)
{
    if (!take(at, ','))
        return false;
    *change = (struct change){.time = 2 * HOUR_SECONDS};
    if (**at == 'M' || **at == 'J')
        change->form = *(*at)++;
    bool is_good = change->form == 'M' ? take_number(at, 1, 12, &change->month) && take(at, '.') &&
                                             take_number(at, 1, 5, &change->week) &&
                                             take(at, '.') && take_number(at, 0, 6, &change->day)
                                       : take_number(at, change->form == 'J', 365, &change->day);
    return is_good && (!take(at, '/') || take_time(at, 167, &change->time));
}

static int64_t day_of_change(const struct change *change, int year)
{
    enum { MARCH_FIRST = 60 };
    if (change->form == 'J' && change->day >= MARCH_FIRST)
        return days_from_date((struct date){year, 3, 1}) + change->day - MARCH_FIRST;
    if (change->form != 'M')
        return days_from_date((struct date){year, 1, 1}) + change->day - (change->form == 'J');
    int64_t day = days_from_date((struct date){year, change->month, 1});
    day += (change->day - weekday_of(day) + 7) % 7 + 7 * (change->week - 1);
    return day < days_from_date((struct date){year, change->month + 1, 1}) ? day : day - 7;
}

/* Adds what the rule says of the time after `since`. Its offsets count westward. */
static bool follow_rule(const char *at, int64_t since, zone_spans *spans)
{
    int winter = 0;
    if (!take_name(&at) || !take_time(&at, 24, &winter))
        return false;
    if (!spans->count)
        add_span(spans, INT64_MIN, -winter);
    if (!*at)
        return true;
    int summer = winter - HOUR_SECONDS;
    if (!take_name(&at) || (*at && *at != ',' && !take_time(&at, 24, &summer)))
        return false;
    at = *at ? at : ",M3.2.0,M11.1.0";
    struct change start, end;
    if (!take_change(&at, &start) || !take_change(&at, &end) || *at)
        return false;
    for (int year = 1970; year <= LAST_YEAR; year++) {
        struct zone_span changes[] = {
            {day_of_change(&start, year) * DAY_SECONDS + start.time + winter, -summer},
            {day_of_change(&end, year) * DAY_SECONDS + end.time + summer, -winter}};
        size_t first = changes[1].from < changes[0].from;
        for (size_t i = first; i < first + 2; i++)
            if (changes[i % 2].from > since)
                add_span(spans, changes[i % 2].from, changes[i % 2].offset);
    }
    return true;
}

bool zone_read_rule(const char *rule, zone_spans *spans)
{
    return follow_rule(rule, INT64_MIN, spans);
}

/* ---- Files ---- */

enum { HEADER_BYTES = 44, TYPE_BYTES = 6 };

/* A header and its data. Version 1 has one, with times of 4 bytes; later ones add one with 8. */
struct block {
    const unsigned char *times;
    size_t time_bytes, changes, types;
};

static uint64_t big_endian(const unsigned char *bytes, size_t size)
{
    uint64_t number = 0;
    while (size--)
        number = number << 8 | *bytes++;
    return number;
}

static int64_t signed_at(const unsigned char *bytes, size_t size)
{
    return size == 4 ? (int32_t)big_endian(bytes, size) : (int64_t)big_endian(bytes, size);
}

static bool take_block(struct bytes *file, size_t time_bytes, struct block *block)
{
    const unsigned char *start = (const unsigned char *)file->data;
    if (file->size < HEADER_BYTES || memcmp(start, "TZif", 4) != 0)
        return false;
    /* What each of the header's counts stands for: flags, flags, leaps, changes, types, letters. */
    const size_t sizes[] = {1, 1, time_bytes + 4, time_bytes + 1, TYPE_BYTES, 1};
    uint64_t counts[COUNT_OF(sizes)], size = HEADER_BYTES;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        counts[i] = big_endian(start + 20 + 4 * i, 4);
        size += counts[i] * sizes[i];
    }
    if (size > file->size)
        return false;
    *block = (struct block){start + HEADER_BYTES, time_bytes, counts[3], counts[4]};
    *file = (struct bytes){file->data + size, file->size - size};
    return block->types > 0;
}

static bool add_type(zone_spans *spans, int64_t from, const struct block *block, size_t type)
{
    if (type >= block->types)
        return false;
    const unsigned char *types = block->times + block->changes * (block->time_bytes + 1);
    int64_t offset = signed_at(types + type * TYPE_BYTES, 4);
    bool is_sane = !spans->count || (from > INT64_MIN / 2 && from < INT64_MAX / 2);
    add_span(spans, from, offset);
    return is_sane && llabs(offset) < 2LL * DAY_SECONDS;
}

bool zone_read_file(struct bytes file, zone_spans *spans)
{
    struct block block;
    bool is_version_1 = file.size > 4 && !file.data[4];
    if (!take_block(&file, 4, &block) || (!is_version_1 && !take_block(&file, 8, &block)))
        return false;
    int64_t last = INT64_MIN;
    bool is_good = add_type(spans, last, &block, 0);
    for (size_t i = 0; is_good && i < block.changes; i++) {
        last = signed_at(block.times + i * block.time_bytes, block.time_bytes);
        is_good = add_type(spans, last, &block, block.times[block.changes * block.time_bytes + i]);
    }
    /* The rule for all later times stands last, between line breaks. */
    if (!is_good || file.size <= 2)
        return is_good;
    char *rule = xstrndup(file.data + 1, file.size - 2);
    is_good = follow_rule(rule, last, spans);
    free(rule);
    return is_good;
}

/* ---- Questions ---- */

const struct zone_span *zone_span_at(const struct zone *zone, int64_t time)
{
    size_t low = 0, high = zone->count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(zone->spans[middle].from <= time ? &low : &high) = middle;
    }
    return &zone->spans[low];
}

bool zone_equals(const struct zone *a, const struct zone *b)
{
    if (!a || !b)
        return a == b;
    return a->count == b->count && !memcmp(a->spans, b->spans, a->count * sizeof *a->spans);
}

void zone_format(const struct zone *zone, int64_t time, struct buf *out)
{
    int offset = (int)zone_span_at(zone, time)->offset;
    struct date date = date_from_days((time + offset) / DAY_SECONDS);
    int minute = (int)((time + offset) % DAY_SECONDS / 60);
    buf_printf(out, "%04d-%02d-%02d %02d:%02d %c%02d%02d", date.year, date.month, date.day,
               minute / 60, minute % 60, offset < 0 ? '-' : '+', abs(offset) / HOUR_SECONDS,
               abs(offset) / 60 % 60);
}
