#include "error.h"

#include <stdarg.h>
#include <stdio.h>

#include "coppice.h"

enum { MAX_ERROR_TEXT = 1024 };

static _Thread_local char last_error[MAX_ERROR_TEXT];

const char *coppice_error(void)
{
    return last_error;
}

int error_set(int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(last_error, sizeof last_error, format, args);
    va_end(args);
    return code;
}

void error_print(const char *format, ...)
{
    char text[MAX_ERROR_TEXT];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    fprintf(stderr, "libcoppice: %s\n", text);
}
