#include "daemon/control/control.h"

#include <unistd.h>

#include "base/path.h"
#include "daemon/control/environment.h"
#include "daemon/control/launches.h"
#include "daemon/control/listener.h"
#include "daemon/control/listening.h"
#include "daemon/control/meter.h"
#include "daemon/control/past.h"
#include "daemon/control/server.h"
#include "daemon/control/upgrade.h"
#include "daemon/control/verbs.h"
#include "wire/runtime.h"

static const struct verb verbs[] = {
    {"status", serve_status},
    {"why", serve_why},
    {"pid", serve_pid},
    {"wait", serve_wait},
    {"logs", serve_logs},
    {"events", serve_events},
    {"history", serve_history},
    {"start", serve_start},
    {"stop", serve_stop},
    {"restart", serve_restart},
    {"signal", serve_signal},
    {"reload", serve_reload},
    {"shutdown", serve_shutdown},
    {"reload_program", serve_reload_program},
    {"upgrade", serve_upgrade},
    {"usage", serve_usage},
    {"graph", serve_graph},
    {"forecast", serve_forecast},
    {"routees", serve_routees},
    {"scale", serve_scale},
    {"poison", serve_poison},
    {"dead-letters", serve_dead_letters},
    {"purge", serve_purge},
    {"launches", serve_launches},
    {"manifest", serve_manifest},
    {"pipes", serve_pipes},
    {"attach", serve_attach},
    {"environment", serve_environment},
    {"drained", serve_drained},
    {"front", serve_front},
    {"front-load", serve_front_load},
    {0},
};

/* The socket stays where it is when a deploy moves a link on the way to the config file. */
static char *pinned(const struct spec *spec)
{
    const char *rest = path_below(spec->directory, spec->socket);
    if (!rest || !*rest)
        return xstrdup(spec->socket);
    char *real = realpath(spec->directory, NULL);
    char *path = xasprintf("%s%s", real ? real : spec->directory, rest);
    free(real);
    return path;
}

char *control_socket_path(const char *option, const struct spec *spec,
                          const char *runtime_directory)
{
    const char *inherited = getenv("COPPICE_NAME") ? NULL : getenv("COPPICE_SOCKET");
    const char *const choices[] = {option, inherited};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        if (choices[i] && *choices[i])
            return path_from_here(choices[i]);
    }
    if (spec->socket)
        return pinned(spec);
    return runtime_directory ? runtime_path(runtime_directory, spec->path, SOCKET_SUFFIX) : NULL;
}

static void admit_group(struct control *control)
{
    if (control->listener)
        listener_admit(control->listener, tree_spec(control_tree(control))->socket_group);
}

static void on_effect(void *context, const struct effect *effect)
{
    struct control *control = context;
    admit_group(control);
    reload_hear(control, effect);
    LIST_EACH (entry, &control->responders) {
        struct responder *responder = CONTAINER_OF(entry, struct responder, entry);
        if (responder->on_effect)
            responder->on_effect(responder, effect);
    }
    buf_free(&control->event);
}

static void adopt_sender(void *context, int fd, const char *unread, size_t size)
{
    messaging_adopt_client(((struct control *)context)->messaging, fd, unread, size);
}

struct control *control_open(struct daemon *daemon, const struct control_setup *setup)
{
    struct control *control = xmalloc(sizeof *control);
    *control =
        (struct control){.daemon = daemon,
                         .logs = setup->logs,
                         .server = server_create(daemon_loop(daemon), verbs, adopt_sender, control),
                         .messaging = setup->messaging,
                         .meter = meter_open(daemon, setup->launcher),
                         .listening = listening_open(daemon, setup->launcher, setup->is_first),
                         .saves = setup->saves,
                         .upgrade = upgrade_open(daemon, setup->is_from_upgrade),
                         .launcher = setup->launcher,
                         .sockets = setup->sockets,
                         .on_reload = setup->on_reload,
                         .context = setup->context};
    list_init(&control->responders);
    list_init(&control->log_readers);
    list_init(&control->fronts);
    uv_idle_init(daemon_loop(daemon), &control->lifetime);
    stored_open(control);
    daemon_subscribe(daemon, on_effect, control);
    if (daemon_settings(daemon)->began_ms)
        past_open(control);
    daemon_add_party(daemon, (struct party){.context = control, .pack = commands_pack});
    daemon_add_party(daemon, server_party(control->server));
    if (setup->socket)
        control->listener =
            listener_open(daemon_loop(daemon), setup->socket, setup->runtime_directory,
                          daemon_settings(daemon), control->server);
    admit_group(control);
    return control;
}

static void free_control(uv_handle_t *lifetime)
{
    struct control *control = CONTAINER_OF(lifetime, struct control, lifetime);
    server_free(control->server);
    VEC_FREE(&control->reloads);
    free(control);
}

void control_close(struct control *control)
{
    if (control->past)
        past_close(control->past);
    if (control->listener)
        listener_close(control->listener);
    server_hang_up(control->server);
    meter_close(control->meter);
    listening_close(control->listening);
    upgrade_close(control->upgrade);
    uv_close((uv_handle_t *)&control->lifetime, free_control);
}

void control_serve(struct control *control, int fd, const char *request)
{
    server_serve(control->server, fd, bytes_of(request));
}
