#include "os/endpoint.h"

#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/socket.h"

/* A dead name server must not pile up threads. */
enum { MAX_LOOKUPS = 64 };

static atomic_int lookups_running;

struct lookup {
    int fd;
    uint16_t port;
    char *host;
};

bool endpoint_local(struct endpoint *endpoint, const char *path)
{
    endpoint->size = socket_name_parse(path, &endpoint->local);
    return endpoint->size > 0;
}

static void add_addresses(struct endpoints *found, const char *host, uint16_t port, int flags)
{
    char service[8];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = flags | AI_NUMERICSERV}, *list;
    if ((found->error = getaddrinfo(host, service, &hints, &list)))
        return;
    for (struct addrinfo *it = list; it && found->count < MAX_ENDPOINTS; it = it->ai_next) {
        struct endpoint *endpoint = &found->items[found->count++];
        endpoint->size = it->ai_addrlen;
        memcpy(&endpoint->inet, it->ai_addr, it->ai_addrlen);
    }
    freeaddrinfo(list);
}

bool endpoints_parse(struct endpoints *found, const char *host, uint16_t port)
{
    memset(found, 0, sizeof *found);
    if (strcasecmp(host, "localhost") == 0) {
        add_addresses(found, "127.0.0.1", port, AI_NUMERICHOST);
        host = "::1";
    }
    add_addresses(found, host, port, AI_NUMERICHOST);
    return found->count > 0;
}

void endpoints_resolve(struct endpoints *found, const char *host, uint16_t port)
{
    if (!endpoints_parse(found, host, port))
        add_addresses(found, host, port, 0);
}

static void end_lookup(struct lookup *lookup)
{
    close(lookup->fd);
    free(lookup->host);
    free(lookup);
    lookups_running--;
}

static void *run_lookup(void *argument)
{
    struct lookup *lookup = argument;
    struct endpoints found;
    endpoints_resolve(&found, lookup->host, lookup->port);
    send(lookup->fd, &found, sizeof found, MSG_NOSIGNAL);
    end_lookup(lookup);
    return NULL;
}

/* Not on libuv's thread pool, which an exiting process waits for. */
int endpoints_resolve_later(const char *host, uint16_t port)
{
    int ends[2];
    if (lookups_running >= MAX_LOOKUPS)
        return -EAGAIN;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return -errno;
    struct lookup *lookup = xmalloc(sizeof *lookup);
    *lookup = (struct lookup){.fd = ends[1], .port = port, .host = xstrdup(host)};
    lookups_running++;

    pthread_t thread;
    int error = pthread_create(&thread, NULL, run_lookup, lookup);
    if (error) {
        end_lookup(lookup);
        close(ends[0]);
        return -error;
    }
    pthread_detach(thread);
    return ends[0];
}
