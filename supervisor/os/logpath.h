/* Finds where a log's or socket's path leads, without letting another user's link choose that. */
#ifndef OS_LOGPATH_H
#define OS_LOGPATH_H

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

/* Errors of this module, beside errno's. */
enum { LOGPATH_FOREIGN_SYMLINK = 4096, LOGPATH_HARD_LINK };

/* Whose symbolic link led here. Such a link may lead only to what its owner owns. */
enum logpath_guide { GUIDE_TRUSTED, GUIDE_CHOSE_DIRECTORY, GUIDE_CHOSE_FILE };

struct logpath {
    int directory; /* the caller closes it */
    char name[NAME_MAX + 1];
    bool is_descriptor; /* `name` is a link of the kernel's, such as /proc/1/fd/1 */
    enum logpath_guide guide;
    uid_t guide_uid;
};

/* For a file that has to be made. Each is -1 for what comes by itself: 0640 less umask, and ours.
 */
struct file_access {
    int mode;
    uid_t uid;
    gid_t gid;
};

#define USUAL_ACCESS ((struct file_access){-1, (uid_t)-1, (gid_t)-1})

/* Makes missing directories on the way. May block. Returns 0 or a negative error. */
int logpath_resolve(const char *path, struct logpath *place);
/* For a socket: makes nothing, and follows no link of the last name. -EPERM: a refused link. */
int logpath_find_directory(const char *path, struct logpath *place);
/* Opens or creates the file for appending, non-blocking. -ESTALE: it was moved meanwhile. */
int logpath_open(const struct logpath *place, struct file_access access, struct stat *status);
/* Both of those steps. */
int logpath_open_path(const char *path, struct file_access access, struct stat *status);
/* The same for open()'s flags, and makes no directory. O_TRUNC would act before the checks. */
int logpath_open_with(const char *path, int flags, mode_t mode, struct stat *status);
/* Makes an empty file, if there is none, with exactly that mode. */
int logpath_create(const struct logpath *place, struct file_access access);

#endif
