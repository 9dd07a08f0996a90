/* The keys that say where the rest of a native config is: `include` and `relative_to`. */
#ifndef SPEC_INCLUDE_H
#define SPEC_INCLUDE_H

#include "spec/document.h"

/* Reads the files that the document includes, and settles each section's directory. */
void follow_includes(struct document *document, char *const *environment,
                     struct diagnostics *diagnostics);

/* Appends the files that a glob matches. A relative one starts at `directory`, which is no glob. */
void include_match(struct document *document, const char *directory, const char *pattern,
                   match_list *paths);
/* An absolute path as messages give the main file, so that it can be opened from the same place. */
const char *include_shown_path(struct document *document, const char *path);

#endif
