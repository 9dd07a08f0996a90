#include "spec/document.h"

#include "base/path.h"
#include "spec/characters.h"
#include "spec/words.h"

enum { PRINT_COLUMNS = 88 };

void document_init(struct document *document, const char *path)
{
    *document = (struct document){0};
    char *absolute = path_absolute(path);
    char *directory = path_directory(absolute);
    document->path = arena_text(&document->arena, path);
    document->directory = arena_text(&document->arena, directory);
    free(directory);
    free(absolute);
}

void document_free(struct document *document)
{
    VEC_EACH (section, &document->sections)
        VEC_FREE(&(*section)->entries);
    VEC_FREE(&document->sections);
    sources_free(&document->sources);
    arena_free(&document->arena);
}

static const char *copy_folded(struct document *document, const char *text)
{
    char *copy = arena_text(&document->arena, text);
    fold(copy);
    return copy;
}

struct raw_section *document_add_section(struct document *document, const char *kind,
                                         const char *name, struct origin origin)
{
    struct raw_section *section = arena_alloc(&document->arena, sizeof *section);
    section->kind = copy_folded(document, kind);
    section->name = name ? arena_text(&document->arena, name) : NULL;
    section->directory = document->directory;
    section->origin = origin;
    VEC_PUSH(&document->sections, section);
    return section;
}

struct entry *document_add_entry(struct document *document, struct raw_section *section,
                                 const char *key, const char *value, struct origin origin)
{
    VEC_PUSH(&section->entries, (struct entry){.key = copy_folded(document, key),
                                               .value = arena_text(&document->arena, value),
                                               .origin = origin});
    return &section->entries.items[section->entries.count - 1];
}

const struct entry *raw_find(const struct raw_section *section, const char *key)
{
    VEC_EACH (entry, &section->entries)
        if (!strcmp(entry->key, key))
            return entry;
    return NULL;
}

static void print_above(const char *comment, struct buf *out)
{
    if (comment)
        buf_puts(out, comment);
}

static void end_line(const char *comment, struct buf *out)
{
    if (comment)
        buf_printf(out, "  %s", comment);
    buf_putc(out, '\n');
}

/* A section that came from another directory takes that along. */
static void print_relative_to(const struct document *document, const struct raw_section *section,
                              struct buf *out)
{
    const char *rest = path_below(document->directory, section->directory);
    buf_puts(out, "relative_to = ");
    words_quote(rest && *rest ? rest + 1 : section->directory, out);
    buf_putc(out, '\n');
}

/* The length of what comes before the next option that is outside quotes and ${...}. */
static size_t until_option(const char *command)
{
    char closer = '\0';
    bool has_escapes = true;
    const char *at = command;
    for (; *at && (closer || at == command || strncmp(at, " -", 2) != 0); at++) {
        if (*at == '\\' && has_escapes && at[1]) {
            at++;
        } else if (closer && *at == closer) {
            closer = '\0';
            has_escapes = true;
        } else if (!closer && *at == '$' && (at[1] == '{' || at[1] == '\'')) {
            closer = *++at == '{' ? '}' : '\'';
        } else if (!closer && (*at == '"' || *at == '\'')) {
            closer = *at;
            has_escapes = closer == '"';
        }
    }
    return (size_t)(at - command);
}

/* A long command is continued between its options. */
static void print_command(const char *command, struct buf *out)
{
    for (size_t column = 0, length; *command; command += length, column += length) {
        length = until_option(command);
        if (column && column + length > PRINT_COLUMNS) {
            buf_puts(out, " \\\n   ");
            column = 0;
        }
        buf_append(out, command, length);
    }
}

static void print_section(const struct document *document, const struct raw_section *section,
                          struct buf *out)
{
    print_above(section->comments.above, out);
    buf_printf(out, "[%s%s%s]", section->kind, section->name ? ":" : "",
               section->name ? section->name : "");
    end_line(section->comments.beside, out);
    if (strcmp(section->directory, document->directory) != 0)
        print_relative_to(document, section, out);
    VEC_EACH (entry, &section->entries) {
        print_above(entry->comments.above, out);
        if (!strcmp(entry->key, "include") || !strcmp(entry->key, "relative_to"))
            continue;
        /* After a space, a leading `;` or `#` would start a comment. */
        bool is_spaced = *entry->value && !strchr(";#", *entry->value);
        buf_printf(out, "%s =%s", entry->key, is_spaced ? " " : "");
        if (!strcmp(entry->key, "command"))
            print_command(entry->value, out);
        else
            buf_puts(out, entry->value);
        end_line(entry->comments.beside, out);
    }
}

void document_print(const struct document *document, struct buf *out)
{
    VEC_EACH (section, &document->sections) {
        if ((*section)->tie == TIE_DIALOGUE)
            continue;
        if (section != document->sections.items)
            buf_putc(out, '\n');
        print_section(document, *section, out);
    }
    if (document->last_comment)
        buf_printf(out, "\n%s", document->last_comment);
}

const struct entry *raw_find_above(const struct raw_section *section, const char *key)
{
    const struct entry *entry = NULL;
    for (; section && !entry; section = section->group)
        entry = raw_find(section, key);
    return entry;
}
