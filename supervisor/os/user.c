#include "os/user.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"

static bool parse_id(const char *text, uid_t *uid)
{
    char *end;
    unsigned long long number = strtoull(text, &end, 10);
    *uid = (uid_t)number;
    return *text >= '0' && *text <= '9' && !*end && number < (uid_t)-1;
}

static struct user *from_entry(const struct passwd *entry, const gid_t *gid)
{
    struct user *user = xcalloc(1, sizeof *user);
    user->uid = entry->pw_uid;
    user->gid = gid ? *gid : entry->pw_gid;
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
static struct user *from_number(const char *text, uid_t uid, const gid_t *gid)
{
    struct user *user = xmalloc(sizeof *user);
    *user = (struct user){
        .uid = uid, .gid = gid ? *gid : uid, .name = xstrdup(text), .home = xstrdup("/")};
    return user;
}

static struct user *look_up_account(const char *text, const gid_t *gid, struct buf *error)
{
    uid_t uid;
    bool is_number = parse_id(text, &uid);
    errno = 0;
    const struct passwd *entry = is_number ? getpwuid(uid) : getpwnam(text);
    if (entry)
        return from_entry(entry, gid);
    if (errno && errno != ENOENT && errno != ESRCH)
        buf_printf(error, "cannot look up user \"%s\": %s", text, strerror(errno));
    else if (is_number)
        return from_number(text, uid, gid);
    else
        buf_printf(error, "there is no user \"%s\"; create it, or change \"user\"", text);
    return NULL;
}

bool group_find(const char *text, gid_t *gid, struct buf *error)
{
    if (parse_id(text, gid))
        return true;
    const struct group *entry = getgrnam(text);
    if (entry)
        *gid = entry->gr_gid;
    else
        buf_printf(error, "there is no group \"%s\"", text);
    return entry;
}

static struct user *look_up(const char *text, struct buf *error)
{
    char *group = xstrdup(text), *name = strsep(&group, ":");
    gid_t gid = 0;
    struct user *user = !group || group_find(group, &gid, error)
                            ? look_up_account(name, group ? &gid : NULL, error)
                            : NULL;
    if (user)
        user->has_chosen_group = group;
    free(name);
    return user;
}

static uint64_t stamp_of(const char *path)
{
    struct stat file = {0};
    stat(path, &file);
    return hash_mix(file.st_ino +
                    hash_mix((uint64_t)file.st_ctim.tv_sec << 30 ^ (uint64_t)file.st_ctim.tv_nsec));
}

struct user *user_find(struct users *users, uint64_t epoch, const char *text, struct buf *error)
{
    uint64_t stamp = epoch + stamp_of("/etc/passwd") + stamp_of("/etc/group");
    if (stamp != users->stamp)
        users_clear(users);
    users->stamp = stamp;
    struct user *user = table_get_name(&users->by_text, text);
    if (!user) {
        if (!(user = look_up(text, error)))
            return NULL;
        user->references = 1;
        user->text = xstrdup(text);
        table_put_name(&users->by_text, user->text, user);
    }
    user->references++;
    return user;
}

void users_clear(struct users *users)
{
    size_t cursor = 0;
    for (struct user *user; (user = table_next(&users->by_text, &cursor));)
        user_release(user);
    table_free(&users->by_text);
}

void user_release(struct user *user)
{
    if (!user || --user->references)
        return;
    free(user->text);
    free(user->groups);
    free(user->name);
    free(user->home);
    free(user);
}
