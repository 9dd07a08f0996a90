/* Files of NAME=VALUE lines, as dotenv reads them. */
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

/* Appends the assignment with each $ as plain text. Returns whether that changed its meaning. */
bool env_protect_dollars(const char *native, struct buf *out);
/* A copy in which nothing expands. */
struct env_block env_block_as_plain(struct env_block block, struct arena *arena);

/* Whether that many bytes of `name` may name a variable. */
bool is_env_name(const char *name, size_t length);

#endif
