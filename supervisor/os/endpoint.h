/* Socket addresses. */
#ifndef OS_ENDPOINT_H
#define OS_ENDPOINT_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/un.h>

enum { MAX_ENDPOINTS = 8 };

struct endpoint {
    socklen_t size;
    union {
        struct sockaddr any;
        struct sockaddr_in6 inet;
        struct sockaddr_un local;
    };
};

struct endpoints {
    int error; /* for gai_strerror(), if there are none */
    size_t count;
    struct endpoint items[MAX_ENDPOINTS];
};

/* A leading @ names an abstract socket. False if the path is too long. */
bool endpoint_local(struct endpoint *endpoint, const char *path);

/* Never blocks. False if `host` is neither a numeric address nor localhost. */
bool endpoints_parse(struct endpoints *found, const char *host, uint16_t port);
/* May block for as long as the resolver does. */
void endpoints_resolve(struct endpoints *found, const char *host, uint16_t port);
/*
 * Resolves on a thread. Returns a descriptor from which one `struct endpoints` can then be read,
 * and which may be closed at any time; or a negative errno.
 */
int endpoints_resolve_later(const char *host, uint16_t port);

#endif
