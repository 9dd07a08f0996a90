#include "os/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/hash.h"
#include "base/socket.h"
#include "os/endpoint.h"
#include "os/mark.h"

enum {
    WAIT_MS = 3 * KILL_PATIENCE_MS,
    /* A holder that has just been killed, or is just exiting, may still answer once. */
    SECOND_OPINION_MS = 200,
    /* A file's holder cannot be asked whether it is on its way out. */
    SILENCE_MS = 1000,
    RETRY_MS = 2,
    BACKLOG = 16,
};

enum answer { ANSWER_WORKING, ANSWER_GONE, ANSWER_NONE, ANSWER_STRANGER };

uint64_t lock_identity(const char *path)
{
    char *ancestor = xstrdup(path), *real = NULL, *slash;
    while (!real && (slash = strrchr(ancestor, '/'))) {
        *slash = '\0';
        real = realpath(*ancestor ? ancestor : "/", NULL);
    }
    /* The device tells apart containers that share a network and have the same paths. */
    struct stat directory = {0};
    if (real)
        stat(real, &directory);
    char *whole = xasprintf("%s%s", real ? real : "", path + strlen(ancestor));
    uint64_t identity = hash_bytes(whole, strlen(whole)) ^ hash_mix(directory.st_dev);
    free(whole);
    free(real);
    free(ancestor);
    return identity;
}

uint64_t lock_spelling(const char *path)
{
    return hash_mix(hash_bytes(path, strlen(path))) ^ lock_identity("/");
}

static bool has_claim(uid_t uid, const char *path)
{
    struct stat file;
    return uid == 0 || uid == geteuid() || (stat(path, &file) == 0 && file.st_uid == uid);
}

static enum answer hear_holder(struct lock *lock, int fd, const char *path, uint64_t deadline)
{
    struct ucred holder = socket_peer(fd);
    lock->holder_pid = holder.pid;
    lock->holder_uid = holder.uid;
    if (!has_claim(holder.uid, path))
        return ANSWER_STRANGER;
    if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, ms_until(deadline)) <= 0)
        return ANSWER_NONE;
    char byte;
    return read(fd, &byte, 1) == 1 ? ANSWER_WORKING : ANSWER_GONE;
}

static enum answer ask_holder(struct lock *lock, const struct endpoint *name, const char *path,
                              uint64_t deadline)
{
    int fd = socket_dial(&name->local, name->size, SOCK_STREAM);
    enum answer answer = fd < 0 ? ANSWER_GONE : hear_holder(lock, fd, path, deadline);
    fd_close(&fd);
    return answer;
}

static bool try_bind(struct lock *lock, const struct endpoint *name)
{
    lock->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (lock->fd >= 0 && bind(lock->fd, &name->any, name->size) == 0 &&
        listen(lock->fd, BACKLOG) == 0)
        return true;
    lock->error = errno;
    fd_close(&lock->fd);
    return false;
}

enum lock_result lock_take(struct lock *lock, const char *path, uint64_t identity)
{
    char text[32];
    struct endpoint name;
    snprintf(text, sizeof text, "@coppice/%016" PRIx64, identity);
    endpoint_local(&name, text);

    *lock = (struct lock){.holder_uid = (uid_t)-1};
    uint64_t began = monotonic_ms(), deadline = began + WAIT_MS;
    bool has_answered = false;
    while (!try_bind(lock, &name)) {
        if (lock->error != EADDRINUSE)
            return LOCK_FAILED;
        /* Every Coppice listens, so a holder that never let us connect is none. */
        if (lock->holder_uid == (uid_t)-1 && monotonic_ms() >= began + SECOND_OPINION_MS)
            return LOCK_SQUATTED;
        if (monotonic_ms() >= deadline)
            return LOCK_STUCK;
        switch (ask_holder(lock, &name, path, deadline)) {
        case ANSWER_STRANGER:
            return LOCK_SQUATTED;
        case ANSWER_WORKING:
            if (has_answered)
                return LOCK_IN_USE;
            has_answered = true;
            poll(NULL, 0, SECOND_OPINION_MS);
            break;
        case ANSWER_GONE:
        case ANSWER_NONE:
            poll(NULL, 0, RETRY_MS);
            break;
        }
    }
    return LOCK_TAKEN;
}

void lock_answer(int fd)
{
    int caller = accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (caller >= 0)
        send(caller, "", 1, MSG_NOSIGNAL);
    fd_close(&caller);
}

static bool is_at(int fd, const char *file)
{
    struct stat opened, named;
    return fstat(fd, &opened) == 0 && lstat(file, &named) == 0 && opened.st_ino == named.st_ino;
}

enum lock_result lock_take_file(struct lock *lock, const char *file)
{
    *lock = (struct lock){0};
    for (uint64_t deadline = monotonic_ms() + SILENCE_MS;; poll(NULL, 0, RETRY_MS)) {
        lock->fd = open(file, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
        lock->error = lock->fd < 0 || flock(lock->fd, LOCK_EX | LOCK_NB) < 0 ? errno : 0;
        /* The last holder may have removed the file after we opened it. */
        if (!lock->error && is_at(lock->fd, file))
            return LOCK_TAKEN;
        fd_close(&lock->fd);
        if (lock->error && lock->error != EWOULDBLOCK)
            return LOCK_FAILED;
        if (monotonic_ms() >= deadline)
            return lock->error ? LOCK_IN_USE : LOCK_FAILED;
    }
}

void lock_release_file(struct lock *lock, const char *file)
{
    if (lock->fd >= 0 && is_at(lock->fd, file))
        unlink(file);
    fd_close(&lock->fd);
}
