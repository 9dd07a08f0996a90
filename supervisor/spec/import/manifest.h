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
 *     group name source    replaces that group; with no `source`, removes it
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

/* Appends one patch that does what both do. */
void patches_join(struct bytes earlier, struct bytes later, struct buf *out);

#endif
