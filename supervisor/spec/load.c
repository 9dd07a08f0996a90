#include "spec/load.h"

#include <malloc.h>

#include "spec/builder.h"
#include "spec/include.h"
#include "spec/reader.h"

/* Frees `text`, which is null if the file could not be read. */
static struct spec *load(struct document *document, char *text, char *const *environment,
                         struct diagnostics *diagnostics, bool look_at_host)
{
    if (!text)
        return NULL;
    read_native(document, document->path, text, diagnostics);
    free(text);
    /* A reload must not take a file that is half saved for an order to stop everything. */
    if (!document->sections.count && !diagnostics->errors)
        report_error(diagnostics, (struct origin){document->path, 0},
                     "this file has no sections; start with [worker:NAME] and `command = ...`");
    follow_includes(document, environment, diagnostics);
    return spec_build(document, environment, diagnostics, look_at_host);
}

struct spec *spec_load_and_print(const char *path, char *const *environment,
                                 struct diagnostics *diagnostics, struct buf *native)
{
    struct document document;
    document_init(&document, path);
    char *text = sources_read(&document.sources, path, (struct origin){path, 0}, diagnostics);
    struct spec *spec = load(&document, text, environment, diagnostics, true);
    if (spec && native)
        document_print(&document, native);
    document_free(&document);
    /* What parsing used lies between the spec's own chunks, where free() alone would keep it. */
    malloc_trim(0);
    return spec;
}

struct spec *spec_load(const char *path, char *const *environment, struct diagnostics *diagnostics)
{
    return spec_load_and_print(path, environment, diagnostics, NULL);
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
