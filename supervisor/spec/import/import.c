#include "spec/import/import.h"

#include "base/text.h"
#include "spec/builder.h"
#include "spec/characters.h"
#include "spec/keys.h"
#include "spec/words.h"

enum { NOTE_COLUMNS = 96 };

/* What the lines of a file suggest. */
struct clues {
    bool has_header, is_native, is_supervisord;
    size_t pairs, others; /* lines that are, and are not, such as a Procfile has */
};

static bool is_one_of(const char *word, const char *const *list)
{
    while (*list && !is_keyword(word, *list))
        list++;
    return *list;
}

static void examine_line(const char *line, struct clues *clues)
{
    static const char *const native[] = {"worker", "pool", "router", NULL};
    static const char *const foreign[] = {
        "program",       "fcgi_program", "eventlistener",    "include",          "supervisord",
        "supervisorctl", "rpcinterface", "unix_http_server", "inet_http_server", NULL};
    bool is_header = *line == '[';
    size_t length = strcspn(line + is_header, is_header ? ":]\n" : ":=\n");
    char *copy = xstrndup(line + is_header, length), *word = trim(copy);
    fold(word);
    if (is_header) {
        clues->has_header = true;
        clues->is_native |= is_one_of(word, native);
        clues->is_supervisord |= is_one_of(word, foreign);
    } else if (line[length] == ':' && !strpbrk(word, BLANKS) && !key_find(word) &&
               !strchr("\n#", *skip_blanks(line + length + 1))) {
        /* YAML is told apart by its keys with no value, lest its values be run as commands. */
        clues->pairs++;
    } else {
        clues->is_supervisord |= !strcmp(word, "programs");
        clues->others++;
    }
    free(copy);
}

static bool is_procfile_name(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *dot = strrchr(name, '.');
    if (dot && is_keyword(dot, ".ini"))
        return false;
    return after_prefix(name, "procfile") || (dot && is_keyword(dot, ".procfile"));
}

enum config_format format_detect(const char *path, const char *text)
{
    struct clues clues = {0};
    for (const char *line = text; *line && !clues.is_native; line += *line == '\n') {
        line = skip_blanks(line);
        if (!strchr("#;\n", *line))
            examine_line(line, &clues);
        line = strchrnul(line, '\n');
    }
    if (clues.is_native)
        return FORMAT_NATIVE;
    if (clues.is_supervisord && clues.has_header)
        return FORMAT_SUPERVISORD;
    if (is_procfile_name(path) || (!clues.has_header && clues.pairs && !clues.others))
        return FORMAT_PROCFILE;
    return FORMAT_NATIVE;
}

const char *import_name(const struct import *import, const char *name, struct origin origin)
{
    struct arena *arena = &import->document->arena;
    if (is_section_name(name) && !is_keyword(name, "all"))
        return arena_text(arena, name);
    struct buf usable = {0};
    if (strchr("-.", *name) || is_keyword(name, "all"))
        buf_putc(&usable, '_');
    for (const char *at = name; *at; at++)
        buf_append(&usable, is_section_name((char[]){'_', *at, '\0'}) ? at : "_", 1);
    report_warning(import->diagnostics, origin,
                   "\"%.200s\" cannot be a name in Coppice, so it is called \"%.200s\"", name,
                   buf_text(&usable));
    const char *kept = arena_text(arena, buf_text(&usable));
    buf_free(&usable);
    return kept;
}

struct entry *import_entry(const struct import *import, struct raw_section *section,
                           const char *key, struct origin origin, const char *format, ...)
{
    struct buf value = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&value, format, args);
    va_end(args);
    struct entry *entry =
        document_add_entry(import->document, section, key, buf_text(&value), origin);
    buf_free(&value);
    return entry;
}

void import_note(const struct import *import, const char *format, ...)
{
    struct document *document = import->document;
    struct buf text = {0}, comment = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);

    if (document->last_comment)
        buf_puts(&comment, document->last_comment);
    size_t line_start = comment.length;
    buf_putc(&comment, '#');
    for (const char *word = buf_text(&text); *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        if (comment.length - line_start + length > NOTE_COLUMNS) {
            line_start = comment.length;
            buf_puts(&comment, "\n#  ");
        }
        buf_putc(&comment, ' ');
        text_plain(&comment, word, length);
        word += length;
    }
    buf_putc(&comment, '\n');
    document->last_comment = arena_text(&document->arena, buf_text(&comment));
    buf_free(&comment);
    buf_free(&text);
}

void import_variables(const struct import *import, const char *path, struct scope *scope)
{
    char *text = sources_read(&import->document->sources, path, (struct origin){path, 0},
                              import->diagnostics);
    if (!text)
        return;
    struct arena arena = {0};
    struct env_block block = env_file_parse_plain(path, text, &arena, true, import->diagnostics);
    VEC_EACH (line, &block) {
        struct buf assignment = {0}, error = {0};
        if (expand_text(line->value, scope, &assignment, &error))
            scope_put(scope, buf_text(&assignment), RANK_FILE);
        else
            report_error(import->diagnostics, line->origin, "%s", buf_text(&error));
        buf_free(&assignment);
        buf_free(&error);
    }
    arena_free(&arena);
    free(text);
}
