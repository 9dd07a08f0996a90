/* Gathers all that a launch starts with, and spawns it. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "daemon/launch/launch.h"
#include "daemon/launch/mawk.h"
#include "daemon/launch/ports.h"
#include "daemon/log/logs.h"
#include "daemon/sockets.h"
#include "spec/release.h"
#include "wire/message.h"

enum { STANDARD_DESCRIPTORS = 3 };

_Static_assert(STANDARD_DESCRIPTORS + MAX_LISTEN + 2 <= SPAWN_MAX_DESCRIPTORS,
               "room for the sockets, the link pipe and the channel");
_Static_assert(MAX_CPUS <= 8 * sizeof(cpu_set_t), "room for every CPU");

/* What lasts only until the spawn. */
struct kit {
    struct launched *launch;
    struct buf *error;
    environment defaults;
    struct plan *plan;
    struct user *log_owner;
    int descriptors[SPAWN_MAX_DESCRIPTORS];
    size_t descriptor_count;
    struct channel_ends channel;
    struct capture_ends capture;
    struct terminal terminal; /* our end is the launch's `stdin_fd` */
    int link_reader, stdin_reader, stdout_writer;
    bool was_short;
};

void launch_add_defaults(const struct launched *launch, environment *defaults)
{
    environment_add_usual(defaults, launch->launcher->socket_path, launch->user);
    uint16_t port =
        ports_private(launch->launcher, launch->patron ? launch->patron : launch->number);
    if (port)
        environment_add(defaults, "PORT=%u", port);
}

/* Takes 0 or a negative errno. */
static bool succeeded(struct kit *kit, int result, const char *what)
{
    if (result < 0)
        buf_printf(kit->error, "cannot make %s: %s%s", what, strerror(-result),
                   spawn_shortage_remedy(-result));
    kit->was_short = is_shortage(-result);
    return result >= 0;
}

/* Opening /dev/stdout or /dev/fd/N opens the pipe anew, which only its owner may do. */
static void hand_to_user(const struct launched *launch, int fd)
{
    struct stat status;
    if (launch->user && fd >= 0 && fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode))
        (void)!fchown(fd, launch->user->uid, launch->user->gid);
}

static void pass_descriptor(struct kit *kit, const char *variable, int fd)
{
    environment_add(&kit->defaults, "%s=%zu", variable, kit->descriptor_count);
    kit->descriptors[kit->descriptor_count++] = fd;
    hand_to_user(kit->launch, fd);
}

static bool add_user(struct kit *kit)
{
    struct launched *launch = kit->launch;
    const char *name = launch->section->worker.user;
    uint64_t epoch = daemon_last_command(launch->launcher->daemon);
    if (name && !(launch->user = user_find(&launch->launcher->users, epoch, name, kit->error)))
        return false;
    launch_add_defaults(launch, &kit->defaults);
    return true;
}

/* Colons separate the names, and each must be printable ASCII. */
static void put_socket_name(struct buf *names, const char *name)
{
    if (names->length)
        buf_putc(names, ':');
    for (; *name; name++)
        buf_putc(names, (char)(*name == ':' || *name < ' ' || *name > '~' ? '_' : *name));
}

/* These must come first, from descriptor 3 up. */
static bool add_sockets(struct kit *kit)
{
    const struct section *section = kit->launch->section;
    if (!section->listen.count)
        return true;
    VEC_EACH (address, &section->listen) {
        int fd = sockets_get(kit->launch->launcher->sockets, section, address, kit->error);
        if (fd < 0)
            return false;
        if (section->worker.listen_stdin) {
            kit->descriptors[STDIN_FILENO] = fd;
            return true;
        }
        kit->descriptors[kit->descriptor_count++] = fd;
    }
    struct buf names = {0};
    for (size_t i = 0; i < section->listen.count; i++)
        put_socket_name(&names, section->name);
    environment_add(&kit->defaults, "LISTEN_FDS=%zu", section->listen.count);
    environment_add(&kit->defaults, "LISTEN_FDNAMES=%s", buf_text(&names));
    buf_free(&names);
    return true;
}

static bool add_link_pipe(struct kit *kit)
{
    int ends[2];
    if (!kit->launch->section->worker.trap_exit)
        return true;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return succeeded(kit, -errno, "its link pipe");
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    kit->link_reader = ends[0];
    kit->launch->link_fd = ends[1];
    kept_hold(ends[1], 0, "link %" PRIu64, kit->launch->number);
    pass_descriptor(kit, "COPPICE_LINK_FD", ends[0]);
    return true;
}

static bool add_channel(struct kit *kit)
{
    struct launched *launch = kit->launch;
    const struct channel_provider *provider = &launch->launcher->provider;
    if (launch->section->protocol == PROTOCOL_NONE || !provider->open)
        return true;
    struct channel_ends ends = kit->channel;
    errno = 0;
    if (!provider->open(provider->context, launch->node, launch->number, &ends, kit->error)) {
        kit->was_short = is_shortage(errno);
        return false;
    }
    launch->has_channel = true;
    kit->channel = ends;
    hand_to_user(launch, ends.input);
    hand_to_user(launch, ends.output);
    if (ends.channel >= 0)
        pass_descriptor(kit, CHANNEL_VARIABLE, ends.channel);
    for (char *const *entry = ends.environment; entry && *entry; entry++)
        environment_add(&kit->defaults, "%s", *entry);
    return true;
}

static bool add_terminal(struct kit *kit)
{
    struct launched *launch = kit->launch;
    int error = terminal_open(&kit->terminal, launch->user ? launch->user->uid : (uid_t)-1,
                              logs_margin(launch->launcher->logs));
    if (!succeeded(kit, error, "its terminal")) {
        if (error == -ENOSPC)
            buf_puts(kit->error, "; raise kernel.pty.max, or give fewer workers `tty`");
        return false;
    }
    if (!getenv("TERM"))
        environment_add(&kit->defaults, "TERM=xterm-256color");
    kit->descriptors[STDIN_FILENO] = kit->terminal.theirs;
    launch->stdin_fd = kit->terminal.ours;
    kept_hold(launch->stdin_fd, 0, "stdin %" PRIu64, launch->number);
    return true;
}

/* Workers cannot share one: Node makes its stdin non-blocking, and cat dies of that. */
static bool add_open_stdin(struct kit *kit)
{
    const struct worker_rules *rules = &kit->launch->section->worker;
    if (!section_takes_typing(kit->launch->section) && rules->tie != TIE_DIALOGUE)
        return true;
    if (rules->has_terminal)
        return add_terminal(kit);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return succeeded(kit, -errno, "its stdin");
    /* Its size counts against the user's quota, even while it is empty. */
    fcntl(ends[0], F_SETPIPE_SZ, 1);
    hand_to_user(kit->launch, ends[0]);
    kit->descriptors[STDIN_FILENO] = kit->stdin_reader = ends[0];
    kit->launch->stdin_fd = ends[1];
    kept_hold(ends[1], 0, "stdin %" PRIu64, kit->launch->number);
    return true;
}

static bool add_pid_of_patron(struct kit *kit)
{
    if (kit->launch->errand == ERRAND_PRE_START)
        return true;
    struct launched *patron = launch_find(kit->launch->launcher, kit->launch->patron);
    if (patron && patron->child)
        follow_catch_up(patron);
    if (!patron || !patron->child || child_has_exited(patron->child)) {
        buf_puts(kit->error, "the main process had ended already");
        return false;
    }
    environment_add(&kit->defaults, "COPPICE_PID=%d", child_main_pid(patron->child));
    return true;
}

struct plan *launch_plan(const struct launched *launch, environment *defaults, struct buf *error)
{
    struct plan *plan =
        plan_make(launch->section, launch->node->instance, environment_entries(defaults), error);
    const char *links = launch_as_core_sees(launch).links;
    if (plan && links)
        release_pin(plan, launch->section, links);
    return plan;
}

static char *list_links(const struct kit *kit)
{
    struct launch_view view = launch_as_core_sees(kit->launch);
    if (view.release)
        return xstrdup(view.links ? view.links : "");
    return kit->plan ? release_list_links(kit->launch->section, kit->plan) : NULL;
}

static bool add_plan(struct kit *kit)
{
    kit->plan = launch_plan(kit->launch, &kit->defaults, kit->error);
    return kit->plan;
}

static void on_log_ready(void *context, uint64_t launch)
{
    struct launcher *launcher = context;
    daemon_post(launcher->daemon, &(struct event){.kind = EVENT_READY, .launch = launch});
}

static bool add_log_owner(struct kit *kit)
{
    struct launcher *launcher = kit->launch->launcher;
    const char *name = kit->launch->section->worker.log_owner;
    return !name ||
           (kit->log_owner = user_find(&launcher->users, daemon_last_command(launcher->daemon),
                                       name, kit->error));
}

static struct capture_request describe_output(const struct kit *kit)
{
    const struct launched *launch = kit->launch;
    return (struct capture_request){
        .log_owner = kit->log_owner,
        .node = launch->node,
        .launch = launch_log_number(launch),
        .is_errand = launch->patron,
        .plan = kit->plan,
        .terminal = kit->terminal.theirs >= 0 ? &kit->terminal : NULL,
        .stdout_taken = kit->channel.output >= 0,
        .uid = launch->user ? launch->user->uid : (uid_t)-1,
        .gid = launch->user ? launch->user->gid : (gid_t)-1,
        .on_ready = launch->patron ? NULL : on_log_ready,
        .context = launch->launcher,
    };
}

static bool add_standard_streams(struct kit *kit)
{
    const struct launched *launch = kit->launch;
    struct capture_request request = describe_output(kit);
    struct capture_ends ends;
    int error = logs_capture(launch->launcher->logs, &request, &ends);
    if (!succeeded(kit, error, "its log pipes"))
        return false;
    kit->capture = ends;
    if (kit->channel.input >= 0)
        kit->descriptors[STDIN_FILENO] = kit->channel.input;
    kit->descriptors[STDOUT_FILENO] = request.stdout_taken ? kit->channel.output : ends.out;
    kit->descriptors[STDERR_FILENO] = ends.err;
    return true;
}

static bool add_dialogue(struct kit *kit)
{
    struct launched *launch = kit->launch;
    if (launch->section->worker.tie != TIE_DIALOGUE || launch->patron)
        return true;
    int ends[2];
    launch->log_fd = fcntl(kit->capture.out, F_DUPFD_CLOEXEC, 0);
    if (launch->log_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return succeeded(kit, -errno, "its stdout");
    hand_to_user(launch, ends[1]);
    kit->descriptors[STDOUT_FILENO] = kit->stdout_writer = ends[1];
    launch->stdout_fd = ends[0];
    kept_hold(launch->stdout_fd, 0, "dialogue %" PRIu64, launch->number);
    kept_hold(launch->log_fd, 0, "dialogue log %" PRIu64, launch->number);
    return true;
}

static bool spawn_with(struct kit *kit, const struct child_handlers *handlers)
{
    struct launched *launch = kit->launch;
    const struct section *section = launch->section;
    const struct process_limits *limits = section->limits;
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    VEC_EACH (cpu, &limits->cpus)
        CPU_SET(*cpu, &cpus);

    char **argv = launch->patron ? kit->plan->errands[launch->errand] : kit->plan->argv;
    char **cured = kit->channel.input >= 0 ? mawk_line_by_line(kit->plan) : NULL;
    struct spawn_request request = {
        .argv = cured ? cured : argv,
        .program = section->behind ? "/proc/self/exe" : NULL,
        .envp = kit->plan->envp,
        .directory = kit->plan->directory,
        .inherits_directory = kit->plan->inherits_directory,
        .descriptors = kit->descriptors,
        .descriptor_count = kit->descriptor_count,
        .sets_listen_pid =
            !launch->patron && section->listen.count > 0 && !section->worker.listen_stdin,
        .has_terminal = kit->terminal.theirs >= 0,
        .user = launch->user,
        .umask = section->worker.umask >= 0 ? &section->worker.umask : NULL,
        .nice = limits->nice != NICE_INHERITED ? &limits->nice : NULL,
        .file_limit = limits->nofile != LIMIT_INHERITED ? &limits->nofile : NULL,
        .core_limit = limits->core != LIMIT_INHERITED ? &limits->core : NULL,
        .cpus = limits->cpus.count ? &cpus : NULL,
    };
    struct tenancy tenancy = {
        launch->node->name,
        launch->number,
        {limits->memory, limits->millicores, limits->processes, request.nice}};
    launch->child =
        child_start(launch->launcher->children, request, &tenancy, handlers, launch, kit->error);
    kit->was_short = !launch->child && (is_shortage(errno) || errno == EAGAIN);
    free(cured);
    return launch->child;
}

static void free_kit(struct kit *kit)
{
    if (kit->capture.err >= 0)
        capture_ends_close(&kit->capture);
    fd_close(&kit->channel.input);
    fd_close(&kit->channel.output);
    fd_close(&kit->channel.channel);
    fd_close(&kit->link_reader);
    fd_close(&kit->terminal.theirs);
    fd_close(&kit->stdin_reader);
    fd_close(&kit->stdout_writer);
    user_release(kit->log_owner);
    if (kit->plan)
        plan_free(kit->plan);
    environment_free(&kit->defaults);
}

static struct kit empty_kit(struct launched *launch, struct buf *error)
{
    return (struct kit){
        .launch = launch,
        .error = error,
        .descriptors = {[STDIN_FILENO] = -1},
        .descriptor_count = STANDARD_DESCRIPTORS,
        .channel = {.input = -1, .output = -1, .channel = -1},
        .capture = {-1, -1},
        .terminal = {-1, -1},
        .link_reader = -1,
        .stdin_reader = -1,
        .stdout_writer = -1,
    };
}

void launch_adopt(struct launched *launch, bool awaits_readiness)
{
    struct buf error = {0};
    struct kit kit = empty_kit(launch, &error);
    launch->link_fd = kept_take(NULL, "link %" PRIu64, launch->number);
    launch->stdin_fd = kept_take(NULL, "stdin %" PRIu64, launch->number);
    launch->stdout_fd = kept_take(NULL, "dialogue %" PRIu64, launch->number);
    launch->log_fd = kept_take(NULL, "dialogue log %" PRIu64, launch->number);
    if (!launch->patron)
        ports_adopt(launch);
    checks_adopt(launch);
    /* Its user may have been deleted since, which is no reason to harm it. */
    if (!add_user(&kit))
        launch_add_defaults(launch, &kit.defaults);
    add_plan(&kit);
    if (!launch->patron)
        follow_prepare(launch, kit.plan, false);
    add_log_owner(&kit);
    struct capture_request request = describe_output(&kit);
    static const struct plan to_stdout;
    if (!kit.plan)
        request.plan = &to_stdout;
    if (!awaits_readiness)
        request.on_ready = NULL;
    logs_adopt(launch->launcher->logs, &request);
    free_kit(&kit);
    buf_free(&error);
}

/* An errand has its worker's user, directory, environment, limits and log, and nothing else. */
static bool equip_errand(struct kit *kit)
{
    return add_pid_of_patron(kit) && add_plan(kit);
}

static bool equip_worker(struct kit *kit)
{
    if (!add_sockets(kit) || !add_link_pipe(kit) ||
        !succeeded(kit, checks_prepare(kit->launch, &kit->defaults), "its notify socket") ||
        !add_channel(kit) || !add_open_stdin(kit) || !add_plan(kit))
        return false;
    follow_prepare(kit->launch, kit->plan, true);
    return true;
}

bool launch_spawn(struct launched *launch, const struct child_handlers *handlers, struct buf *error,
                  bool *was_short, char **links)
{
    struct kit kit = empty_kit(launch, error);
    bool has_started = succeeded(&kit, launch->patron ? 0 : ports_prepare(launch), "its $PORT") &&
                       add_user(&kit) &&
                       (launch->patron ? equip_errand(&kit) : equip_worker(&kit)) &&
                       add_log_owner(&kit) && add_standard_streams(&kit) && add_dialogue(&kit) &&
                       spawn_with(&kit, handlers);
    *was_short = kit.was_short;
    *links = list_links(&kit);
    free_kit(&kit);
    return has_started;
}
