#include "web/visitor.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <string.h>
#include <unistd.h>

#include "web/address.h"

static void describe_end(const struct address *end, __be32 host[4], __be16 *port)
{
    bool is_v4 = end->any.sa_family == AF_INET;
    *port = is_v4 ? end->v4.sin_port : end->v6.sin6_port;
    if (is_v4)
        host[0] = end->v4.sin_addr.s_addr;
    else
        memcpy(host, &end->v6.sin6_addr, sizeof end->v6.sin6_addr);
}

bool visitor_uid(int connection, uid_t *uid)
{
    struct address near = {.size = sizeof near.v6}, far = near;
    if (getsockname(connection, &near.any, &near.size) < 0 ||
        getpeername(connection, &far.any, &far.size) < 0)
        return false;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        {.nlmsg_len = sizeof question,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = (__u8)far.any.sa_family,
         .sdiag_protocol = IPPROTO_TCP,
         .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    struct inet_diag_sockid *id = &question.body.id;
    describe_end(&far, id->idiag_src, &id->idiag_sport);
    describe_end(&near, id->idiag_dst, &id->idiag_dport);

    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer;
    int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    if (kernel < 0)
        return false;
    bool is_answered = send(kernel, &question, sizeof question, 0) == sizeof question &&
                       recv(kernel, &answer, sizeof answer, 0) == sizeof answer &&
                       answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    close(kernel);
    /* A closed socket has no inode and passes for root's; failing that, a listener is found. */
    if (!is_answered || !answer.body.idiag_inode || answer.body.id.idiag_dport != id->idiag_dport)
        return false;
    *uid = answer.body.idiag_uid;
    return true;
}
