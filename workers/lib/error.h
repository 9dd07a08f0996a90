/* How the library reports what went wrong. */
#ifndef LIB_ERROR_H
#define LIB_ERROR_H

#include "base/alloc.h"

/* Sets this thread's coppice_error() and returns `code`, a negative errno value. */
int error_set(int code, const char *format, ...) PRINTF_LIKE(2, 3);
/* Writes a line to stderr, about a failure that has no caller to hear of it. */
void error_print(const char *format, ...) PRINTF_LIKE(1, 2);

#endif
