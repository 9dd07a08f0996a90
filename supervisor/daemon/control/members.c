#include "daemon/control/members.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "wire/connect.h"

/* A verb that is not here is the owner's alone. None may give an environment or take a command. */
static const char *const open_verbs[] = {
    "status", "why",      "pid",     "wait",         "logs",  "events", "history", "usage",
    "graph",  "forecast", "routees", "dead-letters", "start", "stop",   "restart", "signal",
};

static bool has_further_group(int fd, gid_t group)
{
    socklen_t size = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || errno != ERANGE)
        return false;
    gid_t *groups = xmalloc(size);
    bool has = false;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0)
        for (size_t i = 0; i < size / sizeof *groups; i++)
            has |= groups[i] == group;
    free(groups);
    return has;
}

enum standing standing_of(int fd, gid_t group)
{
    struct ucred peer = wire_peer(fd);
    if (peer.uid == 0 || peer.uid == geteuid())
        return STANDING_OWNER;
    bool is_member = group != NO_GROUP && peer.uid != (uid_t)-1 &&
                     (peer.gid == group || has_further_group(fd, group));
    return is_member ? STANDING_MEMBER : STANDING_STRANGER;
}

bool members_may(const char *verb, const struct request *request)
{
    if (request_flag(request, "retry") || request_flag(request, "purge"))
        return false;
    for (size_t i = 0; i < COUNT_OF(open_verbs); i++)
        if (strcmp(verb, open_verbs[i]) == 0)
            return true;
    return false;
}
