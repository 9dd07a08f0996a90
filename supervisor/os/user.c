#include "os/user.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool parse_uid(const char *text, uid_t *uid)
{
    char *end;
    unsigned long long number = strtoull(text, &end, 10);
    *uid = (uid_t)number;
    return *text >= '0' && *text <= '9' && !*end && number < (uid_t)-1;
}

static struct user *from_entry(const struct passwd *entry)
{
    struct user *user = xcalloc(1, sizeof *user);
    user->uid = entry->pw_uid;
    user->gid = entry->pw_gid;
    user->name = xstrdup(entry->pw_name);
    user->home = xstrdup(entry->pw_dir);
    int count = 8;
    do
        user->groups = xreallocarray(user->groups, (size_t)count, sizeof *user->groups);
    while (getgrouplist(user->name, user->gid, user->groups, &count) < 0);
    user->group_count = (size_t)count;
    return user;
}

/* Containers often run under a number that has no account. */
static struct user *from_number(const char *text, uid_t uid)
{
    struct user *user = xmalloc(sizeof *user);
    *user = (struct user){.uid = uid, .gid = uid, .name = xstrdup(text), .home = xstrdup("/")};
    return user;
}

struct user *user_find(const char *text, struct buf *error)
{
    uid_t uid;
    bool is_number = parse_uid(text, &uid);
    errno = 0;
    const struct passwd *entry = is_number ? getpwuid(uid) : getpwnam(text);
    if (entry)
        return from_entry(entry);
    if (errno && errno != ENOENT && errno != ESRCH)
        buf_printf(error, "cannot look up user \"%s\": %s", text, strerror(errno));
    else if (is_number)
        return from_number(text, uid);
    else
        buf_printf(error, "there is no user \"%s\"; create it, or change \"user\"", text);
    return NULL;
}

void user_free(struct user *user)
{
    if (!user)
        return;
    free(user->groups);
    free(user->name);
    free(user->home);
    free(user);
}
