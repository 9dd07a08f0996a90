/* The REGEX of `ready = log:REGEX`, as people write it. */
#ifndef SPEC_EXPRESSION_H
#define SPEC_EXPRESSION_H

#include <stdbool.h>

#include "base/buf.h"

enum {
    MAX_PATTERN_BYTES = 1024,
    MAX_PATTERN_REPEATS = 4096,
    MAX_PATTERN_EMPTIES = 24, /* anchors, and groups that can match nothing */
};

/*
 * Appends it as regcomp() wants it, with its parentheses paired. Returns false, with the reason in
 * `error`, if it is malformed or would cost regcomp() minutes or gigabytes.
 */
bool expression_translate(const char *written, struct buf *out, struct buf *error);

#endif
