/* One process of a [program:NAME] or [fcgi-program:NAME], as native keys. */
#ifndef SPEC_IMPORT_PROGRAM_H
#define SPEC_IMPORT_PROGRAM_H

#include "spec/import/options.h"

struct instance {
    const struct ini_section *program;
    const char *group_name;
    int64_t number, count;
    bool has_socket;
    bool is_routee; /* $COPPICE_INSTANCE may stand for its number */
};

/* Adds its keys to `out`. Returns what supervisord calls it, which lasts as the document does. */
NEVER_NULL const char *convert_process(struct conversion *conversion,
                                       const struct instance *instance, struct raw_section *out);

/* For program.c. */
void put_logs(struct reading *reading, const char *process_name, struct raw_section *out);
/* A marked path that leads to the same place from the config's directory. */
NEVER_NULL const char *place_path(struct reading *reading, struct word path);

#endif
