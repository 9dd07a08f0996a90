/* The plain members that are saved. A key, once released, keeps its meaning. */
#ifndef CORE_SAVED_FIELDS_H
#define CORE_SAVED_FIELDS_H

#include "base/record.h"

extern const struct field tree_fields[], unit_fields[], launch_fields[], fallback_fields[],
    cause_fields[], end_fields[], charge_fields[];

#endif
