/* The two ways in which supervisord has Python's shlex split a value. */
#ifndef SPEC_IMPORT_SHLEX_H
#define SPEC_IMPORT_SHLEX_H

#include "base/vec.h"
#include "spec/arena.h"

/* Bytes that no UTF-8 text has. Around a name, they stand for that variable's value in a word. */
#define MARK_OPEN "\xff"
#define MARK_CLOSE "\xfe"

struct split {
    VEC(const char *) words;
    const char *error;
    const char *warning; /* about text that supervisord passes over */
};

/* The words live in `arena`. */
typedef void splitter(const char *text, struct arena *arena, struct split *split);

/* A command: quotes and backslashes work nearly as in a shell, and nothing else is special. */
splitter split_command;
/* `environment`: gives names and values in turn. */
splitter split_assignments;
/* Gives the text as one word. */
splitter split_never;

#endif
