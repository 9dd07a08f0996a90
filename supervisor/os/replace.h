/* Gives a file new contents, so that a reader or a crash finds all of the old or all of the new. */
#ifndef OS_REPLACE_H
#define OS_REPLACE_H

#include <stdbool.h>

#include "base/bytes.h"

/*
 * Returns 0 or an errno. Only its owner may read it. Without `syncs` it is quick, but a power cut
 * may leave it empty.
 */
int replace_file(const char *path, struct bytes text, bool syncs);

#endif
