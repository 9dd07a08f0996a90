/* The linker's --wrap sends here each call with which spec/ looks at the host. */
#include "fuzz/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUBDIRECTORY "conf.d"

/* Beside the root, for seeds that try to leave it. */
#define DECOY "../decoy.ini"

static char outer[] = "/tmp/coppice-fuzz-XXXXXX";
static char root[sizeof outer + sizeof "/root"];
static _Thread_local bool is_confined;

void sandbox_forbid(void)
{
    abort();
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)place;
    return kind == FTW_D ? 0 : unlink(path);
}

void sandbox_empty(void)
{
    REQUIRE(nftw(sandbox_path(""), remove_file, 2, FTW_PHYS) == 0);
}

static void remove_sandbox(void)
{
    sandbox_empty();
    rmdir(sandbox_path(SUBDIRECTORY));
    unlink(sandbox_path(DECOY));
    rmdir(root);
    rmdir(outer);
}

static void make_sandbox(void)
{
    REQUIRE(mkdtemp(outer));
    snprintf(root, sizeof root, "%s/root", outer);
    REQUIRE(mkdir(root, 0700) == 0 && mkdir(sandbox_path(SUBDIRECTORY), 0700) == 0);
    sandbox_write(DECOY, bytes_of("[worker:decoy]\ncommand = decoy\n"));
    atexit(remove_sandbox);
}

const char *sandbox_path(const char *name)
{
    static char path[PATH_MAX];
    if (!*root)
        make_sandbox();
    snprintf(path, sizeof path, "%s/%s", root, name);
    return path;
}

void sandbox_write(const char *name, struct bytes contents)
{
    /* Some file systems flush a file that is truncated and rewritten. */
    unlink(sandbox_path(name));
    FILE *file = fopen(sandbox_path(name), "wb");
    REQUIRE(file);
    REQUIRE(!contents.size || fwrite(contents.data, contents.size, 1, file) == 1);
    REQUIRE(fclose(file) == 0);
}

void sandbox_confine(bool is_on)
{
    is_confined = is_on;
}

/* There are no links in it, so only ".." leads out. */
bool sandbox_holds(const char *path)
{
    size_t length = strlen(root);
    return !strncmp(path, root, length) && (!path[length] || path[length] == '/') &&
           !strstr(path, "/..");
}

static bool is_hidden(const char *path)
{
    if (!is_confined || sandbox_holds(path))
        return false;
    errno = ENOENT;
    return true;
}

/* With 64-bit file offsets, glibc gives three of them other names. */
__typeof__(open) __real_open64, __wrap_open64;
__typeof__(access) __real_access, __wrap_access;
__typeof__(stat) __real_stat64, __wrap_stat64;
__typeof__(realpath) __real_realpath, __wrap_realpath;
__typeof__(glob) __real_glob64, __wrap_glob64;
__typeof__(getpwnam) __wrap_getpwnam;
__typeof__(getpwuid) __wrap_getpwuid;

int __wrap_open64(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return is_hidden(path) ? -1 : __real_open64(path, flags, mode);
}

int __wrap_access(const char *path, int mode)
{
    return is_hidden(path) ? -1 : __real_access(path, mode);
}

int __wrap_stat64(const char *path, struct stat *status)
{
    return is_hidden(path) ? -1 : __real_stat64(path, status);
}

char *__wrap_realpath(const char *path, char *resolved)
{
    return is_hidden(path) ? NULL : __real_realpath(path, resolved);
}

int __wrap_glob64(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)
{
    /* `.*` and `\.\.` match ".." too. */
    if (is_hidden(pattern) || strstr(pattern, "/.") || strstr(pattern, "/\\"))
        return GLOB_NOMATCH;
    return __real_glob64(pattern, flags, on_error, found);
}

static struct passwd only_user = {"app", "x", 1000, 1000, "", "/home/app", "/bin/sh"};

struct passwd *__wrap_getpwnam(const char *name)
{
    return strcmp(name, only_user.pw_name) ? NULL : &only_user;
}

struct passwd *__wrap_getpwuid(uid_t uid)
{
    return uid == only_user.pw_uid ? &only_user : NULL;
}
