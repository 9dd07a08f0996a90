#include "daemon/control/members.h"

#include <string.h>
#include <unistd.h>

#include "base/socket.h"

/* A verb that is not here is the owner's alone. None may give an environment or take a command. */
static const char *const open_verbs[] = {
    "status", "why",      "pid",     "wait",         "logs",  "events", "history", "usage",
    "graph",  "forecast", "routees", "dead-letters", "start", "stop",   "restart", "signal",
};

static bool has_further_group(int fd, gid_t group)
{
    gid_list groups = socket_peer_groups(fd);
    bool has = false;
    VEC_EACH (further, &groups)
        has |= *further == group;
    VEC_FREE(&groups);
    return has;
}

enum standing standing_of(int fd, gid_t group)
{
    struct ucred peer = socket_peer(fd);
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
