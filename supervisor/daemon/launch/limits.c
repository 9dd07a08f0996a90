/* The hard limits, which need a cgroup: refusing them where there is none, and naming them. */
#include <inttypes.h>
#include <signal.h>

#include "daemon/launch/launch.h"

enum { EXIT_OF_KILLED_COMMAND = 128 + SIGKILL }; /* as a shell reports it */

static bool can_enforce(int delegation, const struct section *section, const char *key,
                        const char *controller, struct buf *error)
{
    if (delegation >= 0 && cgroup_offers(delegation, controller))
        return true;
    buf_printf(error, "%s:%u: %s has `%s`, which needs ", section->origin.file,
               section->origin.line, section->name, key);
    if (delegation >= 0)
        buf_printf(error,
                   "the %s controller, and Coppice's cgroup has none. Name it in Delegate=, in "
                   "Coppice's unit and, under `systemctl --user`, in user@.service",
                   controller);
    else
        buf_puts(error,
                 "a cgroup (v2) that is delegated to Coppice alone. Put Delegate=yes in its "
                 "systemd unit "
                 "and restart that, or run `systemd-run --scope -p Delegate=yes coppice`; under "
                 "--user, also set " DELEGATED_VARIABLE "=1. In a container, make Coppice the only "
                 "process, and /sys/fs/cgroup private and writable");
    if (!strcmp(controller, "memory"))
        buf_puts(error, ". `max_memory` needs no cgroup");
    return false;
}

bool launcher_can_limit(const struct launcher *launcher, const struct spec *spec, struct buf *error)
{
    int delegation = launcher->children->delegation;
    VEC_EACH (it, &spec->sections) {
        const struct process_limits *limits = (*it)->limits;
        if ((limits->memory != UNLIMITED &&
             !can_enforce(delegation, *it, "limit_memory", "memory", error)) ||
            (limits->millicores != UNLIMITED &&
             !can_enforce(delegation, *it, "limit_cpu", "cpu", error)) ||
            (limits->processes != UNLIMITED &&
             !can_enforce(delegation, *it, "limit_processes", "pids", error)))
            return false;
    }
    return true;
}

char *limits_explain_exit(const struct launched *launch, struct exit_status status)
{
    if (!status.signal && !status.code)
        return NULL;
    const struct process_limits *limits = launch->section->limits;
    struct cgroup_shortages met = child_shortages(launch->child);
    bool was_killed = status.signal == SIGKILL || status.code == EXIT_OF_KILLED_COMMAND;
    if (was_killed && met.had_oom_kill && met.met_memory_limit && limits->memory != UNLIMITED)
        return xasprintf("it ran out of memory (OOM) at its limit_memory of %gMB",
                         (double)limits->memory / (1 << 20));
    if (was_killed && met.had_oom_kill)
        return xstrdup("the kernel chose it when the machine, or Coppice's whole cgroup, ran out "
                       "of memory (OOM)");
    if (met.met_process_limit && limits->processes != UNLIMITED)
        return xasprintf("it had been refused a process or thread at its limit_processes of "
                         "%" PRIu64,
                         limits->processes);
    return NULL;
}
