#include "spec/load.h"

#include <malloc.h>
#include <sys/resource.h>

#include "base/record.h"
#include "spec/builder.h"
#include "spec/characters.h"
#include "spec/import/import.h"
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
                         struct diagnostics *diagnostics, struct diagnostics *omissions)
{
    struct rlimit files;
    if (!document->dialect.file_limit && !getrlimit(RLIMIT_NOFILE, &files))
        document->dialect.file_limit = files.rlim_cur;
    struct scope scope = {0};
    scope_inherit(&scope, environment);
    struct import import = {document, &document->dialect, &scope, diagnostics, omissions};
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
    struct diagnostics omissions = {0};
    const struct dialect *dialect = &document->dialect;
    document->format = dialect->format ? dialect->format : format_detect(document->path, text);
    if (dialect->formation && document->format != FORMAT_PROCFILE)
        report_error(
            diagnostics, (struct origin){document->path, 0},
            "-m is for a Procfile, and this is not one; remove it, or add --format procfile");
    if (document->format == FORMAT_NATIVE)
        read_with_includes(document, text, environment, diagnostics);
    else
        read_foreign(document, text, environment, diagnostics, &omissions);
    free(text);
    struct spec *spec = spec_build(document, environment, diagnostics, look_at_host);
    VEC_EACH (omission, &omissions.list)
        report_error(diagnostics, (struct origin){omission->file, omission->line}, "%s",
                     omission->text);
    diagnostics_free(&omissions);
    return spec;
}

static struct spec *only_if_whole(struct spec *spec, const struct diagnostics *diagnostics)
{
    if (!diagnostics->errors)
        return spec;
    spec_release(spec);
    return NULL;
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
    {0},
};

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
        document_print(&document, native);

    struct buf records = {0};
    record_begin(&records, "load");
    record_put_text(&records, "path", path);
    record_put_text(&records, "formation", dialect.formation);
    record_put_fields(&records, dialect_fields, &document.dialect);
    record_end(&records);
    transcript_end(&records);
    if (spec)
        buf_append(&storage_of(spec)->transcript, records.data, records.length);
    buf_free(&records);
    document_free(&document);
    /* What parsing used lies between the spec's own chunks, where free() alone would keep it. */
    malloc_trim(0);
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
    dialect.formation = formation;
    struct spec *spec = examine(path, dialect, transcript, environment, diagnostics, NULL);
    free(formation);
    free(path);
    return only_if_whole(spec, diagnostics);
}

struct spec *spec_load(const char *path, struct dialect dialect, char *const *environment,
                       struct diagnostics *diagnostics)
{
    return only_if_whole(spec_examine(path, dialect, environment, diagnostics, NULL), diagnostics);
}

struct spec *spec_load_text(const char *path, const char *text, char *const *environment,
                            struct diagnostics *diagnostics)
{
    struct document document;
    document_init(&document, path);
    struct spec *spec = load(&document, text_from_bytes(text, strlen(text), path, diagnostics),
                             environment, diagnostics, false);
    document_free(&document);
    return only_if_whole(spec, diagnostics);
}
