/* One process of a [program:NAME], [fcgi-program:NAME] or [eventlistener:NAME], as native keys. */
#ifndef SPEC_IMPORT_PROGRAM_H
#define SPEC_IMPORT_PROGRAM_H

#include "spec/import/manifest.h"

struct instance {
    const struct ini_section *program;
    const char *group_name;
    int64_t number, count;
    bool has_socket, is_listener;
    bool is_routee; /* $COPPICE_INSTANCE may stand for its number */
};

/* Both last as the document does. */
struct converted {
    const char *name;        /* what supervisord calls it */
    const char *description; /* for the manifest */
};

/* Adds its keys to `out`. */
struct converted convert_process(struct conversion *conversion, const struct instance *instance,
                                 struct raw_section *out);

/* For program.c. */
struct log_files put_logs(struct reading *reading, const char *process_name,
                          struct raw_section *out);
/* A marked path that leads to the same place from the config's directory. */
NEVER_NULL const char *place_path(struct reading *reading, struct word path);

#endif
