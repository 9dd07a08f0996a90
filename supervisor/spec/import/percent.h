/* supervisord's %(NAME)s, which is Python's formatting with a dictionary. */
#ifndef SPEC_IMPORT_PERCENT_H
#define SPEC_IMPORT_PERCENT_H

#include "base/buf.h"
#include "spec/scope.h"

enum { MAX_FIELD_WIDTH = 4096 };

/* Which variables are left as marks (see shlex.h) instead of being replaced. */
enum keeping { KEEP_ALL, KEEP_SINGLE_WORDS, KEEP_NONE };

/* What the names stand for. The null ones are unknown. */
struct percent_names {
    const char *here, *host_node_name, *program_name, *group_name;
    const char *process_num, *numprocs;
    const struct scope *variables; /* ENV_X; if it has COPPICE_INSTANCE, that is `process_num` */
};

/*
 * Appends the result to `out`, or returns false with the reason in `error`. Each variable that is
 * replaced is set in `replaced`, unless that is null.
 */
bool percent_expand(const char *text, const struct percent_names *names, enum keeping keeping,
                    struct scope *replaced, struct buf *out, struct buf *error);

#endif
