#include "base/timestamp.h"

#include <time.h>

void timestamp_put(struct buf *out, uint64_t wall_ms)
{
    time_t seconds = (time_t)(wall_ms / 1000);
    struct tm parts;
    char text[32];
    buf_append(out, text, strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &parts)));
    buf_printf(out, ".%03uZ", (unsigned)(wall_ms % 1000));
}

uint64_t timestamp_read(struct bytes text)
{
    static const char shape[] = "0000-00-00T00:00:00.000Z";
    enum { YEAR, MONTH, DAY, HOUR, MINUTE, SECOND, MS, FIELDS };
    int fields[FIELDS] = {0}, *field = fields;
    if (text.size < TIMESTAMP_LENGTH)
        return 0;
    for (size_t i = 0; i < TIMESTAMP_LENGTH; i++) {
        char byte = text.data[i];
        if (shape[i] == '0' && byte >= '0' && byte <= '9')
            *field = *field * 10 + (byte - '0');
        else if (shape[i] == byte)
            field++;
        else
            return 0;
    }
    time_t seconds = timegm(&(struct tm){.tm_year = fields[YEAR] - 1900,
                                         .tm_mon = fields[MONTH] - 1,
                                         .tm_mday = fields[DAY],
                                         .tm_hour = fields[HOUR],
                                         .tm_min = fields[MINUTE],
                                         .tm_sec = fields[SECOND]});
    return seconds > 0 ? (uint64_t)seconds * 1000 + (uint64_t)fields[MS] : 0;
}
