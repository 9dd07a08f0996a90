/* Patterns for paths, in which ** stands for any number of directories. */
#ifndef BASE_GLOB_H
#define BASE_GLOB_H

#include <stdbool.h>
#include <stddef.h>

enum { MAX_GLOB_PARTS = 60 };

struct glob {
    const char *top; /* a directory, taken as it is spelt; "" for the root */
    char **parts;    /* one for each name below it, as for fnmatch(); null-terminated */
};

struct glob_list {
    const struct glob *items;
    size_t count;
};

enum glob_fit {
    GLOB_MISSES,
    GLOB_LEADS,  /* something below it may match */
    GLOB_MATCHES /* it does, or a directory above it does */
};

/* The best fit. With `is_choosy`, wildcards pass over hidden names, packages and scratch files. */
enum glob_fit globs_fit(struct glob_list globs, const char *path, bool is_choosy);
bool globs_equal(struct glob_list a, struct glob_list b);

#endif
