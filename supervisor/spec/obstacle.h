/* What this machine lacked, when a config was loaded, for one of its workers to run. */
#ifndef SPEC_OBSTACLE_H
#define SPEC_OBSTACLE_H

#include "spec/spec.h"

struct obstacle {
    const struct section *section;
    const char *key; /* the one that names a missing program, directory or user */
    unsigned line;
    const char *text;
};

struct obstacle_list {
    const struct obstacle *items;
    size_t count;
};

/* Loading has warned of each. */
struct obstacle_list spec_obstacles(const struct spec *spec);

#endif
