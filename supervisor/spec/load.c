#include "spec/load.h"

#include <sys/resource.h>

#include "base/record.h"
#include "spec/builder.h"
#include "spec/characters.h"
#include "spec/import/import.h"
#include "spec/import/names.h"
#include "spec/include.h"
#include "spec/reader.h"
#include "spec/transcript.h"

bool format_from_name(const char *name, enum config_format *format)
{
    *format = is_keyword(name, "native")        ? FORMAT_NATIVE
              : is_keyword(name, "supervisord") ? FORMAT_SUPERVISORD
              : is_keyword(name, "procfile")    ? FORMAT_PROCFILE
                                                : FORMAT_UNKNOWN;
    return *format != FORMAT_UNKNOWN;
}

const char *env_files_add(struct buf *list, const char *path)
{
    char *absolute = path_absolute(path);
    buf_printf(list, "%s\n", absolute);
    free(absolute);
    return buf_text(list);
}

static void read_with_includes(struct document *document, char *text, char *const *environment,
                               struct diagnostics *diagnostics)
{
    read_native(document, document->path, text, diagnostics);
    /* A reload must not take a file that is half saved for an order to stop everything. */
    if (!document->sections.count && !diagnostics->errors)
        report_error(diagnostics, (struct origin){document->path, 0},
                     "this file has no sections; start with [worker:NAME] and `command = ...`");
    follow_includes(document, environment, diagnostics);
}

static void read_foreign(struct document *document, char *text, char *const *environment,
                         struct diagnostics *diagnostics)
{
    struct rlimit files;
    if (!document->dialect.file_limit && !getrlimit(RLIMIT_NOFILE, &files))
        document->dialect.file_limit = files.rlim_cur;
    struct scope scope = {0};
    scope_inherit(&scope, environment);
    struct import import = {document, &document->dialect, &scope, diagnostics};
    char *env_files = xstrdup(document->dialect.env_files ? document->dialect.env_files : "");
    for (char *rest = env_files, *path; (path = next_line(&rest));)
        import_variables(&import, arena_text(&document->arena, path), &scope);
    free(env_files);
    if (document->format == FORMAT_PROCFILE)
        import_procfile(&import, text);
    else
        import_supervisord(&import, text);
    scope_free(&scope);
}

/* Frees `text`, which is null if the file could not be read. */
static struct spec *load(struct document *document, char *text, char *const *environment,
                         struct diagnostics *diagnostics, bool look_at_host)
{
    if (!text)
        return NULL;
    const struct dialect *dialect = &document->dialect;
    document->format = dialect->format ? dialect->format : format_detect(document->path, text);
    if (dialect->formation && document->format != FORMAT_PROCFILE)
        report_error(
            diagnostics, (struct origin){document->path, 0},
            "-m is for a Procfile, and this is not one; remove it, or add --format procfile");
    if (document->format == FORMAT_NATIVE)
        read_with_includes(document, text, environment, diagnostics);
    else
        read_foreign(document, text, environment, diagnostics);
    free(text);
    struct spec *spec = spec_build(document, environment, diagnostics, look_at_host);
    if (spec && document->manifest) {
        spec->manifest = arena_text(&storage_of(spec)->arena, document->manifest);
        spec->has_companion = document->has_companion;
    }
    return spec;
}

static const char *const formats[] = {
    [FORMAT_UNKNOWN] = "any",
    [FORMAT_NATIVE] = "native",
    [FORMAT_SUPERVISORD] = "supervisord",
    [FORMAT_PROCFILE] = "procfile",
};

static const struct field dialect_fields[] = {
    ENUM_FIELD("format", struct dialect, format, formats),
    NUMBER_FIELD("file_limit", struct dialect, file_limit),
    NUMBER_FIELD("stand_in", struct dialect, is_stand_in),
    NUMBER_FIELD("on_terminal", struct dialect, is_on_terminal),
    {0},
};

static void print(const struct document *document, struct buf *native,
                  struct diagnostics *diagnostics)
{
    document_print(document, native);
    VEC_EACH (section, &document->sections)
        if ((*section)->tie == TIE_DIALOGUE && !raw_find(*section, "group"))
            report_warning(diagnostics, (*section)->origin,
                           "a native file has no event listeners, so %s is left out; the comment "
                           "at the end says what replaces it",
                           (*section)->name);
}

static struct spec *examine(const char *path, struct dialect dialect, struct bytes transcript,
                            char *const *environment, struct diagnostics *diagnostics,
                            struct buf *native)
{
    transcript_begin(transcript);
    struct document document;
    document_init(&document, path);
    document.dialect = dialect;
    char *text = sources_read(&document.sources, path, (struct origin){path, 0}, diagnostics);
    struct spec *spec = load(&document, text, environment, diagnostics, true);
    if (spec && native)
        print(&document, native, diagnostics);

    struct buf records = {0};
    record_begin(&records, "load");
    record_put_text(&records, "path", path);
    record_put_text(&records, "formation", dialect.formation);
    record_put_text(&records, "overrides", dialect.overrides);
    record_put_text(&records, "only", dialect.only);
    record_put_text(&records, "env_files", dialect.env_files);
    record_put_fields(&records, dialect_fields, &document.dialect);
    record_end(&records);
    transcript_end(&records);
    if (spec)
        buf_append(&storage_of(spec)->transcript, records.data, records.length);
    buf_free(&records);
    document_free(&document);
    /* What parsing used lies between the spec's own chunks, where free() alone would keep it. */
    return_free_memory();
    return spec;
}

struct spec *spec_examine(const char *path, struct dialect dialect, char *const *environment,
                          struct diagnostics *diagnostics, struct buf *native)
{
    return examine(path, dialect, (struct bytes){0}, environment, diagnostics, native);
}

struct bytes spec_transcript(const struct spec *spec)
{
    return bytes_in(&storage_of(spec)->transcript);
}

struct spec *spec_load_again(struct bytes transcript, char *const *environment,
                             struct diagnostics *diagnostics)
{
    struct record record;
    struct dialect dialect = {0};
    if (!record_next(&transcript, &record) || !record_get_fields(&record, dialect_fields, &dialect))
        return NULL;
    char *path = record_text(&record, "path"), *formation = record_text(&record, "formation");
    char *overrides = record_text(&record, "overrides");
    char *only = record_text(&record, "only"), *env_files = record_text(&record, "env_files");
    dialect.formation = formation;
    dialect.only = only;
    dialect.env_files = env_files;
    dialect.overrides = overrides;
    struct spec *spec = examine(path, dialect, transcript, environment, diagnostics, NULL);
    free(overrides);
    free(env_files);
    free(only);
    free(formation);
    free(path);
    return spec;
}

static void note_names(const struct spec *running, struct buf *transcript)
{
    if (!running->manifest)
        return;
    struct buf names = {0};
    names_in_manifest(bytes_of(running->manifest), &names);
    transcript_put_note(transcript, NAMES_NOTE, bytes_in(&names));
    buf_free(&names);
}

struct spec *spec_reload(const struct spec *running, char *const *environment,
                         struct diagnostics *diagnostics)
{
    struct buf notes = {0};
    note_names(running, &notes);
    struct spec *spec = examine(running->given_path, running->dialect, bytes_in(&notes),
                                environment, diagnostics, NULL);
    buf_free(&notes);
    return spec;
}

struct spec *spec_load_patched(const struct spec *running, struct bytes patch,
                               char *const *environment, struct diagnostics *diagnostics)
{
    struct buf transcript = {0}, joined = {0};
    transcript_begin(spec_transcript(running));
    patches_join(transcript_note(PATCH_NOTE), patch, &joined);
    transcript_end(&transcript);
    buf_clear(&transcript);
    buf_append(&transcript, spec_transcript(running).data, spec_transcript(running).size);
    transcript_put_note(&transcript, PATCH_NOTE, bytes_in(&joined));
    note_names(running, &transcript);
    struct spec *spec = spec_load_again(bytes_in(&transcript), environment, diagnostics);
    buf_free(&transcript);
    buf_free(&joined);
    return spec;
}

struct spec *spec_load(const char *path, struct dialect dialect, char *const *environment,
                       struct diagnostics *diagnostics)
{
    return spec_examine(path, dialect, environment, diagnostics, NULL);
}

struct spec *spec_load_text(const char *path, const char *text, char *const *environment,
                            struct diagnostics *diagnostics)
{
    struct document document;
    document_init(&document, path);
    struct spec *spec = load(&document, text_from_bytes(text, strlen(text), path, diagnostics),
                             environment, diagnostics, false);
    document_free(&document);
    return spec;
}
