/*
 * Whose process is it? Each worker carries a mark in RLIMIT_LOCKS, a limit that Linux does not
 * enforce and that survives fork, exec, setsid, a change of user and a cleared environment:
 *
 *     0 | level (3 bits) | tree (38) | pid of the worker's main process (22)
 *
 * The mark is the soft limit. A Coppice that is itself a worker keeps the outermost mark in its
 * workers' hard limit, and counts the level down so that soft stays below hard.
 *
 * Where a worker has a cgroup, that bears the same mark, which no process can shed.
 */
#ifndef OS_MARK_H
#define OS_MARK_H

#include <stdint.h>
#include <sys/resource.h>

#include "os/proc.h"

/* How long a process may take to die of SIGKILL before it is reported and passed over. */
enum { KILL_PATIENCE_MS = 5000 };

/* `tree` is any hash that stands for the tree; `given` is this process's own RLIMIT_LOCKS. */
struct rlimit mark_make(uint64_t tree, int main_pid, struct rlimit given);
/* The main pid in whichever limit is a mark of that tree, or 0. */
int mark_decode(uint64_t tree, struct rlimit limit);
/* The same for a process. */
int mark_read(uint64_t tree, int pid);

/* The same, or else by the mark of its cgroup. */
int mark_find(uint64_t tree, int pid);

/* The main pid of the worker that left this orphan: by a mark, or else its session; or 0. */
int mark_owner(uint64_t tree, int pid);

/*
 * Kills what a tree left when no keeper was there to adopt it, and waits for that to die. Only the
 * holder of the tree's lock may call it. Returns the number of processes that survived.
 */
size_t mark_purge(uint64_t tree);

#endif
