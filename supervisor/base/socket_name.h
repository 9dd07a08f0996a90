/* The address of a Unix socket, from a name such as $NOTIFY_SOCKET holds. */
#ifndef BASE_SOCKET_NAME_H
#define BASE_SOCKET_NAME_H

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

/* A leading @ names an abstract socket. Returns the address's size, or 0 for too long a name. */
static inline socklen_t socket_name_parse(const char *name, struct sockaddr_un *address)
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

#endif
