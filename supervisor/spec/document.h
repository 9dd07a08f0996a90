/*
 * A config as written: sections of keys and values, with nothing expanded or checked. The reader
 * yields one, and so can an importer of another tool's files.
 */
#ifndef SPEC_DOCUMENT_H
#define SPEC_DOCUMENT_H

#include "spec/files.h"

/* Either may be null. Both keep their `;` or `#`. */
struct comments {
    const char *above; /* whole lines, each with its newline */
    const char *beside;
};

struct entry {
    const char *key;   /* folded */
    const char *value; /* in native syntax; see words_quote() */
    struct origin origin;
    struct comments comments;
};

struct raw_section {
    const char *kind;      /* folded */
    const char *name;      /* null if the header has none */
    const char *directory; /* where its relative paths start */
    struct origin origin;
    struct comments comments;
    VEC(struct entry) entries;
    /* A native file cannot say these, so a section in dialogue is not printed. */
    enum tie tie;
    const char *server_url;          /* for $SUPERVISOR_SERVER_URL, or null */
    bool inherits_directory;         /* see struct templates */
    const struct raw_section *group; /* once the builder has found it */
};

struct document {
    const char *path; /* as the user gave it */
    const char *directory;
    struct dialect dialect;
    enum config_format format;
    VEC(struct raw_section *) sections;
    const char *last_comment;
    const char *manifest; /* these two as in a spec */
    bool has_companion;
    struct config_files sources;
    struct arena arena;
};

void document_init(struct document *document, const char *path);
void document_free(struct document *document);

/* These copy their arguments, but for the file's name, which must last as long as the document. */
NEVER_NULL struct raw_section *document_add_section(struct document *document, const char *kind,
                                                    const char *name, struct origin origin);
/* The result is valid until the section's next entry. */
NEVER_NULL struct entry *document_add_entry(struct document *document, struct raw_section *section,
                                            const char *key, const char *value,
                                            struct origin origin);

/* The first entry with that key, or null. It too is valid until the section's next entry. */
const struct entry *raw_find(const struct raw_section *section, const char *key);
/* The same, or else that of the nearest group which has one. */
const struct entry *raw_find_above(const struct raw_section *section, const char *key);

/* Appends it as one native file, which means the same when saved beside the original. */
void document_print(const struct document *document, struct buf *out);

#endif
