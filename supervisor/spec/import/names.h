/*
 * What Coppice calls supervisord's groups and processes. There a process's name need be unique only
 * in its group. Here all names are, and to change one restarts what has it.
 */
#ifndef SPEC_IMPORT_NAMES_H
#define SPEC_IMPORT_NAMES_H

#include "spec/import/program.h"

#define NAMES_NOTE "names" /* what a transcript keeps the names in use under */

struct group_member {
    struct converted theirs;
    const char *name; /* theirs, as far as a section may have it */
    const char *node; /* what it is called here */
    int64_t priority;
    size_t position;
    struct raw_section keys;
};

enum group_form { AS_GROUP, AS_WORKER, AS_POOL };

/* To supervisord, a program that no [group:NAME] lists is a group too. */
struct group {
    const struct ini_section *section;
    struct ini ini; /* borrowed: the file's, or that of the patch which added it */
    const char *name, *node;
    int64_t priority;
    enum group_form form;
    bool has_routee_keys;
    VEC(struct group_member) members;
    struct buf source, record; /* for the manifest */
};

typedef VEC(struct group) group_list;

/*
 * Sets every `node`. What `in_use` has a name for keeps it, and the rest give way, for which a
 * worker or pool may become AS_GROUP.
 */
void names_assign(group_list *groups, struct bytes in_use, struct arena *arena);
/* Appends the `in_use` for a load that follows the one which made that manifest. */
void names_in_manifest(struct bytes manifest, struct buf *out);

#endif
