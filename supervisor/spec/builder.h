/* The passes that turn a document into a spec. Each reports what it finds and carries on. */
#ifndef SPEC_BUILDER_H
#define SPEC_BUILDER_H

#include "spec/keys.h"
#include "spec/storage.h"
#include "spec/values.h"

/* A section while it is being built. */
struct draft {
    struct section *section;
    const struct raw_section *raw;
    bool has_unknown_messaging; /* its `routing`, `protocol` or `size` is bad */
    size_t mark;                /* for a pass's own use */
};

struct builder {
    struct document *document;
    struct diagnostics *diagnostics;
    struct spec_storage *storage;
    VEC(struct draft) drafts; /* by section->index */
    struct table env_files;   /* path to struct env_block */
    size_t last_mark;
    struct buf header;
};

/* The spec, or null if `diagnostics` holds any error. */
struct spec *spec_build(struct document *document, char *const *environment,
                        struct diagnostics *diagnostics, bool look_at_host);

/* The section's header, valid until the next call. */
const char *draft_header(struct builder *builder, const struct draft *draft);
/* The line of that key, or else the section's. */
struct origin draft_origin(const struct draft *draft, const char *key);
/* Reports and clears `error`, if it holds anything. */
void report_entry(struct builder *builder, const struct entry *entry, struct buf *error);
/* The section with that name, or null after an error. */
const struct section *find_named(struct builder *builder, const struct entry *entry,
                                 const char *name);

/* outline.c: makes a draft of each section, and gives it its parent and members. */
void build_outline(struct builder *builder);
/* Whether a section's name may be spelt so. */
bool is_section_name(const char *name);
/* fields.c: reads every key. */
void build_fields(struct builder *builder);
/* relations.c: adds the sections that an entry names to the key's list. */
void read_names(struct builder *builder, const struct draft *draft, const struct key *key,
                const struct scope *scope);
/* relations.c: what can be judged only once every section has its fields. */
void check_relations(struct builder *builder);
/* rules.c: the defaults that follow from other keys, and keys that do not go together. */
void apply_rules(struct builder *builder, const struct draft *draft);
/* cycles.c */
void check_cycles(struct builder *builder);
/* only.c */
void apply_only(struct builder *builder);

#endif
