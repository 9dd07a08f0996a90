/* Dates of the Gregorian calendar, as days since 1970. None is earlier than the year 1. */
#ifndef BASE_CALENDAR_H
#define BASE_CALENDAR_H

#include <stdint.h>

enum { HOUR_SECONDS = 3600, DAY_SECONDS = 86400 };

struct date {
    int year, month, day; /* the last two from 1 */
};

/* A month of 13 is January of the next year. */
static inline int64_t days_from_date(struct date date)
{
    /* Counted from March, a year has its leap day last. */
    int64_t year = date.year - (date.month < 3), month = date.month + (date.month < 3 ? 9 : -3);
    return year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + date.day -
           719469;
}

static inline struct date date_from_days(int64_t days)
{
    struct date date = {(int)(1969 + days * 400 / 146097), 1, 1};
    while (days_from_date((struct date){date.year + 1, 1, 1}) <= days)
        date.year++;
    while (days_from_date((struct date){date.year, date.month + 1, 1}) <= days)
        date.month++;
    date.day += (int)(days - days_from_date(date));
    return date;
}

/* Sunday is 0. */
static inline int weekday_of(int64_t days)
{
    return (int)((days % 7 + 11) % 7);
}

#endif
