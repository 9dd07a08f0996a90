#include "os/state_dir.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/hash.h"
#include "base/path.h"
#include "os/logpath.h"

/* The record is one line with the version, and then the config's path to the end of the file. */
#define RECORD "tree"
#define NEW_RECORD "tree.new"
#define HEADING "coppice state "

enum {
    VERSION = 1,
    LOCK_PATIENCE_MS = 1000, /* for a supervisor that is on its way out */
    LOCK_RETRY_MS = 2,
    MAX_LABEL = 32,
};

struct state_dir {
    _Atomic unsigned other_holders;
    char *path, *config;
    bool is_chosen;
    pthread_mutex_t mutex;
    int fd;          /* -1 until it is locked */
    char *real_path; /* likewise null */
};

struct dir_record {
    unsigned long version; /* 0 if the file is not a record */
    char config[PATH_MAX + 64];
};

/* Returns 0 or an errno. */
static int read_record(int directory, const char *name, struct dir_record *record)
{
    char text[sizeof record->config], *end;
    int fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    int failure = size < 0 ? errno : 0;
    fd_close(&fd);
    record->version = 0;
    record->config[0] = '\0';
    if (size <= (ssize_t)strlen(HEADING) || memcmp(text, HEADING, strlen(HEADING)) != 0)
        return failure;
    text[size - (text[size - 1] == '\n')] = '\0';
    record->version = strtoul(text + strlen(HEADING), &end, 10);
    snprintf(record->config, sizeof record->config, "%s", *end ? end + 1 : end);
    return 0;
}

/* ---- Finding it ---- */

static bool leads_to(const char *path, const char *real_path)
{
    char *found = realpath(path, NULL);
    bool is_same = found && strcmp(found, real_path) == 0;
    free(found);
    return is_same;
}

/* The directory from which a path with ".." was typed need not last. */
static char *without_detours(const char *path)
{
    const char *rest = path;
    for (const char *up; (up = strstr(rest, "/../"));)
        rest = up + strlen("/..");
    char *detour = xstrndup(path, (size_t)(rest - path)), *start = realpath(detour, NULL);
    char *direct = xasprintf("%s%s", !start ? detour : start[1] ? start : "", rest);
    free(start);
    free(detour);
    return direct;
}

static const char *absolute_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value == '/' ? value : NULL;
}

/* Where this user's trees have their directories, or null. */
static char *default_base(void)
{
    const char *given = getenv("COPPICE_STATE_DIR");
    if (given && *given)
        return path_from_here(given);
    struct stat status;
    if (geteuid() == 0 ||
        (stat(SYSTEM_STATE_DIRECTORY, &status) == 0 && status.st_uid == geteuid()))
        return xstrdup(SYSTEM_STATE_DIRECTORY);
    if ((given = absolute_variable("XDG_STATE_HOME")))
        return xasprintf("%s/coppice", given);
    const struct passwd *user = (given = absolute_variable("HOME")) ? NULL : getpwuid(geteuid());
    if (user && *user->pw_dir == '/')
        given = user->pw_dir;
    return given ? xasprintf("%s/.local/state/coppice", given) : NULL;
}

/*
 * The directory whose record has this very path, or else one that has it with or without its links.
 * Two paths through different links are two trees, though today both may lead to one release.
 */
static char *find_existing(const char *base, const char *config)
{
    char *found = NULL;
    bool is_exact = false;
    DIR *entries = opendir(base);
    for (const struct dirent *entry; entries && !is_exact && (entry = readdir(entries));) {
        struct dir_record record;
        char *name = xasprintf("%s/" RECORD, entry->d_name);
        read_record(dirfd(entries), name, &record);
        free(name);
        if (!record.version || *entry->d_name == '.')
            continue;
        is_exact = strcmp(record.config, config) == 0;
        if (is_exact || leads_to(record.config, config) || leads_to(config, record.config)) {
            free(found);
            found = xasprintf("%s/%s", base, entry->d_name);
        }
    }
    if (entries)
        closedir(entries);
    return found;
}

/* Such as BASE/shop-coppice.ini-HASH. A tree that was since named otherwise keeps its first one. */
static char *name_new(const char *base, const char *config)
{
    const char *start = strrchr(config, '/');
    while (start > config && *--start != '/')
        continue;
    char label[MAX_LABEL + 1];
    snprintf(label, sizeof label, "%s", start + 1);
    for (char *at = label; *at; at++)
        if (!isalnum((unsigned char)*at) && (*at != '.' || at == label))
            *at = *at == '/' ? '-' : '_';
    for (uint64_t hash = hash_bytes(config, strlen(config));; hash++) {
        struct dir_record record;
        char *path = xasprintf("%s/%s-%016" PRIx64 "/" RECORD, base, label, hash);
        read_record(AT_FDCWD, path, &record);
        *strrchr(path, '/') = '\0';
        if (record.version != VERSION)
            return path;
        free(path);
    }
}

struct state_dir *state_dir_find(const char *chosen, const char *config)
{
    struct state_dir *dir = xmalloc(sizeof *dir);
    *dir = (struct state_dir){.config = without_detours(config), .is_chosen = chosen, .fd = -1};
    pthread_mutex_init(&dir->mutex, NULL);
    char *base = chosen ? NULL : default_base();
    if (chosen) {
        dir->path = xstrdup(chosen);
    } else if (base) {
        dir->path = find_existing(base, dir->config);
        if (!dir->path)
            dir->path = name_new(base, dir->config);
    }
    free(base);
    return dir;
}

struct state_dir *state_dir_retain(struct state_dir *dir)
{
    dir->other_holders++;
    return dir;
}

void state_dir_free(struct state_dir *dir)
{
    if (dir->other_holders--)
        return;
    fd_close(&dir->fd);
    pthread_mutex_destroy(&dir->mutex);
    free(dir->real_path);
    free(dir->config);
    free(dir->path);
    free(dir);
}

const char *state_dir_path(const struct state_dir *dir)
{
    return dir->path;
}

bool state_dir_has(const struct state_dir *dir, const char *name)
{
    if (!dir->path)
        return false;
    char *path = xasprintf("%s/%s", dir->path, name);
    bool has = access(path, F_OK) == 0 || (errno == EACCES && access(dir->path, F_OK) == 0);
    free(path);
    return has;
}

/* ---- Taking it. Each step returns what is wrong, or null. ---- */

#define FOREIGN_LINK "its path has a link that belongs to another user"

static const char *make(struct state_dir *dir)
{
    struct logpath place;
    int result = logpath_resolve(dir->path, &place);
    if (result < 0)
        return -result >= LOGPATH_FOREIGN_SYMLINK ? FOREIGN_LINK : strerror(-result);
    const char *wrong = NULL;
    struct stat status;
    if (place.guide == GUIDE_CHOSE_FILE ||
        (place.guide != GUIDE_TRUSTED &&
         (fstat(place.directory, &status) < 0 || status.st_uid != place.guide_uid)))
        wrong = FOREIGN_LINK;
    else if ((mkdirat(place.directory, place.name, S_IRWXU) < 0 && errno != EEXIST) ||
             (dir->fd = openat(place.directory, place.name,
                               O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0 ||
             fstat(dir->fd, &status) < 0)
        wrong = strerror(errno);
    else if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        wrong = "only this user may own it or write to it; name a new directory inside it instead";
    close(place.directory);
    return wrong;
}

static const char *lock(struct state_dir *dir)
{
    uint64_t deadline = monotonic_ms() + LOCK_PATIENCE_MS;
    while (flock(dir->fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return strerror(errno);
        if (monotonic_ms() >= deadline)
            return "another Coppice is using it";
        poll(NULL, 0, LOCK_RETRY_MS);
    }
    return NULL;
}

static const char *write_record(const struct state_dir *dir)
{
    int fd = openat(dir->fd, NEW_RECORD, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
                    S_IRUSR | S_IWUSR);
    bool is_written = fd >= 0 && dprintf(fd, HEADING "%d\n%s\n", VERSION, dir->config) > 0 &&
                      fsync(fd) == 0 && renameat(dir->fd, NEW_RECORD, dir->fd, RECORD) == 0;
    const char *wrong = is_written ? NULL : strerror(errno);
    fd_close(&fd);
    return wrong;
}

/* A config may take its `state_dir` along as it moves, or as each release has its own copy. */
static bool is_another_tree(const struct state_dir *dir, const char *config)
{
    if (!dir->is_chosen)
        return strcmp(config, dir->config) != 0 && !leads_to(config, dir->config) &&
               !leads_to(dir->config, config);
    struct stat theirs, ours;
    return strcmp(basename(config), basename(dir->config)) != 0 && stat(config, &theirs) == 0 &&
           (stat(dir->config, &ours) < 0 || ours.st_ino != theirs.st_ino ||
            ours.st_dev != theirs.st_dev);
}

static const char *check_record(const struct state_dir *dir, struct buf *text)
{
    struct dir_record record;
    int failure = read_record(dir->fd, RECORD, &record);
    if (failure)
        return failure == ENOENT ? write_record(dir) : strerror(failure);
    if (!record.version)
        return "its file `" RECORD "` is damaged; delete that file, and it is written anew";
    if (record.version > VERSION)
        return "a newer Coppice wrote it; run that one";
    if (is_another_tree(dir, record.config)) {
        buf_printf(text, "it belongs to %s", record.config);
        return buf_text(text);
    }
    /* Of two names for the file, the one with links is the one that will outlast this release. */
    bool is_better = dir->is_chosen || !leads_to(dir->config, dir->config);
    return is_better && strcmp(record.config, dir->config) != 0 ? write_record(dir) : NULL;
}

static void take(struct state_dir *dir, struct buf *error)
{
    struct buf text = {0};
    const char *wrong = make(dir);
    if (!wrong)
        wrong = lock(dir);
    if (!wrong)
        wrong = check_record(dir, &text);
    if (!wrong && !(dir->real_path = realpath(dir->path, NULL)))
        wrong = strerror(errno);
    if (wrong) {
        buf_printf(error, "cannot use the state_dir %s: %s", dir->path, wrong);
        fd_close(&dir->fd);
    }
    buf_free(&text);
}

char *state_dir_file(struct state_dir *dir, const char *name, struct buf *error)
{
    pthread_mutex_lock(&dir->mutex);
    if (!dir->path)
        buf_puts(error, "this user has no home directory; set `state_dir` in [supervisor]");
    else if (!dir->real_path)
        take(dir, error);
    char *path = dir->real_path ? xasprintf("%s/%s", dir->real_path, name) : NULL;
    pthread_mutex_unlock(&dir->mutex);
    return path;
}

void state_dir_sync(const struct state_dir *dir)
{
    int parent = openat(dir->fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    fsync(dir->fd);
    if (parent >= 0)
        fsync(parent);
    fd_close(&parent);
}
