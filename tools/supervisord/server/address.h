/* The listening socket of one [unix_http_server] or [inet_http_server]. */
#ifndef SUPERVISORD_SERVER_ADDRESS_H
#define SUPERVISORD_SERVER_ADDRESS_H

#include <sys/types.h>

#include "supervisord/config.h"

/* The file that it made, if any. */
struct socket_file {
    char *path;
    ino_t inode;
};

/* Takes a `server` record. Gives a non-blocking descriptor; or -1, with the reason and the remedy.
 */
int address_listen(const struct config *config, const struct record *server,
                   struct socket_file *file, struct buf *error);
/* Leaves the path alone if it is another's by now. */
void socket_file_remove(struct socket_file *file);

#endif
