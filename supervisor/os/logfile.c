#include "os/logfile.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file_identity.h"
#include "base/socket.h"

enum {
    /* Some filesystems never give the same inode number twice. Write to those all the same. */
    MOST_FRUITLESS_OPENS = 16,
};

static const char *own_path;

void logfile_own(const char *path)
{
    own_path = path;
}

static struct file_id id_of(const struct stat *status)
{
    return (struct file_id){status->st_dev, status->st_ino};
}

static void adopt(struct logfile *file, int fd, enum logfile_access how, const struct stat *status)
{
    file->fd = fd;
    file->access = how;
    file->id = id_of(status);
    file->type = S_ISREG(status->st_mode) ? LOGFILE_REGULAR
                 : isatty(fd)             ? LOGFILE_TERMINAL
                                          : LOGFILE_STREAM;
}

void logfile_inherit(struct logfile *file, int fd)
{
    struct stat status = {0};
    fstat(fd, &status); /* if it is closed, each write says so */
    adopt(file, fd, LOGFILE_INHERITED, &status);
}

void logfile_close(struct logfile *file)
{
    if (file->access == LOGFILE_BY_NAME || file->access == LOGFILE_BY_DESCRIPTOR)
        close(file->fd);
    if (file->access != LOGFILE_CLOSED)
        file->is_mid_line = file->owes_newline = false;
    file->identity = 0;
    if (file->path)
        file->access = LOGFILE_CLOSED;
}

/* Opening these anew would fail for a socket, and would get an offset of its own for a file. */
static bool inherit_if_ours(struct logfile *file)
{
    struct stat named, ours;
    if (file->path == own_path || stat(file->path, &named) < 0)
        return false;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fstat(fd, &ours) < 0 || !file_id_equals(id_of(&named), id_of(&ours)))
            continue;
        if (own_path)
            file->path = own_path;
        else
            adopt(file, fd, LOGFILE_INHERITED, &ours);
        return !own_path;
    }
    return false;
}

static int open_path(struct logfile *file)
{
    struct logpath place;
    int error = logpath_resolve(file->path, &place);
    if (error)
        return error;
    struct stat status;
    int fd = logpath_open(&place, file->rules.access, &status);
    close(place.directory);
    if (fd < 0)
        return fd;
    adopt(file, fd, place.is_descriptor ? LOGFILE_BY_DESCRIPTOR : LOGFILE_BY_NAME, &status);
    file->identity =
        file->access == LOGFILE_BY_NAME && S_ISREG(status.st_mode) ? file_identity(fd) : 0;
    if (file->path == own_path) {
        dup2(fd, STDOUT_FILENO);
        dup2(fd, STDERR_FILENO);
    }
    return 0;
}

/* As syslog(3), it takes a socket of either type. That call itself blocks, and reports no loss. */
static int open_syslog(struct logfile *file)
{
    struct sockaddr_un address;
    struct stat status;
    socklen_t size = socket_name_parse(file->path, &address);
    if (!size || stat(file->path, &status) < 0)
        return size ? -errno : -ENAMETOOLONG;
    int fd = socket_dial(&address, size, SOCK_DGRAM);
    bool is_stream = fd == -EPROTOTYPE;
    if (is_stream)
        fd = socket_dial(&address, size, SOCK_STREAM);
    if (fd < 0)
        return fd;
    adopt(file, fd, LOGFILE_BY_NAME, &status);
    file->type = is_stream ? LOGFILE_STREAM : LOGFILE_SYSLOG;
    return 0;
}

static enum logfile_result reopen(struct logfile *file)
{
    logfile_close(file);
    do {
        file->error = file->is_syslog         ? -open_syslog(file)
                      : inherit_if_ours(file) ? 0
                                              : -open_path(file);
    } while (++file->fruitless_opens < MOST_FRUITLESS_OPENS && file->error == ESTALE);
    if (!file->error)
        return LOGFILE_OPENED;
    file->fruitless_opens = 0;
    return LOGFILE_FAILED;
}

struct numbered_name {
    char text[NAME_MAX + sizeof ".18446744073709551615"];
};

static struct numbered_name numbered(const struct logpath *place, uint64_t number)
{
    struct numbered_name name;
    snprintf(name.text, sizeof name.text, number ? "%s.%" PRIu64 : "%s", place->name, number);
    return name;
}

/* Shifts only as far as the first gap, so that retrying after a failure costs no old file. */
static int shift_names(const struct logpath *place, uint64_t keep)
{
    int directory = place->directory;
    if (!keep)
        return unlinkat(directory, place->name, 0) < 0 ? -errno : 0;
    struct stat status;
    uint64_t last = 1;
    while (last < keep &&
           fstatat(directory, numbered(place, last).text, &status, AT_SYMLINK_NOFOLLOW) == 0)
        last++;
    for (uint64_t to = last; to > 0; to--)
        if (renameat(directory, numbered(place, to - 1).text, directory, numbered(place, to).text))
            return -errno;
    return 0;
}

static int rotate(struct logfile *file)
{
    struct logpath place;
    int result = logpath_resolve(file->path, &place);
    if (result < 0)
        return result;
    struct stat old;
    bool is_ours = fstatat(place.directory, place.name, &old, AT_SYMLINK_NOFOLLOW) == 0 &&
                   file_id_equals(id_of(&old), file->id);
    if (is_ours && (result = shift_names(&place, file->rules.keep)) == 0)
        /* If this fails, so does the next open, which reports it. */
        logpath_create(&place, (struct file_access){(int)old.st_mode, old.st_uid, old.st_gid});
    close(place.directory);
    return result;
}

/* How many bytes of whole lines fit in `room`. */
static size_t lines_within(const char *lines, size_t size, uint64_t room)
{
    if (size <= room)
        return size;
    const char *end = memrchr(lines, '\n', (size_t)room);
    return end ? (size_t)(end - lines) + 1 : 0;
}

/* The same, but at least one line. */
static size_t next_piece(const char *lines, size_t size, uint64_t room)
{
    size_t fitting = lines_within(lines, size, room);
    const char *end = fitting ? lines + fitting - 1 : memchr(lines, '\n', size);
    return end ? (size_t)(end - lines) + 1 : size;
}

/* Takes back the half line that a full disk leaves, so that it can go elsewhere whole. */
static void retract(struct logfile *file, const char *lines, atomic_size_t *written)
{
    const char *end = memrchr(lines, '\n', *written);
    size_t whole = end ? (size_t)(end - lines) + 1 : 0;
    off_t excess = (off_t)(*written - whole);
    *written = whole;
    struct stat status;
    if (!excess || file->type != LOGFILE_REGULAR || fstat(file->fd, &status) < 0)
        return;
    off_t offset = lseek(file->fd, 0, SEEK_CUR);
    if (offset == status.st_size && ftruncate(file->fd, offset - excess) == 0)
        lseek(file->fd, offset - excess, SEEK_SET);
}

static int open_for_reading(const struct logfile *file)
{
    return open(fd_path(file->fd).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* As it does when a supervisor was killed, or the power failed, in the middle of a line. */
static bool ends_mid_line(const struct logfile *file)
{
    struct stat status;
    if (file->type != LOGFILE_REGULAR || fstat(file->fd, &status) < 0 || !status.st_size)
        return false;
    int fd = open_for_reading(file);
    if (fd < 0)
        return false;
    char last = '\n';
    bool has_read = pread(fd, &last, 1, status.st_size - 1) == 1;
    close(fd);
    return has_read && last != '\n';
}

/* The kernel frees what a pipe holds when its last end closes, so open another. */
static bool keep_unread(struct logfile *file)
{
    struct stat status;
    if (fstat(file->fd, &status) < 0 || !S_ISFIFO(status.st_mode) ||
        ioctl(file->fd, FIONREAD, &file->unread) < 0 || !file->unread)
        return false;
    file->unread_fd = open_for_reading(file);
    return true;
}

static bool has_lost_reader(const struct logfile *file)
{
    struct pollfd end = {.fd = file->fd};
    return file->type == LOGFILE_STREAM && poll(&end, 1, 0) == 1 && (end.revents & POLLERR);
}

static enum logfile_result fail(struct logfile *file, int error)
{
    file->error = error;
    logfile_close(file);
    return LOGFILE_FAILED;
}

/* The newline counts as sent. */
static ssize_t send_line(int fd, const char *lines, size_t size)
{
    size_t length = next_piece(lines, size, 0);
    return send(fd, lines, length - 1, MSG_NOSIGNAL) < 0 ? -1 : (ssize_t)length;
}

static enum logfile_result put(struct logfile *file, const char *lines, size_t end,
                               atomic_size_t *written)
{
    /* A pipe takes PIPE_BUF bytes whole or not at all, whoever else writes to it. */
    uint64_t most = file->type == LOGFILE_REGULAR ? UINT64_MAX : PIPE_BUF;
    bool has_worked = !file->fruitless_opens;
    file->fruitless_opens = 0;
    if (*written == end && has_lost_reader(file) && keep_unread(file))
        return fail(file, EPIPE);
    for (size_t at; (at = *written) < end;) {
        ssize_t count = file->type == LOGFILE_SYSLOG
                            ? send_line(file->fd, lines + at, end - at)
                            : write(file->fd, lines + at, next_piece(lines + at, end - at, most));
        if (count > 0) {
            *written = at + (size_t)count;
            file->is_mid_line = lines[*written - 1] != '\n';
        } else if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
            return errno == EAGAIN ? LOGFILE_WOULD_BLOCK : LOGFILE_INTERRUPTED;
        } else {
            int error = count ? errno : ENOSPC;
            /* A syslog that has restarted may have a new socket with the old one's inode number. */
            if (file->is_syslog && has_worked)
                return reopen(file);
            if (error != EPIPE || !keep_unread(file))
                retract(file, lines, written);
            return fail(file, error);
        }
    }
    return LOGFILE_WROTE;
}

static enum logfile_result write_on(struct logfile *file, const char *lines, size_t size,
                                    atomic_size_t *written)
{
    if (file->access == LOGFILE_CLOSED)
        return reopen(file);
    if (!file->has_begun && *written < size) {
        file->owes_newline |= !file->is_mid_line && ends_mid_line(file);
        file->has_begun = true;
    }
    if (file->owes_newline && write(file->fd, "\n", 1) < 0 && (errno == EAGAIN || errno == EINTR))
        return errno == EAGAIN ? LOGFILE_WOULD_BLOCK : LOGFILE_INTERRUPTED;
    file->owes_newline = false;
    if (!file->path || file->fruitless_opens >= MOST_FRUITLESS_OPENS)
        return put(file, lines, size, written);
    struct stat named;
    if (stat(file->path, &named) < 0 || !file_id_equals(id_of(&named), file->id))
        return reopen(file);

    size_t at = *written;
    if (at == size || file->access != LOGFILE_BY_NAME || file->type != LOGFILE_REGULAR)
        return put(file, lines, size, written);
    uint64_t used = (uint64_t)named.st_size;
    uint64_t room = used < file->rules.max_size ? file->rules.max_size - used : 0;
    if (!used || file->is_mid_line || lines_within(lines + at, size - at, room))
        return put(file, lines, at + next_piece(lines + at, size - at, room), written);
    file->rotation_error = -rotate(file);
    return file->rotation_error ? put(file, lines, size, written) : reopen(file);
}

enum logfile_result logfile_write(struct logfile *file, const char *lines, size_t size,
                                  atomic_size_t *written)
{
    enum logfile_result result = write_on(file, lines, size, written);
    if (file->identity)
        file->size = (uint64_t)lseek(file->fd, 0, SEEK_END);
    return result;
}

const char *logfile_explain(int error)
{
    switch (error) {
    case LOGPATH_FOREIGN_SYMLINK:
        return "another user's symbolic link leads to what that user does not own (remove the "
               "link)";
    case LOGPATH_HARD_LINK:
        return "it is a hard link in a directory that other users can write (remove the link)";
    case ECONNREFUSED:
    case ENXIO:
    case EPIPE:
        return "nothing is reading from it";
    default:
        return strerror(error);
    }
}
