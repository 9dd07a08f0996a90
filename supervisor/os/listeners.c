#include "os/listeners.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "os/fd.h"

static struct tcp_listener describe(const struct inet_diag_msg *socket)
{
    struct tcp_listener listener = {socket->idiag_inode, ntohs(socket->id.idiag_sport), ""};
    const uint32_t *words = socket->id.idiag_src;
    bool is_ipv4 = socket->idiag_family == AF_INET;
    if (!is_ipv4 && !words[0] && !words[1] && words[2] == htonl(0xffff)) {
        is_ipv4 = true;
        words += 3;
    }
    char host[INET6_ADDRSTRLEN] = "";
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, words, host, sizeof host);
    if (!strcmp(host, "0.0.0.0") || !strcmp(host, "::"))
        snprintf(listener.text, sizeof listener.text, "*:%u", listener.port);
    else
        snprintf(listener.text, sizeof listener.text, is_ipv4 ? "%s:%u" : "[%s]:%u", host,
                 listener.port);
    return listener;
}

static void list_family(int fd, uint8_t family, tcp_listeners *found)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        {sizeof request, SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
        {family, IPPROTO_TCP, .idiag_states = 1U << TCP_LISTEN},
    };
    if (send(fd, &request, sizeof request, 0) < 0)
        return;
    _Alignas(struct nlmsghdr) char answer[32 << 10];
    for (ssize_t size; (size = recv(fd, answer, sizeof answer, MSG_DONTWAIT)) > 0;) {
        for (ssize_t at = 0; at < size;) {
            const struct nlmsghdr *header = (const void *)(answer + at);
            if (header->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return;
            VEC_PUSH(found, describe((const void *)(header + 1)));
            at += NLMSG_ALIGN(header->nlmsg_len);
        }
    }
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
