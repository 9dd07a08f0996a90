/*
 * A user's private directory for sockets and locks. It follows from the user id alone, so that
 * cron, ssh and a service agree on it; $COPPICE_RUNTIME_DIR replaces it.
 */
#ifndef WIRE_RUNTIME_H
#define WIRE_RUNTIME_H

#include <sys/types.h>

#include "base/buf.h"
#include "base/vec.h"

/* Only root can make it, for itself or, as systemd's RuntimeDirectory does, for a service. */
#define SYSTEM_RUNTIME_DIRECTORY "/run/coppice"

/* Owns its strings: free it with VEC_FREE_ALL(). */
typedef VEC(char *) path_list;

/* Appends the runtime directories that exist and are private to `user`, the preferred one first. */
void runtime_directories(uid_t user, path_list *found);

/* This user's directory, made if need be. Null, with the reason, if nowhere can be written. */
char *runtime_directory_make(struct buf *error);

/* DIRECTORY/HASH followed by `suffix`, where HASH stands for a config file's real path. */
NEVER_NULL char *runtime_path(const char *directory, const char *config, const char *suffix);

/* Appends the path of each file in the directory that has the suffix. */
void runtime_list(const char *directory, const char *suffix, path_list *paths);

/* Appends the socket of each tree that was started on a path which now leads to `real_config`. */
void runtime_list_aliased(const char *directory, const char *real_config, path_list *sockets);

/* The suffix of a tree's socket, or of the symbolic link to it if it is elsewhere. */
#define SOCKET_SUFFIX ".sock"
/*
 * Beside it, a link to the config file as it was named. When a deploy moves a link on that path,
 * the file's real path changes under the running tree, and this is how a client can tell.
 */
#define ALIAS_SUFFIX ".file"

#endif
