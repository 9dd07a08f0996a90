/* The keys that say where the rest of a native config is: `include` and `relative_to`. */
#ifndef SPEC_INCLUDE_H
#define SPEC_INCLUDE_H

#include "spec/document.h"

/* Reads the files that the document includes, and settles each section's directory. */
void follow_includes(struct document *document, char *const *environment,
                     struct diagnostics *diagnostics);

#endif
