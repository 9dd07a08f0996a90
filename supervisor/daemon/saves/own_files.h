/* The files that the tree itself writes. To watch them would be to restart without end. */
#ifndef DAEMON_SAVES_OWN_FILES_H
#define DAEMON_SAVES_OWN_FILES_H

#include "daemon/daemon.h"

struct own_files;

NEVER_NULL struct own_files *own_files_list(struct daemon *daemon);
/* However the way to it is spelt; a rotated log or a database's journal too. For any thread. */
bool own_files_have(const struct own_files *files, const char *path);
void own_files_free(struct own_files *files);

#endif
