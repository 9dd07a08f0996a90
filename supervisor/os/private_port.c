#include "os/private_port.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/hash.h"

/* Above those that Linux gives to clients, so that none is taken while its server starts. */
enum { FIRST_PORT = 61000, PORT_COUNT = 65536 - FIRST_PORT };

/* Returns the socket, or a negative errno. */
static int bind_to(int type, const void *address, socklen_t size)
{
    int fd = socket(((const struct sockaddr *)address)->sa_family, type | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    if (bind(fd, address, size) == 0)
        return fd;
    return fd_give_up(fd);
}

static bool is_in_use(const void *address, socklen_t size)
{
    int fd = bind_to(SOCK_STREAM, address, size);
    if (fd >= 0)
        close(fd);
    return fd == -EADDRINUSE;
}

/* The port itself cannot be held, or a server could not bind it. An abstract name stands for it. */
static int reserve(uint16_t port)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "coppice port %u", port);
    int fd = bind_to(SOCK_STREAM, &name, sizeof name);
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    if (fd < 0 || (!is_in_use(&four, sizeof four) && !is_in_use(&six, sizeof six)))
        return fd;
    close(fd);
    return -EADDRINUSE;
}

int private_port_reserve(uint16_t *port)
{
    /* In turn, so that a port rests for long before another process has it. */
    static uint64_t turn;
    if (!turn)
        turn = hash_mix(monotonic_ms() + (uint64_t)getpid());
    int fd = -EADDRINUSE;
    for (int tried = 0; tried < PORT_COUNT && fd == -EADDRINUSE; tried++)
        fd = reserve(*port = (uint16_t)(FIRST_PORT + turn++ % PORT_COUNT));
    return fd;
}
