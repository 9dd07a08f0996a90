#include "daemon/run.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "daemon/companion.h"
#include "daemon/control/control.h"
#include "daemon/control/listener.h"
#include "daemon/debut.h"
#include "daemon/launch/child.h"
#include "daemon/launch/hooks.h"
#include "daemon/launch/launcher.h"
#include "daemon/log/logs.h"
#include "daemon/messages/messaging.h"
#include "daemon/saves/saves.h"
#include "daemon/schedules.h"
#include "daemon/sockets.h"
#include "daemon/upstream.h"
#include "keeper/keeper.h"
#include "os/inherit.h"
#include "os/mark.h"

/* In the order in which they open. Each is null, or zeroed, until then. */
struct modules {
    struct run_setup *setup;
    struct daemon *daemon;
    struct logs *logs;
    struct watch signals;
    struct children children;
    struct sockets *sockets;
    struct launcher *launcher;
    struct hooks *hooks;
    struct schedules *schedules;
    struct saves *saves;
    struct upstream upstream;
    struct debut debut;
    struct messaging *messaging;
    struct control *control;
    struct companion *companion;

    unsigned interrupts[2]; /* those sent to the supervisor, and to the keeper */
    bool is_aborted;
    int exit_code;
};

static void shut_down(struct modules *modules, const char *why)
{
    logs_hurry(modules->logs, false);
    daemon_post(modules->daemon, &(struct event){.kind = EVENT_SHUTDOWN, .text = why});
}

static void abort_tree(struct modules *modules, const char *why)
{
    notice("%s, so every worker is killed", why);
    modules->is_aborted = true;
    hooks_hurry(modules->hooks);
    logs_hurry(modules->logs, true);
    daemon_post(modules->daemon, &(struct event){.kind = EVENT_ABORT, .text = why});
}

/* To supervisord, SIGHUP is a restart of everything, and SIGUSR2 reopens the logs. */
static bool is_for_companion(struct modules *modules, int signal)
{
    if (!tree_spec(daemon_tree(modules->daemon))->dialect.is_stand_in)
        return false;
    if (signal == SIGUSR2)
        logs_reopen(modules->logs);
    return (signal == SIGHUP || signal == SIGUSR2) && companion_signal(modules->companion, signal);
}

/* `pkill coppice` reaches both processes, so one signal may come by both ways. */
static void on_signal(struct modules *modules, int signal, bool through_keeper)
{
    if (is_for_companion(modules, signal))
        return;
    if (signal == TERMINAL_LOST)
        shut_down(modules, "Coppice lost its terminal");
    else if (signal == SIGQUIT)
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

static void on_own_signal(struct watch *watch)
{
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof info) == sizeof info)
        on_signal(CONTAINER_OF(watch, struct modules, signals), (int)info.ssi_signo, false);
}

static void on_keeper_lost(struct modules *modules)
{
    /* Nothing more will start, and the search needs descriptors even if workers have the rest. */
    spawner_close(&modules->setup->spawner);
    mark_purge(modules->setup->settings.identity);
    abort_tree(modules, "Coppice's main process was killed");
    children_write_off(&modules->children);
}

static void on_keeper_message(void *context, const struct relay_message *message)
{
    struct modules *modules = context;
    if (!message) {
        on_keeper_lost(modules);
    } else if (message->kind != RELAY_SIGNAL) {
        children_hear(&modules->children, message);
    } else {
        /* An order to stop holds for successors too. A reload that kills us must not kill them. */
        if (message->value == SIGHUP || message->value == SIGUSR1 || message->value == SIGUSR2 ||
            message->value == SIGTSTP)
            keeper_tell_now((struct relay_message){RELAY_HEARD, .value = message->value}, -1);
        on_signal(modules, message->value, true);
    }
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
    struct run_setup *setup = modules->setup;
    modules->daemon = daemon_create(&setup->legacy, &setup->settings, &setup->journal,
                                    setup->welcome->keeper_pid);
    if (!modules->daemon)
        return -EMFILE;
    uv_loop_t *loop = daemon_loop(modules->daemon);
    keeper_listen(loop, on_keeper_message, modules);
    modules->logs = logs_create(modules->daemon);
    children_open(&modules->children, loop, &setup->spawner);
    int fd = open_signals(false);
    return fd < 0 ? -errno : watch_open(loop, &modules->signals, fd, UV_READABLE, on_own_signal);
}

static bool open_modules(struct modules *modules, struct buf *error)
{
    const struct settings *setup = &modules->setup->settings;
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
    modules->schedules = schedules_open(daemon, modules->setup->welcome->arrival == ARRIVAL_FIRST);
    modules->saves = saves_open(daemon);
    upstream_open(&modules->upstream, daemon);
    if (modules->setup->is_in_background)
        debut_open(&modules->debut, daemon, modules->logs);
    daemon_subscribe(daemon, note_exit, modules);
    /* A successor has its sockets already, and must not give up a running tree for want of one. */
    if (modules->setup->welcome->arrival == ARRIVAL_FIRST &&
        (!launcher_can_limit(modules->launcher, tree_spec(daemon_tree(daemon)), error) ||
         !sockets_prepare(modules->sockets, tree_spec(daemon_tree(daemon)), error) ||
         (setup->socket && !listener_may_use(setup->socket, error))))
        return false;

    modules->messaging = messaging_open(daemon, modules->launcher, modules->logs, modules->sockets);
    struct control_setup control = {
        .socket = setup->socket,
        .runtime_directory = setup->runtime_directory,
        .logs = modules->logs,
        .launcher = modules->launcher,
        .sockets = modules->sockets,
        .messaging = modules->messaging,
        .saves = modules->saves,
        .is_first = modules->setup->welcome->arrival == ARRIVAL_FIRST,
        .is_from_upgrade = modules->setup->welcome->arrival == ARRIVAL_FOR_UPGRADE,
        .on_reload = on_reload,
        .context = modules,
    };
    modules->control = control_open(daemon, &control);
    modules->companion = companion_open(daemon, &modules->children, modules->control);
    return modules->setup->welcome->arrival != ARRIVAL_FIRST ||
           companion_begin(modules->companion, error);
}

static void close_modules(struct modules *modules)
{
    if (modules->daemon)
        daemon_halt(modules->daemon);
    if (modules->control) {
        companion_close(modules->companion);
        control_close(modules->control);
        messaging_close(modules->messaging);
    }
    if (modules->launcher) {
        upstream_close(&modules->upstream);
        debut_close(&modules->debut);
        saves_close(modules->saves);
        schedules_close(modules->schedules);
        hooks_close(modules->hooks);
        launcher_close(modules->launcher);
        sockets_close(modules->sockets);
    }
    if (modules->children.loop) {
        children_close(&modules->children);
        watch_close(&modules->signals);
    }
    if (modules->logs)
        logs_finish(modules->logs);
    if (modules->daemon) {
        keeper_stop_listening();
        daemon_free(modules->daemon);
    }
}

static void tell_of_arrival(const struct welcome *welcome, const struct tree *tree)
{
    if (welcome->arrival == ARRIVAL_FOR_UPGRADE)
        notice("version " COPPICE_VERSION " has taken over; the workers run on");
    if (welcome->arrival != ARRIVAL_AFTER_CRASH)
        return;
    notice("the supervisor %s, and a new one has taken over; the workers run on, but output that "
           "it had read and not yet written may be lost",
           welcome->last_end);
    if (tree_count_lost_commands(tree))
        notice("a command was in progress, and a reload or a rolling restart goes no further; give "
               "it again");
}

int run_tree(struct run_setup *setup)
{
    struct modules modules = {.setup = setup, .signals = NO_WATCH, .exit_code = EXIT_NOT_STARTED};
    struct buf error = {0};
    bool is_open = open_modules(&modules, &error);
    /* Closing would end the workers' pipes and sockets, and the next one may have better luck. */
    if (!is_open && setup->welcome->arrival != ARRIVAL_FIRST) {
        keeper_tell_now((struct relay_message){RELAY_DECLINE, .text = bytes_in(&error)}, -1);
        _exit(EXIT_FAILURE);
    }
    if (is_open) {
        tell_of_arrival(setup->welcome, daemon_tree(modules.daemon));
        daemon_boot(modules.daemon);
        kept_discard_rest(children_disown_kept, &modules.children);
        daemon_run(modules.daemon);
        companion_finish(modules.companion);
        if (!modules.is_aborted)
            hooks_finish(modules.hooks);
        logs_await(modules.logs);
    } else {
        notice("%s", buf_text(&error));
        keeper_tell(
            (struct relay_message){RELAY_DEBUT, .value = DEBUT_STOPPED, .text = bytes_in(&error)});
    }
    close_modules(&modules);
    buf_free(&error);
    return modules.exit_code;
}
