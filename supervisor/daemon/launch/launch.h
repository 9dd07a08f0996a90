/* What the launcher's own files share. Posting an event may free the launch, so it comes last. */
#ifndef DAEMON_LAUNCH_LAUNCH_H
#define DAEMON_LAUNCH_LAUNCH_H

#include "base/list.h"
#include "daemon/launch/child.h"
#include "daemon/launch/environment.h"
#include "daemon/launch/launcher.h"

/* Work that waits its turn, so that no more than a few processes are made at a stretch. */
struct turn {
    struct list in_queue;
    void (*take)(struct turn *turn);
};

enum turn_kind { TURN_SPAWN, TURN_PROBE, TURN_KINDS }; /* the most urgent first */

struct launcher {
    struct daemon *daemon;
    struct children *children;
    struct logs *logs;
    struct sockets *sockets;
    struct demands *demands;
    const char *socket_path;
    struct channel_provider provider;
    struct table launches; /* by number */
    struct users users;

    struct table services; /* see ports.c; by name */
    void (*on_orders)(void *context, const char *name);
    void *orders_context;

    struct list queues[TURN_KINDS];
    unsigned turns_taken; /* since the loop last polled */
    uv_idle_t next_turn;

    struct list weighed;   /* launches under `max_memory` */
    struct scales *scales; /* null until there has been one */
};

enum launch_stage { LAUNCH_QUEUED, LAUNCH_STARTING, LAUNCH_SERVING, LAUNCH_ENDING };

struct launched {
    struct launcher *launcher;
    uint64_t number;
    const struct node *node;
    const struct section *section; /* its spec is retained */
    uint64_t patron;               /* the launch that it is an errand of, or 0 */
    enum errand errand;
    struct turn turn;
    struct list in_list; /* the launcher's `weighed` */
    struct child *child;
    struct user *user;       /* or null */
    struct checks *checks;   /* null until it needs any */
    struct pursuit *pursuit; /* null unless its program may fork */
    struct porting *porting; /* null unless it has a $PORT or is a front */
    int link_fd;             /* trap_exit's pipe, or -1 */
    int stdin_fd;            /* the write end of an open stdin, or -1 */
    int stdout_fd, log_fd;   /* see launcher_pipes() */
    enum launch_stage stage;
    unsigned visitors; /* clients that are attached to it */
    bool has_channel;
};

/* A pre_start's output counts as that of the run that it begins. */
static inline uint64_t launch_log_number(const struct launched *launch)
{
    return launch->patron && launch->errand == ERRAND_PRE_START ? launch->patron : launch->number;
}

/* launcher.c */

struct launched *launch_find(const struct launcher *launcher, uint64_t number);
void launcher_queue(struct launcher *launcher, struct turn *turn, enum turn_kind kind);
void launch_fail(struct launched *launch, enum failure failure, const char *text);
struct launch_view launch_as_core_sees(const struct launched *launch);
/* Tells the core that its main process has ended. */
void launch_report_exit(struct launched *launch, struct exit_status status);

/* start.c */

struct plan;

/* As plan_make(), but within the release that the core holds it to, if any. */
struct plan *launch_plan(const struct launched *launch, environment *defaults, struct buf *error);
/* Sets launch->child, or gives the reason, and whether that is a shortage of Coppice's own. */
bool launch_spawn(struct launched *launch, const struct child_handlers *handlers, struct buf *error,
                  bool *was_short, char **links);
/* Takes up what an earlier supervisor gathered for it. */
void launch_adopt(struct launched *launch, bool awaits_readiness);
/* What the launch and its probes both get, unless the file says otherwise. */
void launch_add_defaults(const struct launched *launch, environment *defaults);

/* checks.c: sd_notify, readiness probes and health probes. */

/* True if the spawn must wait while its probe is tried. The launch is then queued again. */
bool checks_survey(struct launched *launch);
/* A clause on the server that answers its readiness probe in its place, or null. */
const char *checks_squatter(const struct launched *launch);
/* Before the spawn: opens the notify socket if one is needed. Returns 0 or a negative errno. */
int checks_prepare(struct launched *launch, environment *defaults);
void checks_adopt(struct launched *launch);
/* Starts or stops each check, as the launch's stage and section now call for. */
void checks_update(struct launched *launch);
/* Hears what it has sent to its notify socket. */
void checks_catch_up(struct launched *launch);
void checks_free(struct launched *launch);

/* follow.c: `ready = fork`, `leftovers`, `pid_file` and MAINPID. */

/* Before the spawn if `is_new`, else on adopting it. The plan may be null. */
void follow_prepare(struct launched *launch, const struct plan *plan, bool is_new);
/* As child_follow(), and tells the core. */
enum following follow_nominee(struct launched *launch, int nominee);
/* Tells the core which its main process is. */
void follow_announce(struct launched *launch);
/* True if another process goes on, or if launch_report_exit() will be called later. */
bool follow_defers_exit(struct launched *launch, struct exit_status status);
/* Before a signal or an errand: reads a pid file that is still awaited. */
void follow_catch_up(struct launched *launch);
/* The same as checks_update(). */
void follow_update(struct launched *launch);
void follow_free(struct launched *launch);

/* ports.c. Each does nothing for a launch that has no part in `port`. */

/* Before the spawn. Returns 0 or a negative errno. */
int ports_prepare(struct launched *launch);
void ports_adopt(struct launched *launch);
/* Its stage or section has changed. */
void ports_update(const struct launched *launch);
void ports_note_health(struct launched *launch);
/* Returns whether it will post EVENT_DRAINED. */
bool ports_drain(struct launched *launch);
void ports_free(struct launched *launch);

/* limits.c */

/* A clause on the limit that may have caused that end, or null. The caller frees it. */
char *limits_explain_exit(const struct launched *launch, struct exit_status status);

/* taken.c */

/* The same for a clause on who has the port that it says is taken. */
char *taken_explain_exit(const struct launched *launch, struct exit_status status);

/* memory.c */

/* The same as checks_update(), for `max_memory`. */
void memory_watch_update(struct launched *launch);
void memory_watch_close(struct launcher *launcher);

#endif
