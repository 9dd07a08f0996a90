#include "daemon/log/pattern.h"

#include <regex.h>

#include "base/text.h"

/* An unfinished line is searched again as it grows. */
enum { LONGEST_PROMPT = 4096 };

struct pattern {
    regex_t compiled;
};

struct pattern *pattern_create(const char *expression)
{
    /* Anchored, a search is one pass; otherwise `.*x` takes time in the square of the length. */
    char *anchored = xasprintf("^.*(%s)", expression);
    struct pattern *pattern = xmalloc(sizeof *pattern);
    int error = regcomp(&pattern->compiled, anchored, REG_EXTENDED | REG_NOSUB);
    free(anchored);
    if (!error)
        return pattern;
    free(pattern);
    return NULL;
}

void pattern_free(struct pattern *pattern)
{
    if (pattern)
        regfree(&pattern->compiled);
    free(pattern);
}

static bool matches(struct pattern *pattern, const char *text, size_t length, int flags)
{
    struct buf plain = {0};
    text_plain(&plain, text, length);
    bool is_match = regexec(&pattern->compiled, buf_text(&plain), 0, NULL, flags) == 0;
    buf_free(&plain);
    return is_match;
}

bool pattern_matches_lines(struct pattern *pattern, const struct lines *lines)
{
    struct log_line line;
    for (struct lines rest = *lines; lines_next(&rest, &line);)
        if (matches(pattern, line.text, line.length, 0))
            return true;
    return false;
}

bool pattern_matches_start(struct pattern *pattern, const char *text, size_t length)
{
    return length && length <= LONGEST_PROMPT && matches(pattern, text, length, REG_NOTEOL);
}
