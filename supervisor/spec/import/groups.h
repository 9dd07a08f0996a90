/* supervisord's groups of processes, as native sections. */
#ifndef SPEC_IMPORT_GROUPS_H
#define SPEC_IMPORT_GROUPS_H

#include "spec/import/options.h"

/* Adds a section for each group and process, and their order to `root`. */
void convert_groups(struct conversion *conversion, struct raw_section *root);

#endif
