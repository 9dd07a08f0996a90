/* The other end of a connection to a server on this machine. */
#ifndef OS_ACCEPTED_H
#define OS_ACCEPTED_H

#include <stdint.h>

/* The inode of the server's socket. 0 until it has accepted, after it has closed, or if unknown. */
uint32_t accepted_inode(int client_fd);

#endif
