#include "os/logpath.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/libc.h"

enum {
    MOST_SYMLINKS = 40,
    DIRECTORY_MODE = 0755,
    FILE_MODE = 0640,
};

enum purpose { FOR_LOG /* which makes directories */, FOR_FILE, FOR_SOCKET };

struct path_walk {
    struct logpath *place;
    char storage[PATH_MAX];
    char *rest; /* ends where `storage` does, so that a link's target fits in front */
    unsigned symlinks;
    enum purpose purpose;
};

/* In a user namespace, the system's own files belong to whoever owns "/". */
static bool is_trusted(uid_t uid)
{
    struct stat root;
    return uid == 0 || uid == geteuid() || (stat("/", &root) == 0 && uid == root.st_uid);
}

static bool others_may_write(int directory)
{
    struct stat status;
    return fstat(directory, &status) < 0 || !is_trusted(status.st_uid) ||
           (status.st_mode & (S_IWGRP | S_IWOTH));
}

static bool may_create_in(const struct logpath *place)
{
    struct stat status;
    return place->guide == GUIDE_TRUSTED ||
           (fstat(place->directory, &status) == 0 && status.st_uid == place->guide_uid);
}

static int enter(struct logpath *place, int directory)
{
    if (directory < 0)
        return -errno;
    if (place->directory >= 0)
        close(place->directory);
    place->directory = directory;
    return 0;
}

static int prepend(struct path_walk *walk, const char *path, size_t length)
{
    if (length > (size_t)(walk->rest - walk->storage))
        return -ENAMETOOLONG;
    walk->rest -= length;
    memcpy(walk->rest, path, length);
    return path[0] == '/' ? enter(walk->place, open("/", O_PATH | O_CLOEXEC)) : 0;
}

/* Returns 1 when the walk has arrived. */
static int follow(struct path_walk *walk, int link, const struct stat *status)
{
    struct logpath *place = walk->place;
    bool is_last = !*walk->rest;
    if (++walk->symlinks > MOST_SYMLINKS)
        return -ELOOP;
    if (status->st_nlink > 1 && others_may_write(place->directory))
        return -LOGPATH_HARD_LINK;
    if (!is_trusted(status->st_uid)) {
        if (place->guide != GUIDE_TRUSTED && place->guide_uid != status->st_uid)
            return -LOGPATH_FOREIGN_SYMLINK;
        place->guide_uid = status->st_uid;
        if (place->guide != GUIDE_CHOSE_FILE)
            place->guide = is_last ? GUIDE_CHOSE_FILE : GUIDE_CHOSE_DIRECTORY;
    }

    /* What a link in /proc leads to may have no name, so only the kernel can follow it. */
    struct statfs filesystem;
    if (fstatfs(place->directory, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC) {
        place->is_descriptor = is_last;
        return is_last ? 1
                       : enter(place, openat(place->directory, place->name, O_PATH | O_CLOEXEC));
    }
    char target[PATH_MAX];
    ssize_t length = readlinkat(link, "", target, sizeof target);
    return length <= 0 ? -ENOENT : prepend(walk, target, (size_t)length);
}

static int take_name(struct path_walk *walk)
{
    walk->rest += strspn(walk->rest, "/");
    size_t length = strcspn(walk->rest, "/");
    if (!length || length > NAME_MAX)
        return length ? -ENAMETOOLONG : -EISDIR;
    memcpy(walk->place->name, walk->rest, length);
    walk->place->name[length] = '\0';
    walk->rest += length;
    return 0;
}

/* Returns 1 when the walk has arrived. */
static int step(struct path_walk *walk)
{
    struct logpath *place = walk->place;
    int result = take_name(walk);
    if (result < 0)
        return result;
    bool is_last = !*walk->rest;
    if (is_last && walk->purpose == FOR_SOCKET)
        return may_create_in(place) ? 1 : -LOGPATH_FOREIGN_SYMLINK;
    int entry = openat(place->directory, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (entry < 0 && errno == ENOENT && is_last)
        return 1;
    if (entry < 0 && errno == ENOENT && walk->purpose == FOR_LOG) {
        if (!may_create_in(place))
            return -LOGPATH_FOREIGN_SYMLINK;
        if (mkdirat(place->directory, place->name, DIRECTORY_MODE) < 0 && errno != EEXIST)
            return -errno;
        entry = openat(place->directory, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    }
    if (entry < 0)
        return -errno;

    struct stat status;
    if (fstat(entry, &status) < 0)
        result = -errno;
    else if (S_ISLNK(status.st_mode))
        result = follow(walk, entry, &status);
    else if (is_last)
        result = 1;
    else
        return enter(place, entry);
    close(entry);
    return result;
}

static int walk_to(const char *path, enum purpose purpose, struct logpath *place)
{
    *place = (struct logpath){.directory = -1};
    struct path_walk walk = {.place = place, .purpose = purpose};
    walk.rest = walk.storage + sizeof walk.storage - 1;
    int result = prepend(&walk, path, strlen(path));
    while (result == 0)
        result = step(&walk);
    if (result < 0 && place->directory >= 0)
        close(place->directory);
    return result < 0 ? result : 0;
}

int logpath_resolve(const char *path, struct logpath *place)
{
    return walk_to(path, FOR_LOG, place);
}

int logpath_find_directory(const char *path, struct logpath *place)
{
    int result = walk_to(path, FOR_SOCKET, place);
    return result == -LOGPATH_FOREIGN_SYMLINK || result == -LOGPATH_HARD_LINK ? -EPERM : result;
}

/* Looks by name as well: whoever planted a hard link can remove it once the file is open. */
static int check_names(const struct logpath *place, const struct stat *opened)
{
    struct stat named;
    if (fstatat(place->directory, place->name, &named, AT_SYMLINK_NOFOLLOW) < 0 ||
        named.st_ino != opened->st_ino)
        return -ESTALE;
    return named.st_nlink > 1 || opened->st_nlink > 1 ? -LOGPATH_HARD_LINK : 0;
}

static int open_checked(const struct logpath *place, int flags, mode_t mode, struct stat *status)
{
    int fd = openat(place->directory, place->name, flags, mode);
    if (fd < 0)
        return -errno;
    int error = 0;
    if (fstat(fd, status) < 0)
        error = -errno;
    else if (place->guide == GUIDE_CHOSE_FILE && status->st_uid != place->guide_uid)
        error = -LOGPATH_FOREIGN_SYMLINK;
    else if (!place->is_descriptor && others_may_write(place->directory))
        error = check_names(place, status);
    if (error)
        close(fd);
    return error ? error : fd;
}

static mode_t mode_of(struct file_access access)
{
    return access.mode < 0 ? FILE_MODE : (mode_t)access.mode & DEFFILEMODE;
}

static int open_guided(const struct logpath *place, int flags, mode_t mode, struct stat *status)
{
    int always = O_CLOEXEC | (place->is_descriptor ? 0 : O_NOFOLLOW);
    if (place->guide == GUIDE_CHOSE_FILE) {
        /* Merely opening a device can do harm, so look first. */
        int preview = open_checked(place, always | O_PATH, 0, status);
        if (preview < 0)
            return preview == -ENOENT ? -LOGPATH_FOREIGN_SYMLINK : preview;
        close(preview);
        flags &= ~O_CREAT;
    } else if (!may_create_in(place)) {
        return -LOGPATH_FOREIGN_SYMLINK;
    }
    return open_checked(place, flags | always | O_NONBLOCK | O_NOCTTY, mode, status);
}

int logpath_open(const struct logpath *place, struct file_access access, struct stat *status)
{
    if ((access.mode >= 0 || access.uid != (uid_t)-1) && place->guide != GUIDE_CHOSE_FILE &&
        may_create_in(place))
        logpath_create(place, access);
    return open_guided(place, O_WRONLY | O_APPEND | O_CREAT, mode_of(access), status);
}

int logpath_open_with(const char *path, int flags, mode_t mode, struct stat *status)
{
    struct logpath place;
    int error = walk_to(path, FOR_FILE, &place);
    if (error)
        return error;
    int fd = open_guided(&place, flags, mode, status);
    close(place.directory);
    return fd;
}

int logpath_open_path(const char *path, struct file_access access, struct stat *status)
{
    struct logpath place;
    int error = logpath_resolve(path, &place);
    if (error)
        return error;
    int fd = logpath_open(&place, access, status);
    close(place.directory);
    return fd;
}

int logpath_create(const struct logpath *place, struct file_access access)
{
    int fd = openat(place->directory, place->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                    S_IRUSR | S_IWUSR);
    if (fd < 0)
        return -errno;
    bool has_group =
        fchown(fd, access.uid, access.gid) == 0 || fchown(fd, (uid_t)-1, access.gid) == 0;
    fchmod(fd, has_group ? mode_of(access) : mode_of(access) & ~(mode_t)S_IRWXG);
    close(fd);
    return 0;
}
