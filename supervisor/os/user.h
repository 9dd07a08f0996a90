/* The account that a worker runs as. */
#ifndef OS_USER_H
#define OS_USER_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/table.h"

struct user {
    unsigned references;
    uid_t uid;
    gid_t gid;
    bool has_chosen_group;
    gid_t *groups;
    size_t group_count;
    char *name, *home;
    char *text; /* as it was asked for */
};

/* Those found so far, so that a restart does not wait for a directory service. Start it zeroed. */
struct users {
    struct table by_text;
    uint64_t stamp;
};

/*
 * Takes USER or USER:GROUP, each a name or a number. Null, with the reason, if there is none.
 * Answers are reused until `epoch` or the local account files change.
 */
struct user *user_find(struct users *users, uint64_t epoch, const char *text, struct buf *error);
/* Takes a name or a number. */
bool group_find(const char *text, gid_t *gid, struct buf *error);
/* Harmless on null. */
void user_release(struct user *user);
void users_clear(struct users *users);

#endif
