#include "daemon/log/headline.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/text.h"
#include "daemon/log/lines.h"

enum {
    MOST_LINES = 4000,
    MOST_BYTES = 4096, /* of each, which has room for a frame of progress */
    MOST_REMARKS = 8,  /* ordinary lines that may follow the error */
    SAME_MOMENT_MS = 1000,
    LONGEST_HEADLINE = 200,
};

enum kind {
    KIND_BLANK,
    KIND_TRAILER,   /* what a runtime or a wrapper says after any error */
    KIND_DETAIL,    /* indented, or a frame of a stack */
    KIND_CALLER,    /* a frame of a stack whose error is just above it, in whatever words */
    KIND_REMARK,    /* an ordinary line */
    KIND_COMPLAINT, /* one that speaks of failure */
    KIND_OPENER,    /* the error is the next line that is not indented */
    KIND_CAUSE,     /* an error that belongs to another one above it */
    KIND_RAISED,    /* an error, or the cause of one of this kind above it */
    KIND_ERROR,
};

/* The first row that matches counts. */
static const struct {
    enum kind kind;
    const char *glob;
} shapes[] = {
    /* Python */
    {KIND_ERROR, "  | ExceptionGroup: *"},
    {KIND_CAUSE, "    | [A-Z]*Error: *"},
    {KIND_ERROR, "KeyboardInterrupt"},
    {KIND_TRAILER, "*\\[INFO\\] Reason: *"}, /* gunicorn */
    {KIND_TRAILER, "*\\] Shutting down: Master"},
    {KIND_TRAILER, "*\\[ERROR\\] Worker (pid:*) exited with code *"},
    {KIND_TRAILER, "*\\[ERROR\\] Reason: *"},
    {KIND_OPENER, "Traceback (most recent call last):"},
    /* Node */
    {KIND_CALLER, "    at *"},
    {KIND_DETAIL, "Emitted 'error' event *at:"},
    {KIND_DETAIL, "Require stack:"},
    {KIND_DETAIL, "- /*"},
    {KIND_DETAIL, "[]}]"},
    {KIND_DETAIL, "----- *"},
    {KIND_ERROR, "FATAL ERROR: *"},
    {KIND_TRAILER, "Node.js v*"},
    {KIND_TRAILER, "(Use `node --trace-*"},
    {KIND_OPENER, "^"},
    {KIND_OPENER, "* ^"},
    {KIND_ERROR, "npm * Missing script: *"},
    {KIND_TRAILER, "npm *"},
    {KIND_TRAILER, "error Command failed with *"}, /* yarn */
    {KIND_TRAILER, "info Visit https://yarnpkg.com/*"},
    {KIND_TRAILER, "*ELIFECYCLE*"}, /* pnpm */
    /* Java */
    {KIND_CALLER, "\tat *"},
    {KIND_ERROR, "Exception in thread \"*"},
    {KIND_CAUSE, "Caused by: *"},
    {KIND_DETAIL, "Caused by:"},
    {KIND_TRAILER, "Error: Could not create the Java Virtual Machine."},
    {KIND_TRAILER, "Error: A fatal exception has occurred. *"},
    /* Go */
    {KIND_ERROR, "panic: *"},
    {KIND_ERROR, "fatal error: *"},
    {KIND_DETAIL, "goroutine [0-9]*:"},
    {KIND_DETAIL, "runtime stack:"},
    {KIND_DETAIL, "created by *"},
    {KIND_DETAIL, "\\[signal SIG*"},
    {KIND_TRAILER, "exit status [0-9]*"},
    /* Rust */
    {KIND_OPENER, "thread '*' *panicked at *:"},
    {KIND_ERROR, "thread '*' *panicked at *"},
    {KIND_DETAIL, "[sS]tack backtrace:"},
    {KIND_TRAILER, "note: *RUST_BACKTRACE*"},
    /* PHP */
    {KIND_ERROR, "PHP [FP]a* error: *"},
    {KIND_ERROR, "Fatal error: *"},
    {KIND_ERROR, "Parse error: *"},
    {KIND_CAUSE, "Next [A-Z]*: * in *:[0-9]*"},
    {KIND_DETAIL, "Stack trace:"},
    {KIND_DETAIL, "#[0-9]*"},
    /* Perl */
    {KIND_TRAILER, "BEGIN failed--*"},
    {KIND_TRAILER, "Compilation failed in require *"},
    /* Any */
    {KIND_DETAIL, "[ \t]*"},
    {KIND_DETAIL, "[0-9][0-9]: 0x*"},
    {KIND_TRAILER, "Aborted*"}, /* sh */
    {KIND_TRAILER, "make*: \\*\\*\\* \\[*"},
    /* Ruby */
    {KIND_RAISED, "*:[0-9]*:in [`']*': *"},
    {KIND_RAISED, "*.rb:[0-9]*: syntax error*"},
};

/* As in "KeyError: 'port'", "Error [ERR_X]: …" and "java.io.IOException". */
static bool starts_with_exception(const char *text)
{
    size_t length = strcspn(text, ": ");
    const char *end = text + length;
    if (*end == ' ' && end[1] != '[')
        return false;
    return (length >= 5 && !strncmp(end - 5, "Error", 5)) ||
           (length >= 9 && !strncmp(end - 9, "Exception", 9));
}

static bool speaks_of_failure(const char *text)
{
    static const char *const words[] = {"error",  "fatal", "fail",   "cannot",
                                        "unable", "panic", "denied", "refused"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasestr(text, words[i]))
            return true;
    return false;
}

static enum kind classify(const char *text, const char *below)
{
    if (!text[strspn(text, " \t")])
        return KIND_BLANK;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        /* Most rows fail at their first character, and fnmatch() is slow to start. */
        const char *glob = shapes[i].glob;
        if ((*glob == *text || strchr("*[\\", *glob)) && fnmatch(glob, text, 0) == 0)
            return shapes[i].kind;
    }
    if (starts_with_exception(text))
        return KIND_ERROR;
    /* Go names a function, and then its file. */
    if (*below == '\t' && text[strlen(text) - 1] == ')' && fnmatch("*.*:[0-9]*", below, 0) == 0 &&
        !strchr(below + 1, '('))
        return KIND_DETAIL;
    return speaks_of_failure(text) ? KIND_COMPLAINT : KIND_REMARK;
}

enum finding { FOUND_NOTHING, FOUND_TRAILER, FOUND_LINE, FOUND_THROWN, FOUND_CAUSE };

/* Of the lines read so far, which are those below the one at hand. */
struct headline_search {
    struct headline best;
    enum finding found;
    bool has_stack, has_caller; /* the second: since the last line of text */
    size_t remarks, nearest_text;
    uint64_t remark_ms;
};

static void settle_on(struct headline_search *search, size_t number, enum finding found)
{
    search->best = (struct headline){true, number, number};
    search->found = found;
}

/* Returns whether to go on. */
static bool take_text(struct headline_search *search, enum kind kind, size_t number,
                      uint64_t wall_ms)
{
    if (search->found == FOUND_CAUSE && !search->has_caller)
        return false;
    if (search->found == FOUND_CAUSE)
        search->best.error = number;
    else if (search->has_caller && search->found < FOUND_THROWN)
        settle_on(search, number, FOUND_THROWN);
    else if (search->found < FOUND_LINE || (kind == KIND_COMPLAINT && !search->remarks))
        settle_on(search, number, FOUND_LINE);
    if (!search->remarks)
        search->remark_ms = wall_ms;
    search->has_caller = false;
    return (kind == KIND_REMARK || search->has_stack) && ++search->remarks <= MOST_REMARKS;
}

/* Returns whether to go on. */
static bool take(struct headline_search *search, enum kind kind, size_t number, uint64_t wall_ms)
{
    /* It wrote more a while later, so it survived whatever is above. */
    if (search->remarks && wall_ms + SAME_MOMENT_MS < search->remark_ms)
        return false;
    size_t cause = search->found == FOUND_CAUSE ? search->best.cause : number;
    switch (kind) {
    case KIND_BLANK:
        return true;
    case KIND_TRAILER:
        if (search->found == FOUND_NOTHING)
            settle_on(search, number, FOUND_TRAILER);
        return true;
    case KIND_CALLER:
    case KIND_DETAIL:
        if (kind == KIND_CALLER && search->found == FOUND_THROWN)
            return false; /* the stack of an earlier error */
        search->has_caller |= kind == KIND_CALLER;
        search->has_stack = true;
        if (search->found < FOUND_LINE)
            settle_on(search, number, FOUND_LINE);
        return true;
    case KIND_REMARK:
    case KIND_COMPLAINT:
        search->nearest_text = number;
        return take_text(search, kind, number, wall_ms);
    case KIND_OPENER:
        if (search->remarks && search->found < FOUND_THROWN)
            settle_on(search, search->nearest_text, FOUND_THROWN);
        return !search->remarks && search->found != FOUND_CAUSE;
    case KIND_CAUSE:
    case KIND_RAISED:
    case KIND_ERROR:
        search->best = (struct headline){true, number, cause};
        search->found = FOUND_CAUSE;
        search->has_caller = false;
        return kind != KIND_ERROR;
    }
    return false;
}

static void put_plain(struct buf *out, const struct log_line *line)
{
    struct log_line start = *line;
    if (!memchr(line->text, '\r', line->length))
        start.length = text_fit(line->text, line->length, MOST_BYTES);
    line_display(out, &start, false);
    out->length = text_fit(out->data, out->length, MOST_BYTES);
    while (out->length && isspace((unsigned char)out->data[out->length - 1]))
        out->length--;
}

struct headline headline_find(earlier_line *earlier, void *context)
{
    struct headline_search search = {0};
    struct buf texts[2] = {0};
    struct log_line line;
    for (size_t number = 0; number < MOST_LINES && earlier(context, &line); number++) {
        struct buf *text = &texts[number % 2], *below = &texts[1 - number % 2];
        buf_clear(text);
        put_plain(text, &line);
        if (!take(&search, classify(buf_text(text), buf_text(below)), number, line.wall_ms))
            break;
    }
    buf_free(&texts[0]);
    buf_free(&texts[1]);
    return search.best;
}

static void put_trimmed(struct buf *out, const struct log_line *line, size_t limit)
{
    struct buf plain = {0};
    put_plain(&plain, line);
    const char *text = buf_text(&plain);
    text += strspn(text, " \t");
    text += strncmp(text, "| ", 2) ? 0 : 2; /* the margin of a Python exception group */
    buf_append(out, text, text_fit(text, strlen(text), limit));
    buf_free(&plain);
}

void headline_tell(struct buf *out, const struct log_line *error, const struct log_line *cause)
{
    put_trimmed(out, error, LONGEST_HEADLINE);
    if (cause) {
        buf_puts(out, "; ");
        put_trimmed(out, cause, LONGEST_HEADLINE);
    }
}
