#include "wire/runtime.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"

/* The second is for containers whose root file system is read-only. */
static const char *const shared_places[] = {"/tmp", "/dev/shm"};

static const char *chosen_directory(void)
{
    const char *chosen = getenv("COPPICE_RUNTIME_DIR");
    return chosen && *chosen ? chosen : NULL;
}

static bool is_private(const char *path, uid_t user)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == user &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static void add_if_private(path_list *found, const char *path, uid_t user)
{
    if (is_private(path, user))
        VEC_PUSH(found, xstrdup(path));
}

/*
 * Anyone may take the plain name first, so a directory with a random ending serves as well. Those
 * come first: the choice must not change when whoever took the plain name gives it up.
 */
static void add_from_shared_place(path_list *found, const char *place, uid_t user)
{
    char *pattern = xasprintf("%s/coppice-%u.??????", place, user);
    glob_t matches;
    if (glob(pattern, 0, NULL, &matches) == 0) {
        for (size_t i = 0; i < matches.gl_pathc; i++)
            add_if_private(found, matches.gl_pathv[i], user);
    }
    globfree(&matches);
    *strrchr(pattern, '.') = '\0';
    add_if_private(found, pattern, user);
    free(pattern);
}

void runtime_directories(uid_t user, path_list *found)
{
    if (chosen_directory()) {
        add_if_private(found, chosen_directory(), user);
        return;
    }
    add_if_private(found, SYSTEM_RUNTIME_DIRECTORY, user);
    for (size_t i = 0; i < COUNT_OF(shared_places); i++)
        add_from_shared_place(found, shared_places[i], user);
}

static char *first_writable(void)
{
    path_list found = {0};
    runtime_directories(geteuid(), &found);
    char *first = NULL;
    VEC_EACH (path, &found) {
        if (!first && eaccess(*path, W_OK | X_OK) == 0)
            first = realpath(*path, NULL);
    }
    VEC_FREE_ALL(&found);
    return first;
}

static void make_in_shared_place(const char *place)
{
    char *plain = xasprintf("%s/coppice-%u", place, geteuid());
    if (mkdir(plain, S_IRWXU) < 0 && errno == EEXIST && !is_private(plain, geteuid())) {
        char *random = xasprintf("%s.XXXXXX", plain);
        (void)!mkdtemp(random);
        free(random);
    }
    free(plain);
}

char *runtime_directory_make(struct buf *error)
{
    const char *chosen = chosen_directory();
    int failure = mkdir(chosen ? chosen : SYSTEM_RUNTIME_DIRECTORY, S_IRWXU) < 0 ? errno : 0;
    char *directory = first_writable();
    for (size_t i = 0; !directory && !chosen && i < COUNT_OF(shared_places); i++) {
        make_in_shared_place(shared_places[i]);
        directory = first_writable();
    }
    if (directory)
        return directory;
    if (!chosen)
        buf_puts(error, "none of /run, /tmp and /dev/shm can be written");
    else
        buf_printf(error, "cannot use COPPICE_RUNTIME_DIR=%s: %s", chosen,
                   failure == EEXIST ? "it must be a directory that only this user can write"
                                     : strerror(failure));
    return NULL;
}

char *runtime_path(const char *directory, const char *config, const char *suffix)
{
    return xasprintf("%s/%016" PRIx64 "%s", directory, hash_bytes(config, strlen(config)), suffix);
}

void runtime_list(const char *directory, const char *suffix, path_list *paths)
{
    DIR *entries = opendir(directory);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        const char *ending = strrchr(entry->d_name, '.');
        if (ending && strcmp(ending, suffix) == 0)
            VEC_PUSH(paths, xasprintf("%s/%s", directory, entry->d_name));
    }
    closedir(entries);
}

void runtime_list_aliased(const char *directory, const char *real_config, path_list *sockets)
{
    path_list aliases = {0};
    runtime_list(directory, ALIAS_SUFFIX, &aliases);
    VEC_EACH (alias, &aliases) {
        char *real = realpath(*alias, NULL);
        int stem = (int)(strrchr(*alias, '.') - *alias);
        if (real && strcmp(real, real_config) == 0)
            VEC_PUSH(sockets, xasprintf("%.*s" SOCKET_SUFFIX, stem, *alias));
        free(real);
    }
    VEC_FREE_ALL(&aliases);
}
