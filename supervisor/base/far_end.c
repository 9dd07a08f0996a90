#include "base/far_end.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"

/* Asks the kernel about one socket, and fills `answer` with the start of what it says. */
static bool ask(const void *question, size_t question_size, void *answer, size_t answer_size)
{
    struct {
        struct nlmsghdr head;
        char body[512];
    } message = {{.nlmsg_len = (uint32_t)NLMSG_LENGTH(question_size),
                  .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                  .nlmsg_flags = NLM_F_REQUEST},
                 {0}};
    memcpy(message.body, question, question_size);
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    bool is_answered =
        fd >= 0 && send(fd, &message, message.head.nlmsg_len, 0) > 0 &&
        recv(fd, &message, sizeof message, 0) >= (ssize_t)NLMSG_LENGTH(answer_size) &&
        message.head.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    fd_close(&fd);
    memcpy(answer, message.body, answer_size);
    return is_answered;
}

static uint32_t local_peer(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return 0;
    struct unix_diag_req question = {.sdiag_family = AF_UNIX,
                                     .udiag_ino = (uint32_t)status.st_ino,
                                     .udiag_show = UDIAG_SHOW_PEER,
                                     .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    struct {
        struct unix_diag_msg socket;
        struct nlattr attribute;
        uint32_t inode;
    } answer;
    bool is_answered = ask(&question, sizeof question, &answer, sizeof answer);
    return is_answered && answer.attribute.nla_type == UNIX_DIAG_PEER ? answer.inode : 0;
}

union address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

static void describe(const union address *address, uint32_t host[4], uint16_t *port)
{
    *port = address->four.sin_port; /* it lies at the same place in both families */
    if (address->any.sa_family == AF_INET)
        host[0] = address->four.sin_addr.s_addr;
    else
        memcpy(host, &address->six.sin6_addr, sizeof address->six.sin6_addr);
}

struct far_end far_end_of(int fd)
{
    const struct far_end unknown = {0, (uid_t)-1};
    union address near = {0}, far = {0};
    if (getsockname(fd, &near.any, &(socklen_t){sizeof near}) < 0 ||
        getpeername(fd, &far.any, &(socklen_t){sizeof far}) < 0)
        return unknown;
    if (near.any.sa_family == AF_UNIX)
        return (struct far_end){local_peer(fd), unknown.uid};

    struct inet_diag_req_v2 question = {
        .sdiag_family = (uint8_t)far.any.sa_family,
        .sdiag_protocol = IPPROTO_TCP,
        .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    describe(&far, question.id.idiag_src, &question.id.idiag_sport);
    describe(&near, question.id.idiag_dst, &question.id.idiag_dport);
    struct inet_diag_msg answer;
    /* A closed socket has no inode and passes for root's; failing that, a listener is found. */
    if (!ask(&question, sizeof question, &answer, sizeof answer) || !answer.idiag_inode ||
        answer.id.idiag_dport != question.id.idiag_dport)
        return unknown;
    return (struct far_end){answer.idiag_inode, answer.idiag_uid};
}
