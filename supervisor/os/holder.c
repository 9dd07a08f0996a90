#include "os/holder.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "os/fd.h"
#include "os/listeners.h"

/* How well a listener's address fits. The kernel gives a connection to the best. */
enum fit { FIT_NONE, FIT_BOTH_FAMILIES, FIT_WILDCARD, FIT_EXACT };

struct listeners {
    enum fit fit;
    VEC(uint32_t) inodes;
};

static int local_holder(const struct endpoint *endpoint)
{
    struct ucred peer = {0};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && connect(fd, &endpoint->any, endpoint->size) == 0)
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    fd_close(&fd);
    return peer.pid;
}

static bool is_on_this_machine(struct endpoint endpoint)
{
    endpoint.inet.sin6_port = 0; /* it lies at the same place in both families */
    int fd = socket(endpoint.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool is_bound = fd >= 0 && bind(fd, &endpoint.any, endpoint.size) == 0;
    fd_close(&fd);
    return is_bound;
}

/* `host` is as /proc/net/tcp writes it: each 32 bits as a number in hex. */
static enum fit fit_of(const char *host, const struct endpoint *endpoint)
{
    char wanted[33];
    bool is_ipv4 = endpoint->any.sa_family == AF_INET;
    const uint32_t *words = endpoint->inet.sin6_addr.s6_addr32;
    if (is_ipv4)
        snprintf(wanted, sizeof wanted, "%08X",
                 ((const struct sockaddr_in *)&endpoint->any)->sin_addr.s_addr);
    else
        snprintf(wanted, sizeof wanted, "%08X%08X%08X%08X", words[0], words[1], words[2], words[3]);
    if (strcmp(host, wanted) == 0)
        return FIT_EXACT;
    /* Java listens on an IPv4 address through an IPv6 socket. */
    char mapped[sizeof wanted + 24];
    snprintf(mapped, sizeof mapped, "%016X%08X%s", 0, htonl(0xffff), wanted);
    if (is_ipv4 && strcmp(host, mapped) == 0)
        return FIT_EXACT;
    if (host[strspn(host, "0")])
        return FIT_NONE;
    if (strlen(host) == strlen(wanted))
        return FIT_WILDCARD;
    return is_ipv4 ? FIT_BOTH_FAMILIES : FIT_NONE;
}

static void read_table(const char *path, const struct endpoint *endpoint, struct listeners *found)
{
    FILE *table = fopen(path, "re");
    if (!table)
        return;
    char line[256], host[33], port[5], state[3], inode[21];
    while (fgets(line, sizeof line, table)) {
        if (sscanf(line, "%*s %32[0-9A-F]:%4s %*s %2s %*s %*s %*s %*s %*s %20s", host, port, state,
                   inode) != 4)
            continue;
        /* Listeners come first. */
        if (strtol(state, NULL, 16) != TCP_LISTEN)
            break;
        bool has_port = strtol(port, NULL, 16) == ntohs(endpoint->inet.sin6_port);
        enum fit fit = has_port ? fit_of(host, endpoint) : FIT_NONE;
        if (fit == FIT_NONE || fit < found->fit)
            continue;
        if (fit > found->fit)
            found->inodes.count = 0;
        found->fit = fit;
        VEC_PUSH(&found->inodes, (uint32_t)strtoul(inode, NULL, 10));
    }
    fclose(table);
}

/* The first of them that listens there, or 0. */
static int first_holder(const struct endpoint *endpoint, const pid_list *pids)
{
    struct listeners found = {0};
    if (is_on_this_machine(*endpoint)) {
        read_table("/proc/net/tcp", endpoint, &found);
        read_table("/proc/net/tcp6", endpoint, &found);
    }
    int holder = 0;
    for (size_t i = 0; i < pids->count && found.inodes.count && !holder; i++) {
        if (proc_holds_socket(pids->items[i], found.inodes.items, found.inodes.count))
            holder = pids->items[i];
    }
    VEC_FREE(&found.inodes);
    return holder;
}

int holder_find(const struct endpoint *endpoint)
{
    if (endpoint->any.sa_family == AF_UNIX)
        return local_holder(endpoint);
    /* Tried first, which spares the search to a pool and to a worker that is retried. */
    static int last;
    pid_list pids = {0};
    VEC_PUSH(&pids, last);
    proc_list_all(&pids);
    last = first_holder(endpoint, &pids);
    VEC_FREE(&pids);
    return last;
}

static int name_holder(uint16_t port, const inode_list *inodes, struct buf *out)
{
    /* Tried first, which spares the search to a worker that is retried. */
    static int last;
    pid_list pids = {0};
    VEC_PUSH(&pids, last);
    proc_list_all(&pids);
    struct process holder = {0};
    for (size_t i = 0; i < pids.count && !holder.pid; i++)
        if (proc_holds_socket(pids.items[i], inodes->items, inodes->count))
            proc_read(pids.items[i], &holder);
    VEC_FREE(&pids);
    buf_printf(out, "port %u is held by ", port);
    text_plain(out, holder.name, strlen(holder.name));
    if (holder.pid)
        buf_printf(out, " (pid %d)", holder.pid);
    else
        buf_puts(out, "another user's process, which `sudo ss -ltnp` names");
    return last = holder.pid;
}

int holder_explain(const uint16_t *ports, size_t count, struct buf *out)
{
    tcp_listeners listeners = {0};
    listeners_list(&listeners);
    inode_list inodes = {0};
    int holder = 0;
    for (size_t i = 0; i < count && !inodes.count; i++) {
        VEC_EACH (listener, &listeners)
            if (listener->port == ports[i])
                VEC_PUSH(&inodes, listener->inode);
        if (inodes.count)
            holder = name_holder(ports[i], &inodes, out);
    }
    VEC_FREE(&inodes);
    VEC_FREE(&listeners);
    return holder;
}

bool holder_is_among(const struct endpoint *endpoint, const process_list *processes)
{
    pid_list pids = {0};
    VEC_EACH (process, processes)
        VEC_PUSH(&pids, process->pid);
    int holder =
        endpoint->any.sa_family == AF_UNIX ? local_holder(endpoint) : first_holder(endpoint, &pids);
    bool is_among = false;
    VEC_EACH (pid, &pids)
        is_among |= *pid == holder;
    VEC_FREE(&pids);
    return is_among;
}
