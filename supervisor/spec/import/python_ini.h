/*
 * Ini files as Python's configparser reads them for supervisord. inih cannot be made to: here it is
 * depth of indentation that continues a value, and sections merge across files.
 */
#ifndef SPEC_IMPORT_PYTHON_INI_H
#define SPEC_IMPORT_PYTHON_INI_H

#include "base/bytes.h"
#include "spec/document.h"

struct ini_option {
    const char *key; /* lower case */
    const char *value;
    const char *here; /* the directory of its file */
    struct origin origin;
    struct comments comments;
};

struct ini_section {
    const char *kind, *name; /* the kind is in lower case; the name may be null */
    const char *header;
    struct origin origin;
    struct comments comments;
    VEC(struct ini_option *) options;
    struct table by_key;
};

/* Set `arena`, which holds all that is read, and zero the rest. */
struct ini {
    struct arena *arena;
    VEC(struct ini_section *) sections;
    struct table by_header;
    struct ini_section defaults;
};

/* Adds a file to what has been read. Overwrites `text`; `path` and `here` must last. */
void ini_read(struct ini *ini, const char *path, const char *here, char *text,
              struct diagnostics *diagnostics);
/* Sets a key, whatever the files said. */
void ini_override(struct ini *ini, const char *header, const char *key, const char *value);
/* Falls back on [DEFAULT]. Null if neither has the key, or `section` is null. */
const struct ini_option *ini_find(const struct ini *ini, const struct ini_section *section,
                                  const char *key);
/* Appends a section as records of base/record.h, from which ini_restore() adds it again. */
void ini_save(const struct ini_section *section, struct buf *out);
void ini_restore(struct ini *ini, struct bytes records);
void ini_free(struct ini *ini);

#endif
