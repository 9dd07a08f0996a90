/* The TCP sockets that listen in this network namespace. */
#ifndef OS_LISTENERS_H
#define OS_LISTENERS_H

#include <arpa/inet.h>
#include <stdint.h>

#include "base/vec.h"

struct tcp_listener {
    uint32_t inode;
    uint16_t port;
    struct in6_addr host;            /* as listener_host() gives it */
    char text[INET6_ADDRSTRLEN + 8]; /* 127.0.0.1:80, [::1]:80, or *:80 for every address */
};

typedef VEC(struct tcp_listener) tcp_listeners;

/* Appends them, by port. */
void listeners_list(tcp_listeners *found);
/* An IPv4 or IPv6 address, as IPv6 would write it. */
struct in6_addr listener_host(const struct sockaddr *address);

#endif
