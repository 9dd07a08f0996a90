/* Each assignment is rewritten in native syntax, so that one piece of code expands them all. */
#include "spec/env_file.h"

#include "spec/characters.h"
#include "spec/files.h"
#include "spec/words.h"

struct env_reader {
    char *rest;
    struct origin origin;
    struct buf native;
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
    size_t keyword = strlen("export");
    if (after_prefix(line, "export") && is_blank(line[keyword]) &&
        *skip_blanks(line + keyword) != '=')
        line += keyword;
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

bool env_protect_dollars(const char *native, struct buf *out)
{
    bool had_variable = false;
    char quote = '\0';
    for (const char *at = native; *at; at++) {
        if (*at == '\\' && quote != '\'' && at[1]) {
            buf_putc(out, *at++);
        } else if (*at == '$' && quote != '\'') {
            had_variable |= at[1] == '{' || variable_name_length(at + 1);
            buf_putc(out, '\\');
        } else if (*at == quote) {
            quote = '\0';
        } else if (!quote && (*at == '"' || *at == '\'')) {
            quote = *at;
        }
        buf_putc(out, *at);
    }
    return had_variable;
}

struct env_block env_block_as_plain(struct env_block block, struct arena *arena)
{
    struct env_line *lines = arena_copy(arena, block.items, block.count * sizeof *lines);
    struct buf plain = {0};
    for (size_t i = 0; i < block.count; i++) {
        buf_clear(&plain);
        env_protect_dollars(lines[i].value, &plain);
        lines[i].value = arena_text(arena, buf_text(&plain));
    }
    buf_free(&plain);
    return (struct env_block){lines, block.count};
}

struct env_block env_file_parse(const char *path, char *text, struct arena *arena,
                                struct diagnostics *diagnostics)
{
    struct env_reader reader = {.rest = text, .origin = {path, 0}};
    VEC(struct env_line) lines = {0};
    for (char *line; (line = read_line(&reader));) {
        line += skip_blanks(line) - line;
        if (!*line || *line == '#' || *line == ';')
            continue;
        struct origin origin = reader.origin;
        buf_clear(&reader.native);
        /* The line is never shown, as it may hold a secret. */
        const char *problem = translate_line(&reader, line);
        if (problem)
            report_error(diagnostics, origin, "%s", problem);
        else
            VEC_PUSH(&lines,
                     (struct env_line){arena_text(arena, buf_text(&reader.native)), origin});
    }
    struct env_block block = {arena_copy(arena, lines.items, lines.count * sizeof *lines.items),
                              lines.count};
    VEC_FREE(&lines);
    buf_free(&reader.native);
    return block;
}
