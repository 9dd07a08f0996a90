/* Each assignment is rewritten in native syntax, so that one piece of code expands them all. */
#include "spec/env_file.h"

#include "spec/characters.h"
#include "spec/files.h"
#include "spec/words.h"

struct env_reader {
    char *rest;
    struct origin origin;
    struct buf native;
    bool is_plain, warns_of_variables;
    struct diagnostics *diagnostics;
};

bool is_env_name(const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)name[i] <= ' ' || strchr("\"'$:,;#", name[i]) || invisible_at(name + i))
            return false;
    return length > 0;
}

static char *read_line(struct env_reader *reader)
{
    reader->origin.line++;
    return next_line(&reader->rest);
}

/* Spaces, quotes and backslashes inside are plain text, but for \$. */
static void translate_bare(char *value, struct buf *out)
{
    for (char *at = value; *at; at++) {
        if (is_blank(*at) && at[1] == '#') {
            *at = '\0';
            break;
        }
    }
    buf_putc(out, '"');
    for (const char *at = trim(value); *at; at++) {
        if (*at == '"' || (*at == '\\' && at[1] != '$'))
            buf_putc(out, '\\');
        buf_putc(out, *at);
    }
    buf_putc(out, '"');
}

/* Returns what follows the closing quote, which may be lines later, or null if there is none. */
static const char *translate_quoted(struct env_reader *reader, const char *at)
{
    struct buf *out = &reader->native;
    char quote = *at++;
    buf_putc(out, quote);
    while (*at != quote) {
        if (!*at) {
            at = read_line(reader);
            if (!at)
                return NULL;
            buf_putc(out, '\n');
        } else if (quote == '"' && *at == '\\' && (at[1] == 'n' || at[1] == 'r')) {
            buf_putc(out, at[1] == 'n' ? '\n' : '\r');
            at += 2;
        } else {
            size_t length = quote == '"' && *at == '\\' && at[1] ? 2 : 1;
            buf_append(out, at, length);
            at += length;
        }
    }
    buf_putc(out, quote);
    return at + 1;
}

/* Returns what is wrong with the line, or null. */
static const char *translate_line(struct env_reader *reader, char *line)
{
    char *value = strpbrk(line, "=:");
    if (!value || (*value == ':' && value[1] && !is_blank(value[1])))
        return "expected NAME=VALUE; put a value of several lines in quotes";
    *value++ = '\0';
    const char *name = trim(line);
    if (!is_env_name(name, strlen(name)))
        return "what stands before the = is not a variable's name";
    words_quote(name, &reader->native);
    buf_putc(&reader->native, '=');

    const char *rest = skip_blanks(value);
    if (after_prefix(rest, "\xe2\x80\x9c") || after_prefix(rest, "\xe2\x80\x98"))
        return "the value starts with a typographic quote; type \" or ' instead";
    if (*rest != '"' && *rest != '\'') {
        translate_bare(value, &reader->native);
        return NULL;
    }
    while (*rest == '"' || *rest == '\'') {
        rest = translate_quoted(reader, rest);
        if (!rest)
            return "this value's quote is never closed";
        /* A shell writes an apostrophe as '\''. */
        for (; !strncmp(rest, "\\'", 2); rest += 2)
            buf_puts(&reader->native, "\\'");
    }
    rest = skip_blanks(rest);
    return *rest && *rest != '#' ? "there is text after the closing quote; quote the whole value"
                                 : NULL;
}

/* ---- foreman's values ---- */

/* The first that is not escaped, or the end of the text. */
static char *find_quote(char *at, char quote)
{
    for (; *at && *at != quote; at++)
        at += quote == '"' && *at == '\\' && at[1];
    return at;
}

static bool ends_value(const char *at)
{
    at += strspn(at, BLANKS);
    return !*at || *at == '\n' || *at == '#';
}

/* Cuts out a quoted value, which may run on into the lines that follow. Null if it is not one. */
static char *unquote(struct env_reader *reader, char *value)
{
    char quote = *value, *end = value + strlen(value);
    if (quote != '"' && quote != '\'')
        return NULL;
    char *closer = find_quote(value + 1, quote);
    if (!*closer && *reader->rest) {
        char *later = find_quote(reader->rest, quote);
        for (; *later && ends_value(later + 1) && reader->rest <= later; closer = later) {
            *end = '\n';
            end = read_line(reader);
            end += strlen(end);
        }
    }
    /* Quotes inside need no escape. */
    if (!*closer || !ends_value(closer + 1) || (closer[1] == '#' && end[-1] == quote))
        closer = end - 1;
    if (closer == value || *closer != quote)
        return NULL;
    *closer = '\0';
    return value + 1;
}

/* foreman replaces \n first, so that a backslash before that escapes nothing. */
static void unescape(char *text)
{
    char *out = text;
    for (const char *at = text; *at; at++) {
        if (*at != '\\' || !at[1] || at[1] == '\n' || !strncmp(at + 1, "\\n", 2))
            *out++ = *at;
        else
            *out++ = (char)(*++at == 'n' ? '\n' : *at);
    }
    *out = '\0';
}

/* A # between quotes, as in JSON, starts none. */
static void drop_comment(char *value)
{
    for (char *at = value; *at; at++) {
        if ((*at == '"' || *at == '\'') && !*(at = find_quote(at + 1, *at)))
            return;
        if (is_blank(*at) && at[1] == '#') {
            while (at > value && is_blank(at[-1]))
                at--;
            *at = '\0';
            return;
        }
    }
}

static bool has_variable(const char *value)
{
    for (const char *at = value; (at = strchr(at, '$')); at++)
        if ((at == value || at[-1] != '\\') && (at[1] == '{' || variable_name_length(at + 1)))
            return true;
    return false;
}

static void translate_plain_line(struct env_reader *reader, char *line)
{
    struct origin origin = reader->origin;
    char *value = line;
    strsep(&value, "=");
    bool is_spaced = value && value - line > 1 && is_blank(value[-2]);
    const char *name = trim(line);
    if (!value || !is_env_name(name, strlen(name))) {
        report_warning(reader->diagnostics, origin,
                       "this line is not NAME=VALUE, so it is skipped, as by foreman");
        return;
    }
    if (is_spaced)
        value += skip_blanks(value) - value;
    char quote = *value, *inner = unquote(reader, value);
    if (!inner)
        drop_comment(value);
    if (!inner && *value && (is_blank(*value) || is_blank(value[strlen(value) - 1])))
        report_warning(reader->diagnostics, origin,
                       "the blanks around this value are part of it, as they are to foreman; "
                       "remove them, or quote the value");
    if (reader->warns_of_variables && quote != '\'' && has_variable(value))
        report_warning(reader->diagnostics, origin,
                       "the $ here is plain text, as it is to foreman; put the value in single "
                       "quotes if that is meant");
    if (inner && quote == '"')
        unescape(inner);
    words_quote(name, &reader->native);
    buf_putc(&reader->native, '=');
    words_quote(inner ? inner : value, &reader->native);
}

/* ---- Either kind ---- */

static char *without_export(char *line)
{
    size_t keyword = strlen("export");
    bool has_keyword = after_prefix(line, "export") && is_blank(line[keyword]) &&
                       *skip_blanks(line + keyword) != '=';
    return has_keyword ? line + keyword : line;
}

static struct env_block parse(struct env_reader *reader, struct arena *arena)
{
    VEC(struct env_line) lines = {0};
    for (char *line; (line = read_line(reader));) {
        line += skip_blanks(line) - line;
        if (!*line || *line == '#' || *line == ';')
            continue;
        struct origin origin = reader->origin;
        buf_clear(&reader->native);
        /* The line is never shown, as it may hold a secret. */
        const char *problem = NULL;
        if (reader->is_plain)
            translate_plain_line(reader, without_export(line));
        else
            problem = translate_line(reader, without_export(line));
        if (problem)
            report_error(reader->diagnostics, origin, "%s", problem);
        else if (reader->native.length)
            VEC_PUSH(&lines,
                     (struct env_line){arena_text(arena, buf_text(&reader->native)), origin});
    }
    struct env_block block = {arena_copy(arena, lines.items, lines.count * sizeof *lines.items),
                              lines.count};
    VEC_FREE(&lines);
    buf_free(&reader->native);
    return block;
}

struct env_block env_file_parse(const char *path, char *text, struct arena *arena,
                                struct diagnostics *diagnostics)
{
    struct env_reader reader = {.origin = {path, 0}, .diagnostics = diagnostics};
    reader.rest = text;
    return parse(&reader, arena);
}

struct env_block env_file_parse_plain(const char *path, char *text, struct arena *arena,
                                      bool warns_of_variables, struct diagnostics *diagnostics)
{
    struct env_reader reader = {.origin = {path, 0},
                                .is_plain = true,
                                .warns_of_variables = warns_of_variables,
                                .diagnostics = diagnostics};
    reader.rest = text;
    return parse(&reader, arena);
}
