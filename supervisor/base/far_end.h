/* The socket at the other end of a connection within this network namespace, as the kernel knows
 * it. */
#ifndef BASE_FAR_END_H
#define BASE_FAR_END_H

#include <stdint.h>
#include <sys/types.h>

struct far_end {
    uint32_t inode; /* 0 until it has been accepted, after it has closed, or if unknown */
    uid_t uid;      /* of its owner; -1 with no inode, and for any but TCP */
};

struct far_end far_end_of(int fd);

#endif
