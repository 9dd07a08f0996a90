#include "os/listeners.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"

static struct in6_addr host_of(int family, const uint32_t *words)
{
    if (family == AF_INET)
        return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), words[0]}};
    return (struct in6_addr){.s6_addr32 = {words[0], words[1], words[2], words[3]}};
}

struct in6_addr listener_host(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return host_of(AF_INET, &((const struct sockaddr_in *)address)->sin_addr.s_addr);
    return ((const struct sockaddr_in6 *)address)->sin6_addr;
}

static struct tcp_listener describe(uint32_t inode, uint16_t port, struct in6_addr host)
{
    struct tcp_listener listener = {inode, port, host, ""};
    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&host);
    char name[INET6_ADDRSTRLEN] = "";
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, host.s6_addr32 + (is_ipv4 ? 3 : 0), name, sizeof name);
    if (!strcmp(name, "0.0.0.0") || !strcmp(name, "::"))
        snprintf(listener.text, sizeof listener.text, "*:%u", port);
    else
        snprintf(listener.text, sizeof listener.text, is_ipv4 ? "%s:%u" : "[%s]:%u", name, port);
    return listener;
}

/* It takes microseconds. False if the kernel has no sock_diag, or a sandbox refuses it. */
static bool ask_kernel(int fd, uint8_t family, tcp_listeners *found)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        {sizeof request, SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
        {family, IPPROTO_TCP, .idiag_states = 1U << TCP_LISTEN},
    };
    if (send(fd, &request, sizeof request, 0) < 0)
        return false;
    _Alignas(struct nlmsghdr) char answer[32 << 10];
    for (ssize_t size; (size = recv(fd, answer, sizeof answer, MSG_DONTWAIT)) > 0;) {
        for (ssize_t at = 0; at < size;) {
            const struct nlmsghdr *header = (const void *)(answer + at);
            if (header->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return header->nlmsg_type == NLMSG_DONE && *(const int *)(header + 1) == 0;
            const struct inet_diag_msg *socket = (const void *)(header + 1);
            VEC_PUSH(found, describe(socket->idiag_inode, ntohs(socket->id.idiag_sport),
                                     host_of(family, socket->id.idiag_src)));
            at += NLMSG_ALIGN(header->nlmsg_len);
        }
    }
    return false;
}

/* It takes milliseconds. A host is written as 32-bit words in hex. */
static void read_table(uint8_t family, tcp_listeners *found)
{
    FILE *table = fopen(family == AF_INET ? "/proc/net/tcp" : "/proc/net/tcp6", "re");
    char line[256], hex[33], port[5], state[3], inode[21];
    while (table && fgets(line, sizeof line, table)) {
        if (sscanf(line, "%*s %32[0-9A-F]:%4s %*s %2s %*s %*s %*s %*s %*s %20s", hex, port, state,
                   inode) != 4 ||
            strtoul(state, NULL, 16) != TCP_LISTEN)
            continue;
        uint32_t words[4] = {0};
        for (size_t word = strlen(hex) / 8; word--; hex[word * 8] = '\0')
            words[word] = (uint32_t)strtoul(hex + word * 8, NULL, 16);
        VEC_PUSH(found, describe((uint32_t)strtoul(inode, NULL, 10),
                                 (uint16_t)strtoul(port, NULL, 16), host_of(family, words)));
    }
    if (table)
        fclose(table);
}

static void list_family(int fd, uint8_t family, tcp_listeners *found)
{
    size_t before = found->count;
    if (ask_kernel(fd, family, found))
        return;
    found->count = before;
    read_table(family, found);
}

static int by_port(const void *left, const void *right)
{
    const struct tcp_listener *a = left, *b = right;
    return a->port != b->port ? a->port - b->port : strcmp(a->text, b->text);
}

void listeners_list(tcp_listeners *found)
{
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    list_family(fd, AF_INET, found);
    list_family(fd, AF_INET6, found);
    fd_close(&fd);
    if (found->count)
        qsort(found->items, found->count, sizeof *found->items, by_port);
}
