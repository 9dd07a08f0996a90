#include "os/mark.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/cgroup.h"

enum { PID_BITS = 22, TREE_BITS = 38, TOP_LEVEL = 7, PURGE_PAUSE_MS = 5 };

static uint64_t low_bits(uint64_t value, unsigned count)
{
    return value & ((UINT64_C(1) << count) - 1);
}

/* 0 for a limit that is no mark. */
static uint64_t level_of(uint64_t limit)
{
    uint64_t level = limit >> (PID_BITS + TREE_BITS);
    return level <= TOP_LEVEL ? level : 0;
}

struct rlimit mark_make(uint64_t tree, int main_pid, struct rlimit given)
{
    uint64_t outer = level_of(given.rlim_cur);
    uint64_t level = outer ? outer - 1 : TOP_LEVEL;
    uint64_t mark =
        (level << TREE_BITS | low_bits(tree, TREE_BITS)) << PID_BITS | (uint64_t)main_pid;
    return (struct rlimit){
        .rlim_cur = mark,
        .rlim_max = outer && !level_of(given.rlim_max) ? given.rlim_cur : given.rlim_max,
    };
}

int mark_decode(uint64_t tree, struct rlimit limit)
{
    const uint64_t marks[] = {limit.rlim_cur, limit.rlim_max};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (level_of(marks[i]) && low_bits((marks[i] >> PID_BITS) ^ tree, TREE_BITS) == 0)
            return (int)low_bits(marks[i], PID_BITS);
    }
    return 0;
}

/* Slower than prlimit(), but open to other users. "unlimited" reads as 0, which is no mark. */
static struct rlimit read_limit_from_proc(int pid)
{
    static const char label[] = "Max file locks";
    struct rlimit limit = {0};
    char text[2048];
    char *line = proc_read_text(pid, "limits", text, sizeof text) ? strstr(text, label) : NULL;
    if (line) {
        limit.rlim_cur = strtoull(line + strlen(label), &line, 10);
        limit.rlim_max = strtoull(line, NULL, 10);
    }
    return limit;
}

int mark_read(uint64_t tree, int pid)
{
    struct rlimit limit = {0};
    if (pid > 1 && prlimit(pid, RLIMIT_LOCKS, NULL, &limit) < 0 && errno != ESRCH)
        limit = read_limit_from_proc(pid);
    return mark_decode(tree, limit);
}

static int decode_one(uint64_t tree, uint64_t mark)
{
    return mark_decode(tree, (struct rlimit){mark, 0});
}

int mark_find(uint64_t tree, int pid)
{
    int owner = mark_read(tree, pid);
    return owner ? owner : cgroup_find_mark(pid, tree, decode_one);
}

int mark_owner(uint64_t tree, int pid)
{
    struct process orphan;
    int owner = mark_find(tree, pid);
    return !owner && proc_read(pid, &orphan) ? orphan.session : owner;
}

/* Returns how many were alive. One that may not be signalled is a stranger's, however marked. */
static size_t kill_marked(uint64_t tree)
{
    pid_list pids = {0};
    process_list family = {0};
    size_t alive = 0;
    proc_list_all(&pids);
    VEC_EACH (pid, &pids) {
        if (!mark_read(tree, *pid))
            continue;
        family.count = 0;
        proc_list_family(*pid, &family);
        /* Asked again, now that the start time pins down which process has this pid. */
        if (!mark_read(tree, *pid))
            continue;
        VEC_EACH (process, &family)
            alive += !proc_is_dead(process) && proc_signal(process, SIGKILL) == 0;
    }
    VEC_FREE(&family);
    VEC_FREE(&pids);
    return alive;
}

size_t mark_purge(uint64_t tree)
{
    uint64_t deadline = monotonic_ms() + KILL_PATIENCE_MS;
    size_t alive;
    while ((alive = kill_marked(tree)) && monotonic_ms() < deadline)
        poll(NULL, 0, PURGE_PAUSE_MS);
    return alive;
}
