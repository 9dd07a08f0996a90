/* The receiving side of sd_notify; base/announce.h is the other. */
#ifndef OS_NOTIFY_H
#define OS_NOTIFY_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

enum { NOTIFY_MAX_BYTES = 4096, NOTIFY_NAME_BYTES = 16 };

struct notification {
    bool is_ready;        /* READY=1 */
    bool is_alive;        /* WATCHDOG=1 */
    bool is_hung;         /* WATCHDOG=trigger */
    bool is_stopping;     /* STOPPING=1 */
    uint64_t extend_ms;   /* EXTEND_TIMEOUT_USEC=, or 0 */
    uint64_t watchdog_ms; /* WATCHDOG_USEC=, or 0; UINT64_MAX turns the watchdog off */
    int main_pid;         /* MAINPID=, or 0 */
    const char *status;   /* STATUS=, not terminated; or null */
    size_t status_length;
};

struct notification notify_parse(const char *bytes, size_t size);

/*
 * An abstract socket, which any user can reach and which needs no file system. Writes its name for
 * NOTIFY_SOCKET. Returns a descriptor or a negative errno.
 */
int notify_open(char name[NOTIFY_NAME_BYTES]);
/* The size of the next message, or -1 if none waits. Descriptors that came with it are closed. */
ssize_t notify_receive(int fd, char bytes[NOTIFY_MAX_BYTES], struct ucred *sender);

#endif
