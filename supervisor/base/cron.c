#include "base/cron.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/calendar.h"

#define BLANKS " \t"

/* The longest wait is for 29 February to fall on a given weekday. */
enum { LONGEST_WAIT_DAYS = 41 * 366, DAY_MINUTES = 24 * 60, SUNDAY_AGAIN = 7 };

static const char *const months[] = {"january",  "february", "march",  "april",     "may",
                                     "june",     "july",     "august", "september", "october",
                                     "november", "december", NULL};
static const char *const weekdays[] = {"sunday",   "monday", "tuesday",  "wednesday",
                                       "thursday", "friday", "saturday", NULL};

static const struct field_form {
    const char *what;
    int least, most;
    const char *const *names; /* from `least` on */
} forms[CRON_FIELDS] = {
    [CRON_MINUTE] = {"a minute, from 0 to 59", 0, 59, NULL},
    [CRON_HOUR] = {"an hour, from 0 to 23", 0, 23, NULL},
    [CRON_DAY] = {"a day of the month, from 1 to 31", 1, 31, NULL},
    [CRON_MONTH] = {"a month, from 1 to 12 or jan to dec", 1, 12, months},
    [CRON_WEEKDAY] = {"a day of the week, from 0 to 7 or sun to sat", 0, SUNDAY_AGAIN, weekdays},
};

static const struct {
    const char *name, *fields;
} nicknames[] = {
    {"@hourly", "0 * * * *"},   {"@daily", "0 0 * * *"},   {"@midnight", "0 0 * * *"},
    {"@weekly", "0 0 * * 0"},   {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"},
    {"@annually", "0 0 1 1 *"},
};

static bool has(const struct cron *cron, enum cron_field field, int value)
{
    return cron->values[field] >> value & 1;
}

static bool matches_day(const struct cron *cron, int64_t day)
{
    struct date date = date_from_days(day);
    bool by_date = has(cron, CRON_DAY, date.day);
    bool by_weekday = has(cron, CRON_WEEKDAY, weekday_of(day));
    bool needs_both = cron->starred & (1U << CRON_DAY | 1U << CRON_WEEKDAY);
    return has(cron, CRON_MONTH, date.month) &&
           (needs_both ? by_date && by_weekday : by_date || by_weekday);
}

/* On a clock that never changes: the first match from that time on, or -1. */
static int64_t first_match(const struct cron *cron, int64_t from)
{
    int64_t start = from > 0 ? (from + 59) / 60 : 0, first_day = start / DAY_MINUTES;
    for (int64_t day = first_day; day < first_day + LONGEST_WAIT_DAYS; day++) {
        if (!matches_day(cron, day))
            continue;
        for (int minute = day == first_day ? (int)(start % DAY_MINUTES) : 0; minute < DAY_MINUTES;
             minute++)
            if (has(cron, CRON_HOUR, minute / 60) && has(cron, CRON_MINUTE, minute % 60))
                return (day * DAY_MINUTES + minute) * 60;
    }
    return -1;
}

int64_t cron_next(const struct cron *cron, const struct zone *zone, int64_t after)
{
    int64_t time = after + 1;
    for (const struct zone_span *span = zone_span_at(zone, time);; time = (++span)->from) {
        int64_t local = time + span->offset;
        /* Going on from where the old clock left off takes in what is skipped, and no repeat. */
        if (cron_is_fixed(cron) && span > zone->spans &&
            (time == span->from || local < span->from + span[-1].offset))
            local = span->from + span[-1].offset;
        int64_t turn = first_match(cron, local) - span->offset;
        if (span + 1 == zone->spans + zone->count || turn < span[1].from)
            return turn > time ? turn : time;
    }
}

bool cron_equals(const struct cron *a, const struct cron *b)
{
    return a && b ? !memcmp(a, b, sizeof *a) : a == b;
}

/* Of up to four digits, or -1. */
static int number_in(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return digits && digits <= 4 && !text[digits] ? (int)strtol(text, NULL, 10) : -1;
}

static bool parse_value(const struct field_form *form, const char *text, int *value,
                        struct buf *error)
{
    *value = number_in(text);
    for (int i = 0; form->names && form->names[i]; i++)
        if (strlen(text) >= 3 && !strncasecmp(text, form->names[i], strlen(text)))
            *value = form->least + i;
    if (*value >= 0 && *value >= form->least && *value <= form->most)
        return true;
    buf_printf(error, "\"%.40s\" is not %s", text, form->what);
    return false;
}

/* A star, N or N-M, each perhaps with /STEP. */
static bool parse_item(const struct field_form *form, char *item, uint64_t *values,
                       struct buf *error)
{
    char *step_text = item, *last = strsep(&step_text, "/"), *first = strsep(&last, "-");
    int low = form->least, high = form->most, step = step_text ? number_in(step_text) : 1;
    if (last || strcmp(first, "*") != 0) {
        if (!parse_value(form, first, &low, error) ||
            (last && !parse_value(form, last, &high, error)))
            return false;
        high = last || step_text ? high : low;
    }
    if (form->names == weekdays && low && !high)
        high = SUNDAY_AGAIN;
    if (low > high) {
        buf_printf(error, "%d-%d runs backward; write %d-%d,%d-%d", low, high, low, form->most,
                   form->least, high);
        return false;
    }
    int longest = form->most - form->least + 1;
    if (step < 1 || step > longest) {
        buf_printf(error,
                   "\"/%.40s\" is not a step from 1 to %d; for any other period, use `every`",
                   step_text, longest);
        return false;
    }
    for (; low <= high; low += step)
        *values |= UINT64_C(1) << (form->names == weekdays ? low % SUNDAY_AGAIN : low);
    return true;
}

static bool parse_fields(char *text, struct cron *cron, struct buf *error)
{
    char *fields[CRON_FIELDS], *rest = NULL;
    size_t count = 0;
    for (char *word; (word = strtok_r(count ? NULL : text, BLANKS, &rest)); count++)
        if (count < CRON_FIELDS)
            fields[count] = word;
    if (count != CRON_FIELDS) {
        buf_printf(error,
                   "it takes five fields, not %zu: minute, hour, day, month and weekday, as in "
                   "30 2 * * mon-fri",
                   count);
        return false;
    }
    for (size_t i = 0; i < CRON_FIELDS; i++) {
        cron->starred |= (uint64_t)(*fields[i] == '*') << i;
        while (fields[i])
            if (!parse_item(&forms[i], strsep(&fields[i], ","), &cron->values[i], error))
                return false;
    }
    return true;
}

bool cron_parse(const char *text, struct cron *cron, struct buf *error)
{
    *cron = (struct cron){0};
    for (size_t i = 0; i < COUNT_OF(nicknames); i++)
        if (!strcasecmp(text, nicknames[i].name))
            text = nicknames[i].fields;
    if (*text == '@') {
        buf_printf(error, "\"%.40s\" is not @hourly, @daily, @weekly, @monthly or @yearly%s", text,
                   strcasecmp(text, "@reboot") ? "" : "; to run once at boot, use `ready = exit`");
        return false;
    }
    char *copy = xstrdup(text);
    bool is_good = parse_fields(copy, cron, error);
    free(copy);
    if (!is_good || first_match(cron, 0) >= 0)
        return is_good;
    buf_printf(error, "\"%.80s\" can never match, as none of those months has such a day", text);
    return false;
}
