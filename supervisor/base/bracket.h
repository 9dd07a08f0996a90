/* The [...] of a regular expression, in a config or on a command line. */
#ifndef BASE_BRACKET_H
#define BASE_BRACKET_H

#include "base/buf.h"

/* `at` is the [. Returns what follows its ], or the end of the text. */
const char *bracket_skip(const char *at);

/* The same, and appends it as regcomp() wants it, which would take \d for a \ and a d. */
const char *bracket_translate(const char *at, struct buf *out);

#endif
