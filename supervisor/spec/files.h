/* The text files of a config and the paths in it: all that loading asks of the machine. */
#ifndef SPEC_FILES_H
#define SPEC_FILES_H

#include "spec/arena.h"
#include "spec/diagnostics.h"

enum {
    MAX_FILE_BYTES = 16 << 20,
    MAX_CONFIG_BYTES = 64 << 20, /* of all its files together */
    MAX_LINE_BYTES = 256 << 10,  /* with its continuations */
    MAX_FILES = 25000,
};

/* The files read so far. A zeroed one is empty. */
struct config_files {
    struct arena arena;
    VEC(struct source_file) files, patterns;
    size_t bytes;
};

/*
 * The file's text, which the caller frees: UTF-8 with no byte-order mark, and '\n' between lines.
 * Returns null after an error, which is placed at `wanted_by` if the file cannot be read at all.
 */
char *sources_read(struct config_files *sources, const char *path, struct origin wanted_by,
                   struct diagnostics *diagnostics);
/* The same for bytes that are already in memory. */
char *text_from_bytes(const char *bytes, size_t size, const char *path,
                      struct diagnostics *diagnostics);

typedef VEC(const char *) match_list;

/* Appends the files that an absolute glob matches, sorted by bytes. They live in `sources`. */
void sources_glob(struct config_files *sources, const char *pattern, match_list *paths);
void sources_free(struct config_files *sources);

/* Cuts the next line off `*rest`; null at the end. */
char *next_line(char **rest);

/* Each returns a string to free. A path with no "." parts or doubled slashes, from `directory`. */
NEVER_NULL char *path_join(const char *directory, const char *path);
/* These two keep symbolic links, so that a path follows a `current` to each new release. */
NEVER_NULL char *path_absolute(const char *path);
NEVER_NULL char *path_directory(const char *path);
/* With every link resolved; or as it is, if it leads nowhere. */
NEVER_NULL char *path_real(const char *path);

/* The st_mode of what it leads to, or a negative errno. */
int path_mode(const char *path);
uint64_t usable_cpus(void);

/* Fills an empty buffer with a regular file, or else with why it cannot be read. */
bool file_read_bytes(const char *path, struct buf *bytes);

#endif
