/* Carries out the core's orders on real processes, and reports what becomes of them. */
#ifndef DAEMON_LAUNCH_LAUNCHER_H
#define DAEMON_LAUNCH_LAUNCHER_H

#include "daemon/daemon.h"
#include "os/proc.h"

struct launcher;
struct children;
struct logs;
struct sockets;

/* `socket_path` is borrowed, becomes each worker's COPPICE_SOCKET, and may be null. */
struct launcher *launcher_open(struct daemon *daemon, struct children *children, struct logs *logs,
                               struct sockets *sockets, const char *socket_path);
void launcher_close(struct launcher *launcher);

/* False, with the remedy, if the config has a hard limit that cannot be enforced here. */
bool launcher_can_limit(const struct launcher *launcher, const struct spec *spec,
                        struct buf *error);
/* Appends the orphans that cannot be traced to any worker. */
void launcher_list_strays(const struct launcher *launcher, process_list *strays);

/* Signals a launch's main process, or a shell's process group. Returns 0 or a negative errno. */
int launcher_signal(struct launcher *launcher, uint64_t launch, int signal);

/* Coppice's ends of a launch's pipes, which stay the launcher's. Each may be -1. */
struct launch_pipes {
    int input;       /* of an open stdin, or its terminal */
    int output, log; /* under TIE_DIALOGUE: its stdout, and the way into its stdout's log */
};

struct launch_pipes launcher_pipes(const struct launcher *launcher, uint64_t launch);

/* The pid by which launcher_list_processes() knows a launch, or 0. */
int launcher_first_pid(const struct launcher *launcher, uint64_t launch);

/* Someone comes or leaves. Its health checks rest while anyone is there. */
void launcher_attend(struct launcher *launcher, uint64_t launch, bool is_coming);

/* Why its probe has just failed, or its last sd_notify STATUS; null if there is neither. */
const char *launcher_remark(const struct launcher *launcher, uint64_t launch);

/* The worker's side of what carries its messages. The launcher closes the descriptors. */
struct channel_ends {
    int input, output; /* its stdin and stdout; -1 leaves /dev/null and the log */
    int channel;       /* passed under the number in COPPICE_CHANNEL_FD; or -1 */
    /* NAME=VALUE, null-terminated, or null. Borrowed; what the file sets overrides them. */
    char *const *environment;
};

/* Asked about every launch of a section that has a `protocol`. */
struct channel_provider {
    void *context;
    /*
     * Before the spawn; `ends` arrives with -1 in each descriptor. Pipes are handed to the worker's
     * user by the launcher. Returning false, with the reason in `error`, fails the start.
     */
    bool (*open)(void *context, const struct node *node, uint64_t launch, struct channel_ends *ends,
                 struct buf *error);
    /* In place of open(), for a launch of an earlier supervisor's. False if that is beyond repair.
     */
    bool (*adopt)(void *context, const struct node *node, uint64_t launch);
    /* The main process has ended and the core has not heard yet: read what it still wrote. */
    void (*exited)(void *context, uint64_t launch);
    /* Once for each open() or adopt() that succeeded: just before EVENT_GONE or FAILURE_SPAWN is
     * posted. */
    void (*close)(void *context, uint64_t launch);
};

/* Copies `provider`. Call it before EVENT_BOOT. */
void launcher_provide_channels(struct launcher *launcher, const struct channel_provider *provider);

typedef VEC(uint64_t) launch_numbers;

/* Appends the number and the first pid of each launch that has a process. */
void launcher_list_launches(const struct launcher *launcher, launch_numbers *numbers,
                            pid_list *mains);

/* `processes` has the main process first, while that lives, and lasts until the call returns. */
typedef void processes_handler(void *context, size_t index, const process_list *processes);

/* Reports what belongs to each main process, descendants and orphans included. For any thread. */
void launcher_list_processes(const struct launcher *launcher, const pid_list *mains,
                             processes_handler *handler, void *context);

#endif
