/*
 * A process that the supervisor started, with all that it starts in turn: a worker, an exec probe
 * or a hook. The keeper, its parent, leaves it unreaped until the rest is gone, so that its pid,
 * which is also its group, its session and its mark, cannot pass to a stranger. Where
 * Coppice has a cgroup to share out, a worker also gets one, and nothing above this need know.
 */
#ifndef DAEMON_LAUNCH_CHILD_H
#define DAEMON_LAUNCH_CHILD_H

#include "base/table.h"
#include "core/event.h"
#include "daemon/kept.h"
#include "daemon/watch.h"
#include "os/cgroup.h"
#include "os/spawn.h"

struct children {
    uv_loop_t *loop;
    struct spawner *spawner;
    struct table by_pid;
    int last_pid_fd;
    int delegation;           /* see os/cgroup.h; or -1 */
    VEC(char *) busy_cgroups; /* those that could not be removed yet */
};

/* Which run of which worker a child is. */
struct tenancy {
    const char *name;
    uint64_t launch;
    struct cgroup_limits limits;
};

struct child;

struct child_handlers {
    void (*on_exit)(void *context, struct exit_status status);
    /* Nothing of it remains, and the child has been freed. `left` names what was ended, or is "".
     */
    void (*on_gone)(void *context, const char *left);
};

void children_open(struct children *children, uv_loop_t *loop, struct spawner *spawner);
/* What still runs is left to the keeper. */
void children_close(struct children *children);
/* Takes RELAY_STATUS and RELAY_GONE. */
void children_hear(struct children *children, const struct relay_message *message);
/* The keeper is lost and the tree has been purged, so every child counts as killed and gone. */
void children_write_off(struct children *children);
/* Removes what an earlier supervisor may have made for a launch that has no process. */
void children_clear_away(struct children *children, const char *name, uint64_t launch);
/* For kept_discard_rest(). */
void children_disown_kept(void *children, struct kept_child kept);

/* A helper has no `tenancy`. Null, with the reason and errno, on failure. Borrows `handlers`. */
struct child *child_start(struct children *children, struct spawn_request request,
                          const struct tenancy *tenancy, const struct child_handlers *handlers,
                          void *context, struct buf *error);
/* One that an earlier supervisor started. If its exit has been heard of, it awaits its sweep. */
NEVER_NULL struct child *child_adopt(struct children *children, struct kept_child kept,
                                     const char *name, bool has_exited,
                                     const struct child_handlers *handlers, void *context);
/* The one that was spawned, which stands for all of it. */
int child_pid(const struct child *child);
/* The one that gets its signals, and whose end is its end. */
int child_main_pid(const struct child *child);
bool child_has_exited(const struct child *child);
/*
 * Makes `nominee`, a pid or an `enum nominee`, the main process, if it is one of the child's own.
 * That takes back an on_exit, so long as there has been no sweep.
 */
enum following child_follow(struct child *child, int nominee);
/* Its main process was given to child_follow() as a pid. */
bool child_main_is_named(const struct child *child);
/* All false if it has no cgroup. */
struct cgroup_shortages child_shortages(const struct child *child);
/* Appends those of them that no child's end would take along. */
void children_list_strays(const struct children *children, process_list *strays);

/* To the main process, or to its group. Returns 0 or a negative errno. */
int child_signal(struct child *child, int signal, bool to_group);
/* The same, but it also wakes a stopped process, and a sweep will not repeat it. */
void child_terminate(struct child *child, int signal, bool to_group);
/* An earlier supervisor did that. */
void child_note_terminated(struct child *child, int signal, bool to_group);
/* SIGKILL to all of it, now and as it turns up. */
void child_kill(struct child *child);
/* After on_exit: `signal` to all that it left. on_gone may come before this returns. */
void child_sweep(struct child *child, int signal, bool stays_down);
/* Kills it, and frees it when it is gone. No handler is called any more. */
void child_disown(struct child *child);

#endif
