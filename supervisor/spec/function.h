/* `function = FILE:NAME`: which interpreter runs it, and how. */
#ifndef SPEC_FUNCTION_H
#define SPEC_FUNCTION_H

#include "spec/arena.h"

/* Holds the source of workers/python/coppice.py or workers/node/coppice.js. */
#define CARRIER_VARIABLE "COPPICE_CARRIER"

enum language { LANGUAGE_NONE, LANGUAGE_PYTHON, LANGUAGE_JAVASCRIPT };

/* LANGUAGE_NONE unless it is FILE:NAME, with a known ending of FILE and a possible NAME. */
enum language function_language(const char *function);
/* `interpreter` is the words of `command`, or null for the usual one. */
char **function_argv(const char *function, char *const *interpreter, struct arena *arena);

#endif
