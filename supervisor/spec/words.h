/* Quotes, backslashes and variables in a value. */
#ifndef SPEC_WORDS_H
#define SPEC_WORDS_H

#include "base/buf.h"
#include "spec/scope.h"

enum {
    MAX_WORD_BYTES = (128 << 10) - 1, /* Linux's limit for one argument or variable */
    MAX_VALUE_BYTES = 1 << 20,        /* of all its words, once expanded */
    MAX_DEFAULT_DEPTH = 8,            /* ${A:-${B:-...}} */
};

enum splitting {
    SPLIT_NEVER,
    SPLIT_LIST,        /* at commas and blanks; empty words are dropped */
    SPLIT_COMMAND,     /* at blanks; a shell's operators are errors */
    SPLIT_ASSIGNMENTS, /* at blanks, and at a comma that ends a word */
};

/* Walks a value. Set the first three fields and zero the rest. */
struct words {
    const char *rest;
    enum splitting splitting;
    const struct scope *scope;

    struct buf word;
    struct buf error;      /* empty unless the last word was bad */
    bool may_hold_another; /* an assignment such as A=1,B=2 */
    size_t total_bytes;
};

/* The next word, valid until the next call, or null at the end. Look at `error` after each. */
const char *words_next(struct words *words);
void words_free(struct words *words);

/* These return false, and append the reason to `error`, if the value is bad. */
bool expand_text(const char *value, const struct scope *scope, struct buf *out, struct buf *error);

/* Null-terminated words in `arena`, or null. */
char **expand_words(const char *value, enum splitting splitting, const struct scope *scope,
                    struct arena *arena, struct buf *error);

/* Appends a native word that stands for exactly this text, whatever it holds. */
void words_quote(const char *literal, struct buf *out);

#endif
