/* Writing lines to one log. These calls may block, and allocate nothing. */
#ifndef OS_LOGFILE_H
#define OS_LOGFILE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "os/logpath.h"

struct file_id {
    uint64_t device, inode;
};

struct file_rules {
    uint64_t max_size, keep;
    struct file_access access;
};

#define NO_FILE_RULES ((struct file_rules){.max_size = UINT64_MAX, .access = USUAL_ACCESS})

enum logfile_access {
    LOGFILE_CLOSED,
    LOGFILE_BY_NAME,       /* the only kind that is rotated */
    LOGFILE_BY_DESCRIPTOR, /* through /proc/PID/fd */
    LOGFILE_INHERITED,     /* Coppice's own stdout or stderr, whose flags are not ours to change */
};

enum logfile_type { LOGFILE_REGULAR, LOGFILE_TERMINAL, LOGFILE_STREAM, LOGFILE_SYSLOG };

/* Set `path` and `rules` in a zeroed one, or call logfile_inherit(). */
struct logfile {
    const char *path; /* absolute; borrowed */
    bool is_syslog;   /* `path` is a socket that takes each line as one message */
    struct file_rules rules;
    enum logfile_access access;
    enum logfile_type type;
    int fd;
    struct file_id id;
    /* Of a regular file that is open by name: base/file_identity.h, and its size at the last call.
     */
    uint64_t identity, size;
    unsigned fruitless_opens;
    bool has_begun;    /* it has been given something to write */
    bool is_mid_line;  /* the last byte written was no newline */
    bool owes_newline; /* set it if someone else left the file so */
    /* What a pipe held when its reader left. The caller reads it, closes the end, and sets 0. */
    int unread, unread_fd;     /* the end is -1 if it could not be opened */
    int error, rotation_error; /* for logfile_explain() */
};

enum logfile_result {
    LOGFILE_WROTE,  /* all of it, or as much as fits before the next rotation */
    LOGFILE_OPENED, /* nothing was written, and `id` is new */
    LOGFILE_WOULD_BLOCK,
    LOGFILE_INTERRUPTED, /* by a signal, perhaps in the middle of a line */
    LOGFILE_FAILED,      /* see `error` and `unread`; `*written` is the first byte not kept */
};

/*
 * Says that Coppice's stdout and stderr are the regular file at `path`, which is borrowed. It is
 * then written by that name, however it is reached, and rotated; both descriptors follow it.
 */
void logfile_own(const char *path);
void logfile_inherit(struct logfile *file, int fd);
/*
 * Writes from `*written` on, and advances it. Follows the path to a new file if the old one was
 * moved or deleted. No two callers may be at work on one `id` at once.
 */
enum logfile_result logfile_write(struct logfile *file, const char *lines, size_t size,
                                  atomic_size_t *written);
void logfile_close(struct logfile *file);
const char *logfile_explain(int error);

static inline bool file_id_equals(struct file_id one, struct file_id other)
{
    return one.device == other.device && one.inode == other.inode;
}

#endif
