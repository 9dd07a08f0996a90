/* From a file to a spec. */
#ifndef SPEC_LOAD_H
#define SPEC_LOAD_H

#include "base/bytes.h"
#include "spec/diagnostics.h"
#include "spec/spec.h"

#define FORMAT_CHOICES "native, supervisord or procfile"

/*
 * Reads the file, its includes and its env files. `environment` is like `environ`, may be null, and
 * is copied. Returns null if there is any error. There may be warnings either way.
 */
struct spec *spec_load(const char *path, struct dialect dialect, char *const *environment,
                       struct diagnostics *diagnostics);

/* For `check`. Also appends the config to `native`, unless that is null, as one native file. */
struct spec *spec_examine(const char *path, struct dialect dialect, char *const *environment,
                          struct diagnostics *diagnostics, struct buf *native);

/* What the load read, from which the same spec can be had again without touching a file. */
struct bytes spec_transcript(const struct spec *spec);
struct spec *spec_load_again(struct bytes transcript, char *const *environment,
                             struct diagnostics *diagnostics);

/* What the files of `running` say now. A supervisord file's processes keep their names. */
struct spec *spec_reload(const struct spec *running, char *const *environment,
                         struct diagnostics *diagnostics);

/* The same as `running`, but for a patch of spec/import/manifest.h. A new load forgets patches. */
struct spec *spec_load_patched(const struct spec *running, struct bytes patch,
                               char *const *environment, struct diagnostics *diagnostics);

/* Takes the value of --format. Returns false if it is not one of FORMAT_CHOICES. */
bool format_from_name(const char *name, enum config_format *format);
/* Takes a value of --env-file, and returns the dialect's `env_files`, which lives in `list`. */
const char *env_files_add(struct buf *list, const char *path);

/*
 * As if `text` were in the file at `path`, which need not exist. Does not look for programs,
 * directories or users, so it is quick enough for tests that load thousands.
 */
struct spec *spec_load_text(const char *path, const char *text, char *const *environment,
                            struct diagnostics *diagnostics);

/*
 * The first file or `include` pattern of the spec that would read differently now, or null.
 * Reads the files, but parses nothing.
 */
const char *spec_changed_file(const struct spec *spec);

#endif
