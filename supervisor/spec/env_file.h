/* Files of NAME=VALUE lines, as dotenv or as foreman reads them. */
#ifndef SPEC_ENV_FILE_H
#define SPEC_ENV_FILE_H

#include "base/buf.h"
#include "spec/arena.h"
#include "spec/diagnostics.h"

/* What an `env` key would hold, not yet expanded. */
struct env_line {
    const char *value;
    struct origin origin;
};

struct env_block {
    const struct env_line *items;
    size_t count;
};

/* Overwrites `text`. The result lives in `arena`, and `path` must last as long. */
struct env_block env_file_parse(const char *path, char *text, struct arena *arena,
                                struct diagnostics *diagnostics);

/* The same with foreman's values, in which nothing expands; it may warn where something would. */
struct env_block env_file_parse_plain(const char *path, char *text, struct arena *arena,
                                      bool warns_of_variables, struct diagnostics *diagnostics);

/* Whether that many bytes of `name` may name a variable. */
bool is_env_name(const char *name, size_t length);

#endif
