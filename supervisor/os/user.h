/* The account that a worker runs as. */
#ifndef OS_USER_H
#define OS_USER_H

#include <sys/types.h>

#include "base/buf.h"

struct user {
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
    char *name, *home;
};

/* Takes a name or a number. Null, with the reason, if there is no such user. */
struct user *user_find(const char *text, struct buf *error);
/* Harmless on null. */
void user_free(struct user *user);

#endif
