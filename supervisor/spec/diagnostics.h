/* What is wrong with a config, gathered so that it can all be reported at once. */
#ifndef SPEC_DIAGNOSTICS_H
#define SPEC_DIAGNOSTICS_H

#include "base/vec.h"
#include "spec/spec.h"

/* Of each severity. Any more are only counted. */
enum { MAX_DIAGNOSTICS = 200 };

enum severity { SEVERITY_WARNING, SEVERITY_ERROR };

struct diagnostic {
    enum severity severity;
    char *file;
    unsigned line; /* 0: the file as a whole */
    char *text;
    const char *help;           /* whole lines, or null */
    size_t file_rank, sequence; /* for sorting */
};

/* A zeroed one is empty. */
struct diagnostics {
    VEC(struct diagnostic) list;
    size_t errors, warnings;
};

void report_error(struct diagnostics *diagnostics, struct origin origin, const char *format, ...)
    PRINTF_LIKE(3, 4);
void report_warning(struct diagnostics *diagnostics, struct origin origin, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Lines to show under the last report. They are not copied, and hold no text of the file's. */
void report_help(struct diagnostics *diagnostics, const char *lines);

/*
 * Appends a line for each, in file order and safe for a terminal: "FILE:LINE: TEXT", with
 * "warning: " before the text of a warning.
 */
void diagnostics_render(struct diagnostics *diagnostics, struct buf *out);
void diagnostics_free(struct diagnostics *diagnostics);

#endif
