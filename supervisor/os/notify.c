#include "os/notify.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "os/endpoint.h"

static bool line_is(const char *line, size_t length, const char *text)
{
    return length == strlen(text) && memcmp(line, text, length) == 0;
}

/* Whether the line is `key` and then a number. */
static bool read_number(const char *line, size_t length, const char *key, uint64_t *number)
{
    size_t at = strlen(key);
    *number = 0;
    if (length <= at || !line_is(line, at, key))
        return false;
    for (; at < length; at++) {
        if (line[at] < '0' || line[at] > '9' || __builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, line[at] - '0', number))
            return false;
    }
    return true;
}

/* Microseconds, which are rounded up. */
static bool read_time(const char *line, size_t length, const char *key, uint64_t *ms)
{
    uint64_t us;
    if (!read_number(line, length, key, &us))
        return false;
    *ms = us / 1000 + (us % 1000 != 0);
    return true;
}

struct notification notify_parse(const char *bytes, size_t size)
{
    static const char status[] = "STATUS=";
    struct notification found = {0};
    for (size_t at = 0, length; at < size; at += length + 1) {
        const char *line = bytes + at;
        /* Senders written by hand often include their string's terminator. */
        for (length = 0; at + length < size && line[length] && line[length] != '\n';)
            length++;
        found.is_ready |= line_is(line, length, "READY=1");
        found.is_alive |= line_is(line, length, "WATCHDOG=1");
        found.is_hung |= line_is(line, length, "WATCHDOG=trigger");
        found.is_stopping |= line_is(line, length, "STOPPING=1");
        uint64_t pid;
        if (read_number(line, length, "MAINPID=", &pid) && pid <= INT32_MAX)
            found.main_pid = (int)pid;
        read_time(line, length, "EXTEND_TIMEOUT_USEC=", &found.extend_ms);
        if (read_time(line, length, "WATCHDOG_USEC=", &found.watchdog_ms) && !found.watchdog_ms)
            found.watchdog_ms = UINT64_MAX;
        if (length >= strlen(status) && line_is(line, strlen(status), status)) {
            found.status = line + strlen(status);
            found.status_length = length - strlen(status);
        }
    }
    return found;
}

int notify_open(char name[NOTIFY_NAME_BYTES])
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    /* Given only a family, the kernel picks a free abstract name. */
    struct endpoint at = {.size = sizeof at.local, .local.sun_family = AF_UNIX};
    if (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &at.any, sizeof(sa_family_t)) < 0 || getsockname(fd, &at.any, &at.size) < 0)
        return fd_give_up(fd);
    snprintf(name, NOTIFY_NAME_BYTES, "@%.*s", NOTIFY_NAME_BYTES - 2, at.local.sun_path + 1);
    return fd;
}

ssize_t notify_receive(int fd, char bytes[NOTIFY_MAX_BYTES], struct ucred *sender)
{
    /* With room for the credentials alone, the kernel closes any descriptors for us. */
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *sender)];
    struct msghdr message = {
        .msg_iov = &(struct iovec){bytes, NOTIFY_MAX_BYTES},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    ssize_t size = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *header = size < 0 ? NULL : CMSG_FIRSTHDR(&message);
    if (!header || header->cmsg_type != SCM_CREDENTIALS)
        return -1;
    memcpy(sender, CMSG_DATA(header), sizeof *sender);
    return size;
}
