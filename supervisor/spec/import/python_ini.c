#include "spec/import/python_ini.h"

#include "base/record.h"
#include "spec/characters.h"

struct ini_reader {
    struct ini *ini;
    struct diagnostics *diagnostics;
    struct origin origin;
    const char *here;
    struct ini_section *section;
    struct ini_option *option; /* the one that a deeper line would continue */
    size_t indent;
    struct buf value, above;
    const char *beside;
};

static void lower(char *text)
{
    for (; *text; text++)
        if (*text >= 'A' && *text <= 'Z')
            *text += 'a' - 'A';
}

static struct comments take_comments(struct ini_reader *reader)
{
    struct arena *arena = reader->ini->arena;
    struct comments comments = {
        .above = reader->above.length ? arena_text(arena, buf_text(&reader->above)) : NULL,
        .beside = reader->beside ? arena_text(arena, reader->beside) : NULL,
    };
    buf_clear(&reader->above);
    return comments;
}

/* Settings that are commented out would mean nothing in a native file, nor would their preface. */
static void keep_comment(struct ini_reader *reader, const char *line)
{
    const char *text = line + strspn(line, ";#" BLANKS);
    size_t word = variable_name_length(text);
    if (*text == '[' || (word && *skip_blanks(text + word) == '='))
        buf_clear(&reader->above);
    else
        buf_printf(&reader->above, "%s\n", line);
}

static void finish_option(struct ini_reader *reader)
{
    struct buf *value = &reader->value;
    while (value->length && value->data[value->length - 1] == '\n')
        value->length--;
    if (reader->option)
        reader->option->value = arena_text(reader->ini->arena, buf_text(value));
    reader->option = NULL;
    buf_clear(value);
}

static void open_section(struct ini_reader *reader, char *header)
{
    struct ini *ini = reader->ini;
    struct comments comments = take_comments(reader);
    char *name = header, *kind = trim(strsep(&name, ":"));
    name = name ? trim(name) : NULL;
    lower(kind);
    char *tidy = xasprintf("%s%s%s", kind, name ? ":" : "", name ? name : "");
    reader->section =
        strcmp(tidy, "default") ? table_get_name(&ini->by_header, tidy) : &ini->defaults;
    if (!reader->section) {
        struct ini_section section = {
            .kind = arena_text(ini->arena, kind),
            .name = name ? arena_text(ini->arena, name) : NULL,
            .header = arena_text(ini->arena, tidy),
            .origin = reader->origin,
            .comments = comments,
        };
        reader->section = arena_copy(ini->arena, &section, sizeof section);
        table_put_name(&ini->by_header, section.header, reader->section);
        VEC_PUSH(&ini->sections, reader->section);
    }
    free(tidy);
}

static void open_option(struct ini_reader *reader, char *line)
{
    struct arena *arena = reader->ini->arena;
    char *value = line, *key = trim(strsep(&value, "=:"));
    if (!value || !*key) {
        report_error(reader->diagnostics, reader->origin,
                     "expected `key = value` or [section]; to continue a value, indent the line");
        return;
    }
    lower(key);
    struct ini_option *option = table_get_name(&reader->section->by_key, key);
    if (!option) {
        option = arena_alloc(arena, sizeof *option);
        option->key = arena_text(arena, key);
        table_put_name(&reader->section->by_key, option->key, option);
        VEC_PUSH(&reader->section->options, option);
    } else if (option->origin.file == reader->origin.file &&
               strcmp(option->value, trim(value)) != 0) {
        report_warning(reader->diagnostics, option->origin,
                       "%.80s is set again on line %u, so this line has no effect", key,
                       reader->origin.line);
    }
    *option =
        (struct ini_option){option->key, "", reader->here, reader->origin, take_comments(reader)};
    reader->option = option;
    buf_puts(&reader->value, trim(value));
}

/* Quotes do not protect a ; or # that follows a blank. */
static const char *cut_comment(char *line)
{
    for (char *at = line; *at; at++) {
        if (is_blank(*at) && (at[1] == ';' || at[1] == '#')) {
            *at = '\0';
            return at + 1;
        }
    }
    return NULL;
}

static void read_line(struct ini_reader *reader, char *line)
{
    size_t indent = (size_t)(skip_blanks(line) - line);
    line = trim(line);
    if (*line == ';' || *line == '#') {
        keep_comment(reader, line);
        return;
    }
    reader->beside = cut_comment(line);
    line = trim(line);
    if (!*line || (reader->option && indent > reader->indent)) {
        buf_printf(&reader->value, "\n%s", line);
        return;
    }
    finish_option(reader);
    reader->indent = indent;
    char *end = strrchr(line, ']');
    if (*line == '[' && end && end > line + 1) {
        *end = '\0';
        open_section(reader, line + 1);
    } else if (reader->section) {
        open_option(reader, line);
    } else {
        report_error(reader->diagnostics, reader->origin,
                     "this line is in no section; put [program:NAME] above it, or a ; before it");
    }
}

void ini_read(struct ini *ini, const char *path, const char *here, char *text,
              struct diagnostics *diagnostics)
{
    struct ini_reader reader = {ini, diagnostics, {path, 0}, .here = here};
    for (char *line; (line = next_line(&text));) {
        reader.origin.line++;
        read_line(&reader, line);
    }
    finish_option(&reader);
    buf_free(&reader.value);
    buf_free(&reader.above);
}

void ini_override(struct ini *ini, const char *header, const char *key, const char *value)
{
    struct diagnostics unheard = {0};
    struct ini_reader reader = {ini, &unheard, {"the command line", 0}, .here = "/"};
    char *line = xasprintf("%s=", key);
    open_section(&reader, arena_text(ini->arena, header));
    open_option(&reader, line);
    buf_puts(&reader.value, value);
    finish_option(&reader);
    buf_free(&reader.value);
    diagnostics_free(&unheard);
    free(line);
}

const struct ini_option *ini_find(const struct ini *ini, const struct ini_section *section,
                                  const char *key)
{
    if (!section)
        return NULL;
    const struct ini_option *option = table_get_name(&section->by_key, key);
    return option ? option : table_get_name(&ini->defaults.by_key, key);
}

void ini_save(const struct ini_section *section, struct buf *out)
{
    const char *file = section->origin.file, *here = NULL;
    record_begin(out, "section");
    record_put_text(out, "header", section->header ? section->header : "default");
    record_put_text(out, "file", file);
    record_put_number(out, "line", section->origin.line);
    record_end(out);
    VEC_EACH (it, &section->options) {
        const struct ini_option *option = *it;
        record_begin(out, "option");
        record_put_text(out, "key", option->key);
        record_put_text(out, "value", option->value);
        record_put_text(out, "file", option->origin.file == file ? NULL : option->origin.file);
        record_put_text(out, "here", option->here == here ? NULL : option->here);
        record_put_number(out, "line", option->origin.line);
        record_end(out);
        file = option->origin.file;
        here = option->here;
    }
}

static char *kept_text(struct ini *ini, const struct record *record, const char *key)
{
    struct bytes bytes = record_bytes(record, key);
    char *text = arena_alloc(ini->arena, bytes.size + 1);
    return bytes.size ? memcpy(text, bytes.data, bytes.size) : text;
}

void ini_restore(struct ini *ini, struct bytes records)
{
    struct ini_reader reader = {ini, .origin.file = "", .here = "/"};
    for (struct record record; record_next(&records, &record);) {
        if (record_bytes(&record, "file").data)
            reader.origin.file = kept_text(ini, &record, "file");
        if (record_bytes(&record, "here").data)
            reader.here = kept_text(ini, &record, "here");
        reader.origin.line = (unsigned)record_number(&record, "line");
        if (record_is(&record, "section")) {
            open_section(&reader, kept_text(ini, &record, "header"));
        } else if (reader.section) {
            struct ini_option *option = arena_alloc(ini->arena, sizeof *option);
            *option = (struct ini_option){kept_text(ini, &record, "key"),
                                          kept_text(ini, &record, "value"), reader.here,
                                          .origin = reader.origin};
            table_put_name(&reader.section->by_key, option->key, option);
            VEC_PUSH(&reader.section->options, option);
        }
    }
}

static void free_section(struct ini_section *section)
{
    VEC_FREE(&section->options);
    table_free(&section->by_key);
}

void ini_free(struct ini *ini)
{
    VEC_EACH (section, &ini->sections)
        free_section(*section);
    free_section(&ini->defaults);
    VEC_FREE(&ini->sections);
    table_free(&ini->by_header);
}
