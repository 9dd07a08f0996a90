/* Other tools' files, rewritten as native documents. */
#ifndef SPEC_IMPORT_IMPORT_H
#define SPEC_IMPORT_IMPORT_H

#include "spec/document.h"
#include "spec/scope.h"

struct import {
    struct document *document;
    const struct dialect *dialect;
    const struct scope *environment; /* Coppice's own */
    struct diagnostics *diagnostics;
};

/* By the file's name, or else by its sections. Never FORMAT_UNKNOWN. */
enum config_format format_detect(const char *path, const char *text);

/* These overwrite `text`, which is that of the document's own file. */
void import_supervisord(const struct import *import, char *text);
void import_procfile(const struct import *import, char *text);

/* The nearest name that a section may have, with a warning if that differs. It is the document's.
 */
NEVER_NULL const char *import_name(const struct import *import, const char *name,
                                   struct origin origin);

/* Adds a key whose value is already in native syntax. */
NEVER_NULL struct entry *import_entry(const struct import *import, struct raw_section *section,
                                      const char *key, struct origin origin, const char *format,
                                      ...) PRINTF_LIKE(5, 6);

/* Reads a file with foreman's values into `scope`. `path` must last as long as the document. */
void import_variables(const struct import *import, const char *path, struct scope *scope);

/* Adds a paragraph to the comment that ends the converted file. */
void import_note(const struct import *import, const char *format, ...) PRINTF_LIKE(2, 3);

/* Sets the SUPERVISOR_* variables of the process that Coppice calls `name`. */
void supervisord_identify(const struct section *section, const char *name, struct scope *scope);

#endif
