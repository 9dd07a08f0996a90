/* The syntax of a native file. */
#ifndef SPEC_READER_H
#define SPEC_READER_H

#include "spec/document.h"

/* Adds the sections in `text`, which it overwrites. `path` must last as long as the document. */
void read_native(struct document *document, const char *path, char *text,
                 struct diagnostics *diagnostics);

#endif
