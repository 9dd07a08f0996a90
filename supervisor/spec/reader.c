/*
 * inih splits long lines, shortens section names, hides empty sections and cuts at a quoted `;`,
 * and only Debian's build can be told otherwise. So it is fed each key up to its separator, and
 * the headers and values are kept aside here.
 */
#include "spec/reader.h"

#include <ini.h>

#include "spec/characters.h"
#include "spec/keys.h"

/* Lines in a row with no known key, after which the file is taken for something else. */
enum { MAX_JUNK_LINES = 100 };

struct line_reader {
    struct document *document;
    struct diagnostics *diagnostics;
    char *rest;
    struct origin origin;
    struct raw_section *section;
    enum { BEFORE_SECTIONS, IN_GOOD_SECTION, IN_BROKEN_SECTION } place;
    char *value;      /* of the line that inih has been fed, until it takes the key */
    char *held_line;  /* read ahead, and not part of the value before it */
    struct buf above; /* comments that wait for their section or key */
    const char *beside;
    unsigned junk_lines;
};

static char *read_line(struct line_reader *reader)
{
    char *line = reader->held_line;
    reader->held_line = NULL;
    if (line)
        return line;
    line = next_line(&reader->rest);
    if (!line)
        return NULL;
    reader->origin.line++;
    return trim(line);
}

static bool starts_comment(char byte)
{
    return byte == ';' || byte == '#';
}

static struct comments take_comments(struct line_reader *reader)
{
    struct arena *arena = &reader->document->arena;
    struct comments comments = {
        .above = reader->above.length ? arena_text(arena, buf_text(&reader->above)) : NULL,
        .beside = reader->beside ? arena_text(arena, reader->beside) : NULL,
    };
    buf_clear(&reader->above);
    reader->beside = NULL;
    return comments;
}

static char *without_quotes(char *name)
{
    size_t length = strlen(name);
    if (length < 2 || !strchr("\"'", *name) || name[length - 1] != *name)
        return name;
    name[length - 1] = '\0';
    return name + 1;
}

static void read_header(struct line_reader *reader, char *line)
{
    reader->place = IN_BROKEN_SECTION;
    char *end = strchr(line, ']');
    if (!end) {
        report_error(reader->diagnostics, reader->origin, "this section header has no closing ]");
        return;
    }
    *end = '\0';
    const char *after = skip_blanks(end + 1);
    if (starts_comment(*after))
        reader->beside = after;
    else if (*after)
        report_error(reader->diagnostics, reader->origin,
                     "\"%.60s\" follows a section header; put it on a line of its own", after);

    char *name = strchr(line, ':');
    if (name) {
        *name = '\0';
        name = without_quotes(trim(name + 1));
    }
    reader->section = document_add_section(reader->document, trim(line + 1), name, reader->origin);
    reader->section->comments = take_comments(reader);
    reader->place = IN_GOOD_SECTION;
}

/* `quote` is ', " or $ for $'...'. Returns the closing quote, or null. */
static char *find_closing(char *text, char quote)
{
    for (; *text; text++) {
        if (*text == (quote == '"' ? '"' : '\''))
            return text;
        if (*text == '\\' && quote != '\'' && text[1])
            text++;
    }
    return NULL;
}

/* `*quote` carries an open quote from one line of a value to the next. */
static char *find_comment(char *text, char *quote)
{
    bool continued = is_continued(text), may_close = true;
    for (char *at = text; *at; at++) {
        if (*quote) {
            char *closing = may_close ? find_closing(at, *quote) : NULL;
            if (!closing && continued)
                return NULL;
            *quote = '\0';
            /* One that never closes is an apostrophe, as in `log:can't`. */
            may_close = closing;
            if (closing) {
                at = closing;
                continue;
            }
        }
        if (is_blank(*at) && starts_comment(at[1]))
            return at + 1;
        if (*at == '\\' && at[1] && !is_blank(at[1]))
            at++;
        else if (*at == '$' && at[1] == '\'')
            *quote = *at++;
        else if (*at == '\'' || *at == '"')
            *quote = *at;
    }
    return NULL;
}

static bool is_header(const char *line)
{
    size_t length = strlen(line);
    return *line == '[' && line[length - 1] == ']' && !strpbrk(line, BLANKS) &&
           (strchr(line, ':') || is_keyword(line, "[supervisor]"));
}

/* The line that carries a value on, or null. */
static char *read_continuation(struct line_reader *reader, bool is_shell, char quote)
{
    struct origin backslash = reader->origin;
    char *line = read_line(reader);
    while (line && !quote && (*line == '#' || (*line == ';' && !is_shell)))
        line = read_line(reader);
    if (!line || !is_header(line))
        return line;
    report_error(reader->diagnostics, backslash,
                 "the \\ at the end of this line would join it to the next section; remove it");
    reader->held_line = line;
    return NULL;
}

/* Joins the value's lines with one space, and leaves out comments. */
static void read_value(struct line_reader *reader, char *part, bool is_shell, struct buf *value)
{
    char quote = '\0';
    while (part) {
        char *comment = find_comment(part, &quote);
        if (comment && !is_shell) {
            reader->beside = comment;
            comment[-1] = '\0';
        }
        part = trim(part);
        bool continued = is_continued(part);
        if (continued) {
            part[strlen(part) - 1] = '\0';
            part = trim(part);
            if (comment && is_shell && *comment == '#')
                report_error(reader->diagnostics, reader->origin,
                             "the shell would take the lines after this # for a comment too; put "
                             "the comment on a line of its own");
        }
        if (value->length && *part)
            buf_putc(value, ' ');
        buf_puts(value, part);
        part = continued ? read_continuation(reader, is_shell, quote) : NULL;
    }
}

static int take_key(void *context, const char *section, const char *key, const char *value)
{
    (void)section, (void)value;
    struct line_reader *reader = context;
    char *first_part = reader->value;
    if (!first_part || !key || !*key)
        return 1;
    reader->value = NULL;

    struct origin origin = reader->origin;
    struct buf text = {0};
    char *name = xstrdup(key);
    const char *trimmed = trim(name);
    read_value(reader, first_part, is_keyword(trimmed, "shell"), &text);
    struct comments comments = take_comments(reader);
    if (text.length > MAX_LINE_BYTES)
        report_error(reader->diagnostics, origin,
                     "with its continuations, this line is longer than the limit of %d KB",
                     MAX_LINE_BYTES >> 10);
    else if (reader->place == BEFORE_SECTIONS)
        report_error(reader->diagnostics, origin,
                     "\"%s\" is outside any section; put it under a header such as [worker:NAME]",
                     trimmed);
    else if (reader->place == IN_GOOD_SECTION)
        document_add_entry(reader->document, reader->section, trimmed, buf_text(&text), origin)
            ->comments = comments;
    fold(name);
    if (key_find(trimmed))
        reader->junk_lines = 0;
    free(name);
    buf_free(&text);
    return 1;
}

static void refuse_line(struct line_reader *reader, const char *line)
{
    report_error(reader->diagnostics, reader->origin,
                 "expected KEY = VALUE, not \"%.60s\"; to continue the line above, end it with \\",
                 line);
}

static char *feed_inih(char *out, int size, void *context)
{
    struct line_reader *reader = context;
    if (reader->value)
        refuse_line(reader, out);
    reader->value = NULL;

    for (char *line; (line = read_line(reader));) {
        size_t key_length = strcspn(line, "=:");
        reader->junk_lines += *line && *line != '[' && !starts_comment(*line);
        if (reader->junk_lines > MAX_JUNK_LINES) {
            report_error(
                reader->diagnostics, reader->origin,
                "after %d lines in a row with no known key, the rest was not read; is this "
                "the right file?",
                MAX_JUNK_LINES);
            break;
        }
        if (starts_comment(*line)) {
            buf_printf(&reader->above, "%s\n", line);
        } else if (*line == '[') {
            read_header(reader, line);
        } else if (line[key_length] && key_length + 3 < (size_t)size) {
            reader->value = line + key_length + 1;
            memcpy(out, line, key_length + 1);
            out[key_length + 1] = '\0';
            return out;
        } else if (*line) {
            refuse_line(reader, line);
        }
    }
    return NULL;
}

void read_native(struct document *document, const char *path, char *text,
                 struct diagnostics *diagnostics)
{
    struct line_reader reader = {
        .document = document, .diagnostics = diagnostics, .rest = text, .origin = {path, 0}};
    ini_parse_stream(feed_inih, &reader, take_key, &reader);
    if (path == document->path)
        document->last_comment = take_comments(&reader).above;
    buf_free(&reader.above);
}
