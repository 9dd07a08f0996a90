/* Paths as text. No link is followed. */
#ifndef BASE_PATH_H
#define BASE_PATH_H

#include "base/alloc.h"

/* What follows `directory` in `path`, which is empty or starts with a slash; or null. */
const char *path_below(const char *directory, const char *path);

/* A copy to free, which is absolute unless the current directory is gone. It has a slash. */
NEVER_NULL char *path_from_here(const char *path);

#endif
