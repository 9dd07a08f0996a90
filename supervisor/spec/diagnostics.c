#include "spec/diagnostics.h"

#include <string.h>

#include "base/text.h"
#include "spec/characters.h"

enum { LONGEST_MESSAGE = 2000 };

static size_t *count_of(struct diagnostics *diagnostics, enum severity severity)
{
    return severity == SEVERITY_ERROR ? &diagnostics->errors : &diagnostics->warnings;
}

static void add(struct diagnostics *diagnostics, enum severity severity, struct origin origin,
                const char *text)
{
    size_t rank = diagnostics->list.count;
    VEC_EACH (known, &diagnostics->list) {
        if (strcmp(known->file, origin.file) != 0)
            continue;
        /* A fault in a group's `env` is found once for each member. */
        if (known->line == origin.line && !strcmp(known->text, text))
            return;
        rank = known->file_rank;
    }
    ++*count_of(diagnostics, severity);
    VEC_PUSH(&diagnostics->list,
             (struct diagnostic){severity, xstrdup(origin.file), origin.line, xstrdup(text), NULL,
                                 rank, diagnostics->list.count});
}

static PRINTF_LIKE(4, 0) void report(struct diagnostics *diagnostics, enum severity severity,
                                     struct origin origin, const char *format, va_list args)
{
    /* A file of junk has millions, so one that is only counted must cost nothing. */
    if (*count_of(diagnostics, severity) >= MAX_DIAGNOSTICS) {
        ++*count_of(diagnostics, severity);
        return;
    }
    struct buf text = {0};
    buf_vprintf(&text, format, args);
    if (text.length > LONGEST_MESSAGE) {
        text.length = text_fit(text.data, text.length, LONGEST_MESSAGE);
        buf_puts(&text, "...");
    }
    add(diagnostics, severity, origin, buf_text(&text));
    buf_free(&text);
}

void report_error(struct diagnostics *diagnostics, struct origin origin, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    report(diagnostics, SEVERITY_ERROR, origin, format, args);
    va_end(args);
}

void report_warning(struct diagnostics *diagnostics, struct origin origin, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    report(diagnostics, SEVERITY_WARNING, origin, format, args);
    va_end(args);
}

void report_help(struct diagnostics *diagnostics, const char *lines)
{
    if (diagnostics->list.count && diagnostics->errors <= MAX_DIAGNOSTICS)
        diagnostics->list.items[diagnostics->list.count - 1].help = lines;
}

static int in_file_order(const void *left, const void *right)
{
    const struct diagnostic *a = left, *b = right;
    if (a->file_rank != b->file_rank)
        return a->file_rank < b->file_rank ? -1 : 1;
    if (a->line != b->line)
        return a->line < b->line ? -1 : 1;
    return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

/* A message about a character that cannot be seen is no help unless it is spelled out. */
static void append_visibly(struct buf *out, const char *text)
{
    while (*text) {
        size_t plain = 0;
        while (text[plain] && !invisible_at(text + plain))
            plain++;
        text_plain(out, text, plain);
        text += plain;
        const struct invisible *invisible = invisible_at(text);
        if (invisible) {
            buf_printf(out, "<%s>", invisible->name);
            text += strlen(invisible->bytes);
        }
    }
}

void diagnostics_render(struct diagnostics *diagnostics, struct buf *out)
{
    if (diagnostics->list.count)
        qsort(diagnostics->list.items, diagnostics->list.count, sizeof(struct diagnostic),
              in_file_order);
    const char *shown = NULL;
    VEC_EACH (diagnostic, &diagnostics->list) {
        append_visibly(out, diagnostic->file);
        if (diagnostic->line)
            buf_printf(out, ":%u", diagnostic->line);
        buf_puts(out, diagnostic->severity == SEVERITY_WARNING ? ": warning: " : ": ");
        append_visibly(out, diagnostic->text);
        buf_putc(out, '\n');
        if (diagnostic->help && diagnostic->help != shown)
            buf_puts(out, shown = diagnostic->help);
    }
    if (diagnostics->errors > MAX_DIAGNOSTICS)
        buf_printf(out, "... and %zu more errors\n", diagnostics->errors - MAX_DIAGNOSTICS);
    if (diagnostics->warnings > MAX_DIAGNOSTICS)
        buf_printf(out, "... and %zu more warnings\n", diagnostics->warnings - MAX_DIAGNOSTICS);
}

void diagnostics_free(struct diagnostics *diagnostics)
{
    VEC_EACH (diagnostic, &diagnostics->list) {
        free(diagnostic->file);
        free(diagnostic->text);
    }
    VEC_FREE(&diagnostics->list);
    *diagnostics = (struct diagnostics){0};
}
