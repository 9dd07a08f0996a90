#include "os/holder.h"

#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/socket.h"
#include "base/text.h"
#include "os/listeners.h"

/* How well a listener's address fits. The kernel gives a connection to the best. */
enum fit { FIT_NONE, FIT_BOTH_FAMILIES, FIT_WILDCARD, FIT_EXACT };

static int local_holder(const struct endpoint *endpoint)
{
    int fd = socket_dial(&endpoint->local, endpoint->size, SOCK_STREAM);
    int pid = fd < 0 ? 0 : socket_peer(fd).pid;
    fd_close(&fd);
    return pid;
}

static bool is_on_this_machine(struct endpoint endpoint)
{
    endpoint.inet.sin6_port = 0; /* it lies at the same place in both families */
    int fd = socket(endpoint.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool is_bound = fd >= 0 && bind(fd, &endpoint.any, endpoint.size) == 0;
    fd_close(&fd);
    return is_bound;
}

static enum fit fit_of(const struct in6_addr *host, const struct in6_addr *wanted)
{
    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(wanted);
    if (IN6_ARE_ADDR_EQUAL(host, wanted))
        return FIT_EXACT;
    if (IN6_IS_ADDR_UNSPECIFIED(host))
        return is_ipv4 ? FIT_BOTH_FAMILIES : FIT_WILDCARD;
    return is_ipv4 && IN6_IS_ADDR_V4MAPPED(host) && !host->s6_addr32[3] ? FIT_WILDCARD : FIT_NONE;
}

/* The sockets that a connection to it may reach. */
static inode_list sockets_at(const struct endpoint *endpoint)
{
    tcp_listeners listeners = {0};
    if (is_on_this_machine(*endpoint))
        listeners_list(&listeners);
    struct in6_addr wanted = listener_host(&endpoint->any);
    inode_list inodes = {0};
    enum fit best = FIT_NONE;
    VEC_EACH (listener, &listeners) {
        bool has_port = listener->port == ntohs(endpoint->inet.sin6_port);
        enum fit fit = has_port ? fit_of(&listener->host, &wanted) : FIT_NONE;
        if (fit == FIT_NONE || fit < best)
            continue;
        if (fit > best)
            inodes.count = 0;
        best = fit;
        VEC_PUSH(&inodes, listener->inode);
    }
    VEC_FREE(&listeners);
    return inodes;
}

/* A process that holds one of them, or 0. */
static int search(const inode_list *inodes)
{
    /* Tried first, which spares the search to a pool and to a worker that is retried. */
    static int last;
    pid_list pids = {0};
    VEC_PUSH(&pids, last);
    proc_list_all(&pids);
    last = 0;
    for (size_t i = 0; i < pids.count && inodes->count && !last; i++)
        if (proc_holds_socket(pids.items[i], inodes->items, inodes->count))
            last = pids.items[i];
    VEC_FREE(&pids);
    return last;
}

int holder_find(const struct endpoint *endpoint)
{
    if (endpoint->any.sa_family == AF_UNIX)
        return local_holder(endpoint);
    inode_list inodes = sockets_at(endpoint);
    int holder = search(&inodes);
    VEC_FREE(&inodes);
    return holder;
}

static int name_holder(uint16_t port, const inode_list *inodes, struct buf *out)
{
    struct process holder = {0};
    int pid = search(inodes);
    if (pid)
        proc_read(pid, &holder);
    buf_printf(out, "port %u is held by ", port);
    text_plain(out, holder.name, strlen(holder.name));
    if (holder.pid)
        buf_printf(out, " (pid %d)", holder.pid);
    else
        buf_puts(out, "another user's process, which `sudo ss -ltnp` names");
    return holder.pid;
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
    bool is_local = endpoint->any.sa_family == AF_UNIX, is_among = false;
    int holder = is_local ? local_holder(endpoint) : 0;
    inode_list inodes = is_local ? (inode_list){0} : sockets_at(endpoint);
    VEC_EACH (process, processes)
        is_among = is_among || process->pid == holder ||
                   (inodes.count && proc_holds_socket(process->pid, inodes.items, inodes.count));
    VEC_FREE(&inodes);
    return is_among;
}
