#include "os/accepted.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "os/endpoint.h"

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

static void copy_host(uint32_t *words, const struct endpoint *endpoint)
{
    if (endpoint->any.sa_family == AF_INET)
        words[0] = ((const struct sockaddr_in *)&endpoint->any)->sin_addr.s_addr;
    else
        memcpy(words, &endpoint->inet.sin6_addr, sizeof endpoint->inet.sin6_addr);
}

uint32_t accepted_inode(int client_fd)
{
    struct endpoint client = {.size = sizeof client.local}, server = client;
    if (getsockname(client_fd, &client.any, &client.size) < 0 ||
        getpeername(client_fd, &server.any, &server.size) < 0)
        return 0;
    if (client.any.sa_family == AF_UNIX)
        return local_peer(client_fd);
    struct inet_diag_req_v2 question = {
        .sdiag_family = (uint8_t)client.any.sa_family,
        .sdiag_protocol = IPPROTO_TCP,
        /* The port lies at the same place in both families. */
        .id = {.idiag_sport = server.inet.sin6_port,
               .idiag_dport = client.inet.sin6_port,
               .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    copy_host(question.id.idiag_src, &server);
    copy_host(question.id.idiag_dst, &client);
    struct inet_diag_msg answer;
    bool is_answered = ask(&question, sizeof question, &answer, sizeof answer);
    return is_answered && answer.idiag_state != TCP_LISTEN ? answer.idiag_inode : 0;
}
