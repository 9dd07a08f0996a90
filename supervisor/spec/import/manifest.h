/*
 * What a supervisord file says beyond the tree itself, for the programs that speak supervisord's
 * protocols. It is records of base/record.h, with every default filled in:
 *
 *     supervisord ...      one, first
 *     server ...           each [unix_http_server] and [inet_http_server]
 *     group ...            in order of priority. Its `source` has the sections that make it.
 *     process ...          each of that group's, in order: Coppice's name for it, and its files
 *     settings ...         and its keys
 *
 * A patch adds and removes single groups, whatever the file says by then. It is records too:
 *
 *     clear                removes every group
 *     group name source    replaces that group; with no `source`, removes it. Its
 *                          `naming` is added here, and kept.
 */
#ifndef SPEC_IMPORT_MANIFEST_H
#define SPEC_IMPORT_MANIFEST_H

#include "base/bytes.h"
#include "spec/import/options.h"

#define PATCH_NOTE "patch" /* what a transcript keeps it under */

/* Begins the conversion's manifest, and sets its `server_url`. */
void manifest_add_daemon(struct conversion *conversion);
/* The keys of an [eventlistener:NAME] that concern its pool, for the record that `out` ends with.
 */
void manifest_put_pool(struct conversion *conversion, const struct ini_section *section,
                       struct buf *out);

/* Where a process's logs are: each as the file has it, or null unless it is a file. */
struct log_files {
    const char *out, *err;
};

/* The end of its `process` record, and its `settings`. The text lasts as the document does. */
NEVER_NULL const char *manifest_describe_process(struct reading *reading, struct log_files logs);

/* What Coppice calls an added group. Its names must be free, as to rename another restarts it. */
enum naming {
    NAMING_PLAIN,     /* as if it were alone in the file */
    NAMING_QUALIFIED, /* its processes are GROUP:NAME */
    NAMING_APART,     /* and it is GROUP: */
};

/* Appends one patch that does what both do. The groups of `later` get that naming. */
void patches_join(struct bytes earlier, struct bytes later, enum naming naming, struct buf *out);

#endif
