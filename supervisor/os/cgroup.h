/*
 * Cgroups v2, only ever below one that was delegated to Coppice. Each directory is a descriptor.
 *
 *     coppice.service/        the delegation. It can hold no process, as it passes controllers on.
 *       coppice/              the keeper, the supervisor, probes and hooks
 *       workers/web@17/       one launch, by name and number
 */
#ifndef OS_CGROUP_H
#define OS_CGROUP_H

#include <stdbool.h>
#include <stdint.h>

#include "os/proc.h"

/* The name under which the keeper holds the delegation for each supervisor. */
#define CGROUP_HELD_AS "cgroup"
/* Set to 1, it vouches for a delegation that bears no sign, as from `systemd --user` 252. */
#define DELEGATED_VARIABLE "COPPICE_DELEGATED"

/*
 * If this process is alone in a cgroup that was delegated, it lays that out as above and returns
 * it. Otherwise it changes nothing, and returns -1.
 */
int cgroup_take(void);
/* Kills what is left of the workers, leaves it as it was found, and closes it. Takes -1 too. */
void cgroup_give_back(int *delegation);

bool cgroup_offers(int delegation, const char *controller);

struct cgroup_limits {
    uint64_t memory_bytes, millicores, processes; /* UINT64_MAX: none */
    const int *nice;                              /* or null */
};

/* The caller frees it. */
char *cgroup_name(const char *worker, uint64_t launch);
/* Gives a descriptor, or a negative errno. */
int cgroup_make(int delegation, const char *name, const struct cgroup_limits *limits);
/* With any that were made inside it. False while it holds a process. */
bool cgroup_remove(int delegation, const char *name);
/* SIGKILL to all in it, of whichever user, and no fork can outrun it. Needs Linux 5.14. */
void cgroup_kill(int delegation, const char *name);

/* What it has run into. */
struct cgroup_shortages {
    bool had_oom_kill, met_memory_limit, met_process_limit;
};

struct cgroup_shortages cgroup_read_shortages(int delegation, const char *name);

/* These two allocate nothing. They set errno. */
bool cgroup_enter(int cgroup);
bool cgroup_set_mark(int cgroup, uint64_t mark);

/* The main pid that `decode` finds in the mark of any launch's cgroup above that process, or 0. */
int cgroup_find_mark(int pid, uint64_t tree, int (*decode)(uint64_t tree, uint64_t mark));
/* Appends all in the login session that it is in, if any, as logind has one for each su. */
void cgroup_list_session(int pid, pid_list *pids);

#endif
