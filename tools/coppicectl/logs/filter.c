#include "coppicectl/logs/filter.h"

#include <ctype.h>
#include <limits.h>
#include <regex.h>
#include <stdlib.h>

#include "base/bracket.h"
#include "base/clock.h"
#include "base/quantity.h"

enum { LONGEST_CLUE = 64, SHORTEST_GOOD_CLUE = 3, DEEPEST_GROUP = 8 };

/* Every match holds one of these texts. With none, nothing is known. */
struct clues {
    size_t count;
    struct clue {
        char text[LONGEST_CLUE];
        size_t length;
    } items[GREP_CLUES_MAX];
};

/* Or else this many bytes in a row of one set, as for [0-9]{5}. With a length of 0, nothing is
 * known. */
struct streak {
    size_t length;
    bool has[UCHAR_MAX + 1];
};

struct grep {
    regex_t compiled;
    struct clues clues;
    struct streak streak;
    struct buf line;
};

/* ---- Reading the expression ---- */

/* A character, an escape, a bracket, a count or a whole group. */
static const char *after_atom(const char *at)
{
    size_t depth = 0;
    do {
        depth += *at == '(';
        depth -= depth && *at == ')';
        if (*at == '[')
            at = bracket_skip(at);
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

static size_t shortest_of(const struct clues *clues)
{
    size_t shortest = clues->count ? LONGEST_CLUE : 0;
    for (size_t i = 0; i < clues->count; i++)
        shortest = clues->items[i].length < shortest ? clues->items[i].length : shortest;
    return shortest;
}

static struct clues find_clues(const char *at, const char *end, unsigned depth);

/* The best of its runs of plain text and its groups. Leaves `*at` at the alternative's end. */
static struct clues clues_of_alternative(const char **at, const char *end, unsigned depth)
{
    struct clues best = {0}, found = {0};
    struct clue run = {0};
    for (const char *next; *at < end && **at != '|'; *at = next) {
        next = after_atom(*at);
        char after = next[strspn(next, "+")], literal = literal_of(*at);
        bool is_needed = !after || !strchr("*?{", after);
        if (!is_needed || !literal)
            run.length = 0;
        else if (run.length < LONGEST_CLUE)
            run.text[run.length++] = literal;
        if (is_needed && **at == '(' && depth < DEEPEST_GROUP)
            found = find_clues(*at + 1, next - 1, depth + 1);
        else
            found = (struct clues){1, {run}};
        if (shortest_of(&found) > shortest_of(&best))
            best = found;
    }
    return best;
}

static struct clues find_clues(const char *at, const char *end, unsigned depth)
{
    struct clues all = {0};
    for (; at <= end; at++) {
        struct clues some = clues_of_alternative(&at, end, depth);
        if (!some.count || all.count + some.count > GREP_CLUES_MAX)
            return (struct clues){0};
        memcpy(all.items + all.count, some.items, some.count * sizeof *some.items);
        all.count += some.count;
    }
    return all;
}

/* The bytes that an atom stands for. False unless a file has them as they are, even within JSON. */
static bool read_set(const char *atom, const char *end, struct streak *set)
{
    if (*atom != '[' && strncmp(atom, "\\w", 2) != 0 && !literal_of(atom))
        return false;
    regex_t compiled;
    char *text = xstrndup(atom, (size_t)(end - atom));
    bool is_valid = !regcomp(&compiled, text, REG_EXTENDED | REG_NOSUB), is_plain = is_valid;
    for (int byte = 0; is_plain && byte <= UCHAR_MAX; byte++) {
        const char one[] = {(char)byte, '\0'};
        set->has[byte] = !regexec(&compiled, one, 0, NULL, 0);
        is_plain = !set->has[byte] || (isprint(byte) && byte != '"' && byte != '\\');
    }
    if (is_valid)
        regfree(&compiled);
    free(text);
    return is_plain;
}

/* How often an atom must occur, by the repeats that follow it. Moves past them. */
static size_t take_repeats(const char **at)
{
    size_t least = 1;
    for (; **at && strchr("*+?{", **at); *at = after_atom(*at)) {
        size_t count = **at == '{' ? strtoul(*at + 1, NULL, 10) : **at == '+';
        least = least * count < LONGEST_CLUE ? least * count : LONGEST_CLUE;
    }
    return least;
}

static void widen(struct streak *streak, const struct streak *by)
{
    for (size_t byte = 0; byte <= UCHAR_MAX; byte++)
        streak->has[byte] |= by->has[byte];
}

/* The longest of its rows of sets. Leaves `*at` at the alternative's end. */
static struct streak streak_of_alternative(const char **at)
{
    struct streak best = {0}, row = {0}, set;
    while (**at && **at != '|') {
        const char *atom = *at;
        bool is_set = read_set(atom, *at = after_atom(atom), &set);
        size_t least = take_repeats(at);
        if (is_set) {
            widen(&row, &set);
            row.length += least;
        } else {
            row = (struct streak){0};
        }
        if (row.length > best.length)
            best = row;
    }
    return best;
}

static struct streak find_streak(const char *at)
{
    struct streak all = {.length = SIZE_MAX};
    do {
        struct streak one = streak_of_alternative(&at);
        widen(&all, &one);
        all.length = one.length < all.length ? one.length : all.length;
    } while (*at++);
    return all;
}

static char *with_digit_classes(const char *at)
{
    struct buf text = {0};
    while (*at) {
        const char *next = *at == '(' ? at + 1 : after_atom(at);
        if (*at == '\\' && (at[1] == 'd' || at[1] == 'D'))
            buf_puts(&text, at[1] == 'd' ? "[0-9]" : "[^0-9]");
        else if (*at == '[')
            bracket_translate(at, &text);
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
        grep->clues = find_clues(text, text + strlen(text), 0);
        grep->streak = find_streak(text);
        /* A letter or two is on most lines. */
        if (shortest_of(&grep->clues) < SHORTEST_GOOD_CLUE &&
            shortest_of(&grep->clues) < grep->streak.length / 2)
            grep->clues.count = 0;
    }
    free(text);
    return failure ? NULL : grep;
}

void grep_free(struct grep *grep)
{
    if (!grep)
        return;
    regfree(&grep->compiled);
    buf_free(&grep->line);
    free(grep);
}

/* ---- Searching ---- */

bool grep_matches(struct grep *grep, struct bytes line)
{
    buf_clear(&grep->line);
    buf_append(&grep->line, line.data, line.size);
    buf_putc(&grep->line, '\0');
    /* A NUL would end the text, so another control character stands in for it. */
    for (char *at = grep->line.data; (at += strlen(at)) < grep->line.data + line.size;)
        *at = '\1';
    return regexec(&grep->compiled, grep->line.data, 0, NULL, 0) == 0;
}

/* Where the first one begins, or the end. A byte that is not of the set rules out all that hold it.
 */
static size_t find_start(const struct streak *streak, struct bytes lines)
{
    const unsigned char *bytes = (const unsigned char *)lines.data;
    for (size_t start = 0; start + streak->length <= lines.size;) {
        size_t from = start + streak->length;
        while (from > start && streak->has[bytes[from - 1]])
            from--;
        if (from == start)
            return start;
        start = from;
    }
    return lines.size;
}

size_t grep_skip(const struct grep *grep, struct grep_scan *scan, struct bytes lines,
                 uint64_t position)
{
    size_t nearest = grep->clues.count ? lines.size : find_start(&grep->streak, lines);
    for (size_t i = 0; i < grep->clues.count; i++) {
        uint64_t *clear = &scan->clear_until[i];
        if (*clear <= position) {
            const char *found = memmem(lines.data, lines.size, grep->clues.items[i].text,
                                       grep->clues.items[i].length);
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
