#include "web/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"

bool address_of_host(struct address *address, const struct host_port *parsed)
{
    char *host = host_port_name(parsed);
    bool is_valid;
    if (parsed->host.size && *parsed->host.data == '[') {
        *address = (struct address){.size = sizeof address->v6, .v6.sin6_family = AF_INET6};
        is_valid = inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1;
    } else {
        *address = (struct address){.size = sizeof address->v4, .v4.sin_family = AF_INET};
        const char *number = strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host;
        is_valid = inet_pton(AF_INET, number, &address->v4.sin_addr) == 1;
    }
    free(host);
    /* Both families keep the port in the same place. */
    address->v4.sin_port = htons(parsed->port);
    return is_valid;
}

bool address_parse(struct address *address, const char *text)
{
    struct host_port parsed;
    return host_port_parse(text, NULL, &parsed) == HOST_PORT_GOOD &&
           address_of_host(address, &parsed);
}

bool address_is_loopback(const struct address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

char *address_text(const struct address *address)
{
    char host[INET6_ADDRSTRLEN];
    unsigned port = ntohs(address->v4.sin_port);
    if (address->any.sa_family == AF_INET6)
        return xasprintf("[%s]:%u", inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host),
                         port);
    return xasprintf("%s:%u", inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host), port);
}

int address_listen(struct address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, &address->any, address->size) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &address->any, &address->size) == 0)
        return fd;
    return fd_give_up(fd);
}
