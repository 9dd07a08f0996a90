#include "keeper/lifeline.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/fd.h"

bool lifeline_tie(struct lifeline *lifeline, int group)
{
    if (group <= 1 || group == getpgrp() ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, lifeline->ends) < 0) {
        *lifeline = NO_LIFELINE;
        return false;
    }
    /* The end that closes second is the one that signals, and the order is the kernel's choice. */
    for (int i = 0; i < 2; i++) {
        fcntl(lifeline->ends[i], F_SETOWN, -group);
        fcntl(lifeline->ends[i], F_SETSIG, SIGKILL);
        fcntl(lifeline->ends[i], F_SETFL, O_ASYNC);
    }
    return true;
}

void lifeline_move(struct lifeline *lifeline, int group)
{
    for (int i = 0; i < 2 && group > 1 && group != getpgrp(); i++)
        fcntl(lifeline->ends[i], F_SETOWN, -group);
}

bool lifeline_untie(struct lifeline *lifeline)
{
    for (int i = 0; i < 2 && lifeline->ends[i] >= 0; i++)
        fcntl(lifeline->ends[i], F_SETFL, 0);
    return lifeline_cut(lifeline);
}

bool lifeline_cut(struct lifeline *lifeline)
{
    bool was_tied = lifeline->ends[0] >= 0;
    fd_close(&lifeline->ends[0]);
    fd_close(&lifeline->ends[1]);
    return was_tied;
}
