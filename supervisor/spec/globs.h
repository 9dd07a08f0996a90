/* The values of `watch` and `watch_ignore`. */
#ifndef SPEC_GLOBS_H
#define SPEC_GLOBS_H

#include "base/glob.h"
#include "spec/values.h"

/* Of one key in one section, with each choice in braces counted. */
enum { MAX_GLOBS = 256 };

/* Adds a line's patterns. With `names_float`, one with no slash matches at any depth. */
void globs_read(const char *value, bool names_float, const struct setting_place *place,
                struct glob_list *list);

#endif
