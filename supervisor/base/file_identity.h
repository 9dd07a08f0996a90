/* Tells a file from all others, whatever it is called and whoever looks at it. */
#ifndef BASE_FILE_IDENTITY_H
#define BASE_FILE_IDENTITY_H

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#ifndef STATX_BTIME
#include <linux/stat.h>
#endif

#include "base/hash.h"

/* With its birth, since a rotation gives the oldest file's inode to the newest. Never 0. */
static inline uint64_t file_identity(int fd)
{
    struct statx status = {0};
    struct stat plain;
    if (syscall(SYS_statx, fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) < 0 &&
        fstat(fd, &plain) == 0)
        status.stx_ino = plain.st_ino;
    uint64_t birth = (uint64_t)status.stx_btime.tv_sec << 30 | status.stx_btime.tv_nsec;
    uint64_t hash =
        hash_mix(hash_mix(status.stx_ino) ^ (status.stx_mask & STATX_BTIME ? birth : 0));
    return hash >> 11 | 1; /* any reader of JSON keeps 53 bits */
}

#endif
