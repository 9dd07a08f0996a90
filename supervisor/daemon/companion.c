#include "daemon/companion.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/signals.h"
#include "daemon/alarm.h"
#include "daemon/log/notice.h"
#include "os/inherit.h"
#include "wire/companion.h"

#define OWN_PROGRAM "/proc/self/exe"
/* The keeper knows each child by its launch, and no worker's has this number. */
#define COMPANION_LAUNCH UINT64_MAX

enum { READY_MS = 20000, FINISH_MS = 2000, FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 30000 };

struct companion {
    struct daemon *daemon;
    struct children *children;
    struct control *control;
    struct child *child; /* or null */
    struct watch report;
    struct alarm *alarm;
    uint64_t started_at, pause_ms;
    bool is_finishing;
};

static bool is_wanted(const struct companion *companion)
{
    return tree_spec(daemon_tree(companion->daemon))->has_companion;
}

static void try_later(struct companion *companion)
{
    uint64_t *pause = &companion->pause_ms;
    if (daemon_now(companion->daemon) - companion->started_at > LONGEST_PAUSE_MS)
        *pause = 0;
    alarm_set(companion->alarm, *pause);
    *pause = !*pause ? FIRST_PAUSE_MS : *pause * 2 < LONGEST_PAUSE_MS ? *pause * 2 : *pause;
}

static void on_exited(void *context, struct exit_status status)
{
    struct companion *companion = context;
    if (status.signal && !companion->is_finishing)
        notice(COMPANION_PROGRAM " was killed by SIG%s; starting another",
               signal_name(status.signal));
    child_sweep(companion->child, SIGKILL, true);
}

/* Only now has the keeper forgotten it, and may hear of another under the same launch. */
static void on_gone(void *context, const char *left)
{
    (void)left;
    struct companion *companion = context;
    companion->child = NULL;
    if (companion->is_finishing)
        uv_stop(daemon_loop(companion->daemon));
    else
        try_later(companion);
}

static const struct child_handlers handlers = {on_exited, on_gone};

/* It is installed beside this program. */
static char *find_program(void)
{
    char own[PATH_MAX] = "";
    bool has_proc = readlink(OWN_PROGRAM, own, sizeof own - 1) > 0;
    const char *path = has_proc ? own : own_program_path(), *slash = strrchr(path, '/');
    if (companion_main)
        return xasprintf("%s%s", slash ? "" : "./", has_proc ? OWN_PROGRAM : path);
    return xasprintf("%.*s/" COMPANION_PROGRAM, slash ? (int)(slash - path) : 1,
                     slash ? path : ".");
}

static int open_manifest(const char *manifest)
{
    int fd = memfd_create("manifest", MFD_CLOEXEC);
    if (fd >= 0 && pwrite(fd, manifest, strlen(manifest), 0) != (ssize_t)strlen(manifest))
        fd_close(&fd);
    return fd;
}

static bool spawn_with(struct companion *companion, const int *descriptors, struct buf *error)
{
    const char *socket = daemon_settings(companion->daemon)->socket;
    char *argv[] = {find_program(), COMPANION_OPTION, (char *)(socket ? socket : ""),
                    xasprintf("%d", daemon_pid(companion->daemon)), NULL};
    struct spawn_request request = {.argv = argv,
                                    .envp = environ,
                                    .directory = ".",
                                    .descriptors = descriptors,
                                    .descriptor_count = COMPANION_FD_COUNT};
    companion->child =
        child_start(companion->children, request, &(struct tenancy){.launch = COMPANION_LAUNCH},
                    &handlers, companion, error);
    free(argv[0]);
    free(argv[3]);
    return companion->child;
}

/* Returns the pipe on which it will report, or -1. */
static int start(struct companion *companion, struct buf *error)
{
    int feed[2] = {-1, -1}, report[2] = {-1, -1};
    int manifest = open_manifest(tree_spec(daemon_tree(companion->daemon))->manifest);
    struct buf reason = {0};
    companion->started_at = daemon_now(companion->daemon);
    if (manifest < 0 || pipe2(report, O_CLOEXEC) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, feed) < 0)
        buf_puts(&reason, strerror(errno));
    else if (spawn_with(companion,
                        (int[]){-1, STDOUT_FILENO, STDERR_FILENO, manifest, feed[1], report[1]},
                        &reason))
        control_serve(companion->control, feed[0], "{\"verb\": \"launches\"}");
    if (!companion->child) {
        buf_printf(error,
                   "cannot start " COMPANION_PROGRAM ", which XML-RPC and event listeners need: %s",
                   buf_text(&reason));
        fd_close(&feed[0]);
        fd_close(&report[0]);
    }
    fd_close(&manifest);
    fd_close(&feed[1]);
    fd_close(&report[1]);
    buf_free(&reason);
    return report[0];
}

static bool read_report(int fd, int patience_ms, struct buf *error)
{
    char text[PIPE_BUF] = "";
    if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, patience_ms) > 0)
        (void)!read(fd, text, sizeof text - 1);
    if (strcmp(text, COMPANION_READY) != 0)
        buf_puts(error, *text ? text : COMPANION_PROGRAM " did not get ready");
    return !strcmp(text, COMPANION_READY);
}

static void on_report(struct watch *watch)
{
    struct buf error = {0};
    if (!read_report(watch->fd, 0, &error))
        notice("%s", buf_text(&error));
    watch_close(watch);
    buf_free(&error);
}

static void on_alarm(void *context)
{
    struct companion *companion = context;
    uv_loop_t *loop = daemon_loop(companion->daemon);
    if (companion->is_finishing)
        uv_stop(loop);
    if (companion->is_finishing || companion->child || !is_wanted(companion))
        return;
    struct buf error = {0};
    int report = start(companion, &error);
    watch_close(&companion->report);
    if (report >= 0) {
        watch_open(loop, &companion->report, report, UV_READABLE, on_report);
    } else {
        notice("%s", buf_text(&error));
        try_later(companion);
    }
    buf_free(&error);
}

/* A reload may call for one, and a crash of the supervisor may have hidden its end. */
static void on_effect(void *context, const struct effect *effect)
{
    struct companion *companion = context;
    if ((effect->kind == EFFECT_ADDED || effect->kind == EFFECT_UPDATED) && !effect->node->parent &&
        !companion->child && is_wanted(companion))
        alarm_set(companion->alarm, 0);
    companion->is_finishing |= effect->kind == EFFECT_EXIT;
}

struct companion *companion_open(struct daemon *daemon, struct children *children,
                                 struct control *control)
{
    struct companion *companion = xmalloc(sizeof *companion);
    *companion = (struct companion){daemon, children, control, .report = NO_WATCH,
                                    .alarm = alarm_new(daemon_loop(daemon), on_alarm, companion)};
    struct kept_child kept = kept_take_child(COMPANION_LAUNCH);
    if (kept.pid)
        companion->child = child_adopt(children, kept, NULL, false, &handlers, companion);
    daemon_subscribe(daemon, on_effect, companion);
    return companion;
}

bool companion_begin(struct companion *companion, struct buf *error)
{
    if (!is_wanted(companion))
        return true;
    int report = start(companion, error);
    bool is_ready = report >= 0 && read_report(report, READY_MS, error);
    fd_close(&report);
    return is_ready;
}

bool companion_signal(struct companion *companion, int signal)
{
    return companion->child && child_signal(companion->child, signal, false) == 0;
}

void companion_finish(struct companion *companion)
{
    if (!companion->child)
        return;
    alarm_set(companion->alarm, FINISH_MS);
    uv_run(daemon_loop(companion->daemon), UV_RUN_DEFAULT);
    alarm_stop(companion->alarm);
    if (companion->child)
        child_disown(companion->child);
}

void companion_close(struct companion *companion)
{
    watch_close(&companion->report);
    alarm_free(&companion->alarm);
    free(companion);
}
