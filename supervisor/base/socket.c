#include "base/socket.h"

#include <assert.h>
#include <errno.h>
#include <stddef.h>
#include <string.h>

#include "base/fd.h"

socklen_t socket_name_parse(const char *name, struct sockaddr_un *address)
{
    size_t length = strlen(name);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (length >= sizeof address->sun_path)
        return 0;
    memcpy(address->sun_path, name, length);
    if (*name == '@')
        address->sun_path[0] = '\0';
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
}

int socket_dial(const struct sockaddr_un *address, socklen_t size, int type)
{
    int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return fd >= 0 && connect(fd, (const struct sockaddr *)address, size) == 0 ? fd
                                                                               : fd_give_up(fd);
}

struct ucred socket_peer(int fd)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

gid_list socket_peer_groups(int fd)
{
    gid_list groups = {0};
    socklen_t size = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || errno != ERANGE)
        return groups;
    groups.items = xmalloc(size);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups.items, &size) == 0)
        groups.count = groups.capacity = size / sizeof *groups.items;
    return groups;
}

ssize_t socket_send_with(int fd, struct bytes bytes, const int *fds, size_t count, int flags)
{
    assert(count <= SOCKET_MAX_DESCRIPTORS);
    _Alignas(struct cmsghdr) char room[CMSG_SPACE(SOCKET_MAX_DESCRIPTORS * sizeof *fds)];
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes.data, bytes.size},
                             .msg_iovlen = 1};
    if (count) {
        message.msg_controllen = (socklen_t)CMSG_SPACE(count * sizeof *fds);
        struct cmsghdr *header = message.msg_control = memset(room, 0, message.msg_controllen);
        *header = (struct cmsghdr){.cmsg_len = (socklen_t)CMSG_LEN(count * sizeof *fds),
                                   .cmsg_level = SOL_SOCKET,
                                   .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), fds, count * sizeof *fds);
    }
    return sendmsg(fd, &message, flags | MSG_NOSIGNAL);
}
