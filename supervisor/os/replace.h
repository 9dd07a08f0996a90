/* Gives a file new contents, so that a reader or a crash finds all of the old or all of the new. */
#ifndef OS_REPLACE_H
#define OS_REPLACE_H

#include <stdbool.h>

#include "base/bytes.h"

/* These return 0 or an errno. */
int write_all(int fd, struct bytes text);
/* Only its owner may read it. Without `syncs` it is quick, but a power cut may leave it empty. */
int replace_file(const char *path, struct bytes text, bool syncs);

#endif
