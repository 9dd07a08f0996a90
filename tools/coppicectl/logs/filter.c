#include "coppicectl/logs/filter.h"

#include <ctype.h>
#include <regex.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/quantity.h"

struct grep {
    regex_t compiled;
    /* For each alternative, the longest text that it needs. None if one of them needs none. */
    struct buf clues[GREP_CLUES_MAX];
    size_t clue_count;
    struct buf line;
};

/* ---- Reading the expression ---- */

static const char *after_bracket(const char *at)
{
    at += 1 + (at[1] == '^');
    for (at += *at == ']'; *at && *at != ']'; at++) {
        const char ending[] = {at[1], ']', '\0'};
        if (*at == '[' && at[1] && strchr(":.=", at[1]) && strstr(at + 2, ending))
            at = strstr(at + 2, ending) + 1;
    }
    return at + (*at == ']');
}

/* A character, an escape, a bracket, a count or a whole group. */
static const char *after_atom(const char *at)
{
    size_t depth = 0;
    do {
        depth += *at == '(';
        depth -= depth && *at == ')';
        if (*at == '[')
            at = after_bracket(at);
        else if (*at == '{' && strchr(at, '}'))
            at = strchr(at, '}') + 1;
        else
            at += *at == '\\' && at[1] ? 2 : 1;
    } while (depth && *at);
    return at;
}

/* The byte that an atom stands for, if a file has it as it is, even within JSON; else 0. */
static char literal_of(const char *atom)
{
    static const char special[] = ".[]()*+?{}|^$";
    if (*atom == '\\')
        return (char)(atom[1] && strchr(special, atom[1]) ? atom[1] : 0);
    return (char)(strchr(special, *atom) || *atom == '"' || iscntrl((unsigned char)*atom) ? 0
                                                                                          : *atom);
}

/* Reads one alternative, and returns its end. */
static const char *find_clue(const char *at, struct buf *clue)
{
    struct buf run = {0};
    while (*at && *at != '|') {
        const char *next = after_atom(at);
        size_t repeats = strspn(next, "+");
        bool is_needed = literal_of(at) && !(next[repeats] && strchr("*?{", next[repeats]));
        if (is_needed)
            buf_putc(&run, literal_of(at));
        else
            buf_clear(&run);
        if (run.length > clue->length) {
            buf_clear(clue);
            buf_append(clue, run.data, run.length);
        }
        at = next;
    }
    buf_free(&run);
    return at;
}

static void find_clues(struct grep *grep, const char *at)
{
    for (size_t i = 0; i < GREP_CLUES_MAX; i++, at++) {
        at = find_clue(at, &grep->clues[i]);
        if (!grep->clues[i].length)
            return;
        if (!*at) {
            grep->clue_count = i + 1;
            return;
        }
    }
}

static char *with_digit_classes(const char *at)
{
    struct buf text = {0};
    while (*at) {
        const char *next = *at == '(' ? at + 1 : after_atom(at);
        if (*at == '\\' && (at[1] == 'd' || at[1] == 'D'))
            buf_puts(&text, at[1] == 'd' ? "[0-9]" : "[^0-9]");
        else
            buf_append(&text, at, (size_t)(next - at));
        at = next;
    }
    return buf_take(&text);
}

struct grep *grep_create(const char *expression, struct buf *error)
{
    struct grep *grep = xcalloc(1, sizeof *grep);
    char *text = with_digit_classes(expression);
    int failure = regcomp(&grep->compiled, text, REG_EXTENDED | REG_NOSUB);
    if (failure) {
        char reason[128];
        regerror(failure, &grep->compiled, reason, sizeof reason);
        buf_puts(error, reason);
        free(grep);
    } else {
        find_clues(grep, text);
    }
    free(text);
    return failure ? NULL : grep;
}

void grep_free(struct grep *grep)
{
    if (!grep)
        return;
    regfree(&grep->compiled);
    for (size_t i = 0; i < GREP_CLUES_MAX; i++)
        buf_free(&grep->clues[i]);
    buf_free(&grep->line);
    free(grep);
}

/* ---- Searching ---- */

bool grep_matches(struct grep *grep, struct bytes line)
{
    buf_clear(&grep->line);
    buf_append(&grep->line, line.data, line.size);
    regmatch_t whole = {0, (regoff_t)line.size}; /* so that a NUL does not end it */
    return regexec(&grep->compiled, buf_text(&grep->line), 1, &whole, REG_STARTEND) == 0;
}

size_t grep_skip(const struct grep *grep, struct grep_scan *scan, struct bytes lines,
                 uint64_t position)
{
    size_t nearest = grep->clue_count ? lines.size : 0;
    for (size_t i = 0; i < grep->clue_count; i++) {
        uint64_t *clear = &scan->clear_until[i];
        if (*clear <= position) {
            const char *found =
                memmem(lines.data, lines.size, grep->clues[i].data, grep->clues[i].length);
            *clear = position + (found ? (size_t)(found - lines.data) : lines.size);
        }
        if (*clear - position < nearest)
            nearest = (size_t)(*clear - position);
    }
    const char *before = nearest < lines.size ? memrchr(lines.data, '\n', nearest) : NULL;
    return nearest == lines.size ? nearest : before ? (size_t)(before - lines.data) + 1 : 0;
}

/* ---- Times ---- */

/* What follows the minutes or the date: perhaps a fraction of a second, then perhaps a zone. */
static bool finish_time(const char *rest, struct tm *parts, int64_t *ms)
{
    int64_t fraction = 0;
    if (*rest == '.')
        for (int64_t worth = 100; isdigit((unsigned char)*++rest); worth /= 10)
            fraction += worth * (*rest - '0');
    struct tm zone = {0};
    const char *end = *rest ? strptime(rest, "%z", &zone) : rest;
    parts->tm_isdst = -1;
    *ms = 1000 * (int64_t)(*rest ? timegm(parts) - zone.tm_gmtoff : mktime(parts)) + fraction;
    return end && !*end;
}

bool parse_since(const char *text, int64_t *ms)
{
    static const char *const formats[] = {"%FT%T", "%F %T", "%FT%R", "%F %R", "%F", "%T", "%R"};
    uint64_t now = wall_clock_ms(), age;
    if (parse_duration(text, &age)) {
        *ms = age < now ? (int64_t)(now - age) : 1;
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct tm parts;
        localtime_r(&(time_t){(time_t)(now / 1000)}, &parts);
        parts.tm_hour = parts.tm_min = parts.tm_sec = 0;
        const char *rest = strptime(text, formats[i], &parts);
        if (rest && finish_time(rest, &parts, ms))
            return true;
    }
    return false;
}
