#include "os/orphans.h"

#include "base/fd.h"
#include "os/mark.h"

enum { MOST_ROUNDS = 4 };

static bool is_orphan(int keeper, uint64_t tree, int pid)
{
    struct process process;
    if ((refused.subreaper && !mark_read(tree, pid)) || !proc_read(pid, &process))
        return false;
    if (process.parent == keeper)
        return true;
    /* One that may not be signalled is a stranger's, however marked. */
    return refused.subreaper && !proc_is_dead(&process) && !mark_read(tree, process.parent) &&
           proc_signal(&process, 0) == 0;
}

static int by_number(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

/* One may fork and end before its turn comes, so each round takes those born during the last. */
static void search(int keeper, uint64_t tree, pid_list *pids)
{
    pid_list seen = {0};
    bool has_news = true;
    for (int round = 0; has_news && round < MOST_ROUNDS; round++) {
        pid_list all = {0};
        proc_list_all(&all);
        has_news = false;
        VEC_EACH (pid, &all) {
            if (seen.count && bsearch(pid, seen.items, seen.count, sizeof *pid, by_number))
                continue;
            has_news = true;
            if (is_orphan(keeper, tree, *pid))
                VEC_PUSH(pids, *pid);
        }
        VEC_FREE(&seen);
        seen = all;
    }
    VEC_FREE(&seen);
}

void orphans_list(int keeper, uint64_t tree, pid_list *pids)
{
    if (!orphans_have_list()) {
        search(keeper, tree, pids);
        return;
    }
    int fd = proc_open_children(keeper, keeper);
    proc_read_children(fd, pids);
    fd_close(&fd);
}
