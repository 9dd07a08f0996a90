#include "spec/expression.h"

#include <regex.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/bracket.h"

/* regcomp() copies what repeats, and follows every path through what can match nothing. */
struct cost {
    uint64_t size, empties;
    bool may_be_empty;
};

struct translator {
    const char *at;
    struct buf *out, *error;
};

static void copy(struct translator *translator, size_t size)
{
    buf_append(translator->out, translator->at, size);
    translator->at += size;
}

static void replace(struct translator *translator, size_t size, const char *text)
{
    buf_puts(translator->out, text);
    translator->at += size;
}

static struct cost take_branches(struct translator *translator, bool is_nested);

static struct cost take_atom(struct translator *translator)
{
    const char *at = translator->at;
    bool is_escape = *at == '\\' && at[1];
    if (*at == '(') {
        copy(translator, 1);
        struct cost inner = take_branches(translator, true);
        copy(translator, *translator->at == ')');
        return (struct cost){inner.size + 1, inner.empties + inner.may_be_empty,
                             inner.may_be_empty};
    }
    if (*at == '[')
        translator->at = bracket_translate(at, translator->out);
    else if (*at == ')')
        replace(translator, 1, "\\)");
    else if (is_escape && (at[1] == 'd' || at[1] == 'D')) /* regcomp() would take it for a "d" */
        replace(translator, 2, at[1] == 'd' ? "[0-9]" : "[^0-9]");
    else if (is_escape && at[1] >= '1' && at[1] <= '9')
        buf_printf(
            translator->error,
            "\\%c refers back, which can take for ever to match; write out what it stands for",
            at[1]);
    else
        copy(translator, is_escape ? 2 : 1);
    bool is_anchor = is_escape ? strchr("bB<>`'", at[1]) : strchr("^$", *at);
    return (struct cost){1, is_anchor, is_anchor};
}

static uint64_t read_bound(const char *text, char **end)
{
    uint64_t bound = strtoull(text, end, 10);
    return bound < UINT32_MAX ? bound : UINT32_MAX;
}

static void take_repeat(struct translator *translator, struct cost *cost)
{
    char *end = (char *)translator->at;
    uint64_t least = *end == '+', most = 1;
    bool is_endless = *end == '*' || *end == '+';
    if (*end == '{') {
        least = most = read_bound(end + 1, &end);
        is_endless = *end == ',' && end[1] == '}';
        if (*end == ',')
            most = read_bound(end + 1, &end);
    }
    if (is_endless && cost->may_be_empty)
        buf_puts(translator->error, "it repeats, with * or +, something that can match nothing, "
                                    "which can take for ever; write a* for (a*)+");
    uint64_t copies = is_endless ? least + 1 : most ? most : 1;
    *cost =
        (struct cost){cost->size * copies, cost->empties * copies, cost->may_be_empty || !least};
    copy(translator, (size_t)(end - translator->at) + (end == translator->at || *end == '}'));
}

static bool is_affordable(const struct translator *translator, const struct cost *cost)
{
    struct buf *error = translator->error;
    if (!error->length && cost->size > MAX_PATTERN_REPEATS)
        buf_printf(error, "the expression is past the limit of %d repeats", MAX_PATTERN_REPEATS);
    if (!error->length && cost->empties > MAX_PATTERN_EMPTIES)
        buf_printf(
            error,
            "the expression is past the limit of %d anchors and groups that can match nothing",
            MAX_PATTERN_EMPTIES);
    return !error->length;
}

/* The recursion is bounded by MAX_PATTERN_BYTES. */
static struct cost take_branches(struct translator *translator, bool is_nested)
{
    struct cost whole = {0};
    bool may_branch_be_empty = true;
    while (is_affordable(translator, &whole) && *translator->at &&
           !(is_nested && *translator->at == ')')) {
        if (*translator->at == '|') {
            copy(translator, 1);
            whole.empties += whole.may_be_empty && may_branch_be_empty;
            whole.may_be_empty |= may_branch_be_empty;
            may_branch_be_empty = true;
            continue;
        }
        struct cost piece = take_atom(translator);
        while (is_affordable(translator, &piece) && *translator->at &&
               strchr("*+?{", *translator->at))
            take_repeat(translator, &piece);
        whole.size += piece.size;
        whole.empties += piece.empties;
        may_branch_be_empty &= piece.may_be_empty;
    }
    whole.may_be_empty |= may_branch_be_empty;
    return whole;
}

static bool compiles(const char *pattern, struct buf *error)
{
    regex_t regex;
    int code = regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB);
    if (!code) {
        regfree(&regex);
        return true;
    }
    char reason[128];
    regerror(code, &regex, reason, sizeof reason);
    buf_printf(error,
               "not a POSIX extended regular expression: %s; put \\ before a plain ( [ { or *",
               reason);
    return false;
}

bool expression_translate(const char *written, struct buf *out, struct buf *error)
{
    if (strlen(written) > MAX_PATTERN_BYTES)
        buf_printf(error, "the expression is past the limit of %d bytes", MAX_PATTERN_BYTES);
    else
        take_branches(&(struct translator){written, out, error}, false);
    return !error->length && compiles(buf_text(out), error);
}
