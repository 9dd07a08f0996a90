/* The processes of a tree that have lost their parents, however this Linux lets them be found. */
#ifndef OS_ORPHANS_H
#define OS_ORPHANS_H

#include "os/platform.h"
#include "os/proc.h"

/* How often to look for an end that no SIGCHLD and no pidfd will tell of. */
enum { LOOK_AGAIN_MS = 50 };

/* The kernel has them in one list, that of the children of the keeper's first thread. */
static inline bool orphans_have_list(void)
{
    return !refused.subreaper && !refused.children_lists;
}

/* Appends them. With no such list, the keeper's other children may be among them. */
void orphans_list(int keeper, uint64_t tree, pid_list *pids);

#endif
