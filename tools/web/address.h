/* Where to listen. */
#ifndef WEB_ADDRESS_H
#define WEB_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>

#include "base/host_port.h"

struct address {
    socklen_t size;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
};

/* "A.B.C.D", "[IPV6]" or "localhost". No name is ever looked up. */
bool address_of_host(struct address *address, const struct host_port *parsed);
/* "[HOST:]PORT", on loopback if there is no host. */
bool address_parse(struct address *address, const char *text);
bool address_is_loopback(const struct address *address);
/* "HOST:PORT", which the caller frees. */
char *address_text(const struct address *address);

/* A listening descriptor, or a negative errno. Port 0 is replaced by the one that was given out. */
int address_listen(struct address *address);

#endif
