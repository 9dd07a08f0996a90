#include "daemon/run.h"

#include <errno.h>
#include <signal.h>

#include "daemon/control/control.h"
#include "daemon/launch/child.h"
#include "daemon/launch/hooks.h"
#include "daemon/launch/launcher.h"
#include "daemon/log/logs.h"
#include "daemon/pump/pump.h"
#include "daemon/sockets.h"
#include "daemon/upstream.h"
#include "daemon/view/view.h"
#include "os/mark.h"

/* In the order in which they open. Each is null, or zeroed, until then. */
struct modules {
    const struct run_setup *setup;
    struct spawner spawner;
    struct daemon *daemon;
    struct logs *logs;
    struct watcher *watcher;
    struct keeper_link link;
    struct children children;
    struct sockets *sockets;
    struct launcher *launcher;
    struct hooks *hooks;
    struct upstream upstream;
    struct control *control;
    struct view *view;
    struct pump *pump;

    unsigned interrupts[2]; /* those sent to the supervisor, and to the keeper */
    bool is_aborted;
    int exit_code;
};

static void shut_down(struct modules *modules, const char *why)
{
    logs_hurry(modules->logs, false);
    daemon_post(modules->daemon, &(struct event){.kind = EVENT_SHUTDOWN, .text = why});
}

static void on_hangup(void *context)
{
    shut_down(context, "Coppice lost its terminal");
}

static void abort_tree(struct modules *modules, const char *why)
{
    notice("%s, so every worker is killed", why);
    modules->is_aborted = true;
    hooks_hurry(modules->hooks);
    logs_hurry(modules->logs, true);
    daemon_post(modules->daemon, &(struct event){.kind = EVENT_ABORT, .text = why});
}

static void on_signal(void *context, int signal, bool through_keeper)
{
    struct modules *modules = context;
    if (signal == SIGQUIT)
        shut_down(modules, "Coppice got SIGQUIT");
    else if (signal == SIGINT && ++modules->interrupts[through_keeper] > 1)
        abort_tree(modules, "Coppice got a second SIGINT");
    else if (signal == SIGINT)
        shut_down(modules, "Coppice got SIGINT (a second one kills every worker)");
    else if (signal == SIGTERM)
        shut_down(modules, "Coppice got SIGTERM");
    else if (signal == SIGHUP)
        control_reload(modules->control);
    else if (signal == SIGUSR1)
        logs_reopen(modules->logs);
    else if (signal == SIGTSTP)
        notice("a running tree cannot be suspended; Ctrl-C stops it");
}

static void on_keeper_lost(void *context)
{
    struct modules *modules = context;
    /* Nothing more will start, and the search needs descriptors even if workers have the rest. */
    spawner_close(&modules->spawner);
    mark_purge(modules->setup->keeper->tree);
    abort_tree(modules, "Coppice's main process was killed");
    children_end_sweeps(&modules->children);
}

static void on_reload(void *context, bool is_done)
{
    struct modules *modules = context;
    upstream_on_reload(&modules->upstream, is_done);
}

static void note_exit(void *context, const struct effect *effect)
{
    struct modules *modules = context;
    if (effect->kind == EFFECT_EXIT)
        modules->exit_code = effect->exit_code;
}

/* Returns 0 or a negative errno. */
static int open_plumbing(struct modules *modules)
{
    struct keeper *keeper = modules->setup->keeper;
    int error = spawner_open(&modules->spawner, keeper->tree);
    if (error)
        return error;
    if (!(modules->daemon = daemon_create(modules->setup->spec, keeper->pid)))
        return -EMFILE;
    uv_loop_t *loop = daemon_loop(modules->daemon);
    modules->logs = logs_create(modules->daemon);
    if (!(modules->watcher = watcher_open(loop)))
        return -errno;
    struct keeper_handlers handlers = {modules, on_signal, on_hangup, on_keeper_lost};
    error = keeper_link_open(&modules->link, keeper, modules->watcher, &handlers);
    children_open(&modules->children, loop, &modules->link, &modules->spawner);
    return error;
}

static bool open_modules(struct modules *modules, struct buf *error)
{
    const struct run_setup *setup = modules->setup;
    int failure = open_plumbing(modules);
    if (failure) {
        buf_printf(error, "cannot start: %s%s", strerror(-failure),
                   spawn_shortage_remedy(-failure));
        return false;
    }
    struct daemon *daemon = modules->daemon;
    modules->sockets = sockets_open(daemon);
    modules->launcher =
        launcher_open(daemon, &modules->children, modules->logs, modules->sockets, setup->socket);
    modules->hooks = hooks_open(daemon, &modules->children, modules->logs, setup->socket);
    upstream_open(&modules->upstream, daemon, &modules->link);
    daemon_subscribe(daemon, note_exit, modules);
    if (!sockets_prepare(modules->sockets, setup->spec, error))
        return false;

    struct control_setup control = {
        .socket = setup->socket,
        .runtime_directory = setup->runtime_directory,
        .logs = modules->logs,
        .launcher = modules->launcher,
        .sockets = modules->sockets,
        .on_reload = on_reload,
        .context = modules,
    };
    if (!(modules->control = control_open(daemon, &control, error)))
        return false;
    modules->view = view_open(modules->control);
    modules->pump =
        pump_open(daemon, modules->launcher, modules->logs, modules->control, modules->sockets);
    return true;
}

static void close_modules(struct modules *modules)
{
    if (modules->daemon)
        daemon_halt(modules->daemon);
    if (modules->pump)
        pump_close(modules->pump);
    if (modules->control) {
        control_close(modules->control);
        view_close(modules->view);
    }
    if (modules->launcher) {
        upstream_close(&modules->upstream);
        hooks_close(modules->hooks);
        launcher_close(modules->launcher);
        sockets_close(modules->sockets);
    }
    if (modules->watcher) {
        children_close(&modules->children);
        keeper_link_close(&modules->link);
        watcher_close(modules->watcher);
    }
    if (modules->logs)
        logs_finish(modules->logs);
    if (modules->daemon)
        daemon_free(modules->daemon);
    spawner_close(&modules->spawner);
}

int run_tree(const struct run_setup *setup)
{
    struct modules modules = {.setup = setup, .exit_code = EXIT_NOT_STARTED};
    struct buf error = {0};
    bool is_open = open_modules(&modules, &error);
    spec_release(setup->spec);
    if (is_open) {
        daemon_post(modules.daemon, &(struct event){.kind = EVENT_BOOT});
        daemon_run(modules.daemon);
        if (!modules.is_aborted)
            hooks_finish(modules.hooks);
        logs_await(modules.logs);
    } else {
        notice("%s", buf_text(&error));
    }
    close_modules(&modules);
    buf_free(&error);
    return modules.exit_code;
}
