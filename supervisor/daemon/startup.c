#include "daemon/startup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/hash.h"
#include "daemon/control/control.h"
#include "daemon/log/notice.h"
#include "daemon/run.h"
#include "keeper/background.h"
#include "keeper/keeper.h"
#include "os/inherit.h"
#include "os/lock.h"
#include "os/logfile.h"
#include "os/mark.h"
#include "os/pid_file.h"
#include "os/platform.h"
#include "spec/load.h"
#include "wire/connect.h"
#include "wire/nearby.h"
#include "wire/runtime.h"

#define LOCK_SUFFIX ".lock"
#define STOP_IT "stop it with `coppicectl shutdown`"

/* Returns whether to go on. */
static bool claim(const char *path, uint64_t identity, const char *remedy, bool *is_locked)
{
    struct lock lock;
    enum lock_result result = lock_take(&lock, path, identity);
    if (is_locked)
        *is_locked = result == LOCK_TAKEN;
    switch (result) {
    case LOCK_TAKEN:
        /* Both processes hold it until they exit. */
        keeper_tell_now((struct relay_message){.kind = RELAY_LOCK}, lock.fd);
        return true;
    case LOCK_IN_USE:
        notice("another coppice (pid %d) is already running with %s; %s", lock.holder_pid, path,
               remedy);
        return false;
    case LOCK_STUCK:
        notice("another coppice (pid %d) still holds %s and does not answer; is it stopped?",
               lock.holder_pid, path);
        return false;
    case LOCK_SQUATTED:
        notice("warning: another user has taken the public lock on %s; carrying on", path);
        return true;
    case LOCK_FAILED:
        notice("cannot lock %s: %s", path, strerror(lock.error));
        return false;
    }
    return false;
}

/*
 * The same in each run of a file by one user in one PID namespace, so that a run can recognise what
 * the last one left. Without the lock that run might be alive, so the identity is then a new one.
 */
static uint64_t tree_identity(uint64_t file, bool is_locked)
{
    char namespace[32] = "";
    (void)!readlink("/proc/self/ns/pid", namespace, sizeof namespace - 1);
    uint64_t identity = file ^ hash_bytes(namespace, strlen(namespace));
    (void)!readlink("/proc/self/ns/net", namespace, sizeof namespace - 1);
    identity = hash_mix(identity) ^ hash_bytes(namespace, strlen(namespace));
    return hash_mix(identity + geteuid() + (is_locked ? 0 : clock_us(CLOCK_REALTIME)));
}

/* Keeps this user's second Coppice off the config, whoever has the public lock. */
static bool claim_privately(struct settings *settings, struct lock *lock)
{
    if (!settings->runtime_directory)
        return true;
    settings->lock_file = xasprintf("%s/%016" PRIx64 LOCK_SUFFIX, settings->runtime_directory,
                                    lock_identity(settings->config));
    enum lock_result result = lock_take_file(lock, settings->lock_file);
    if (result == LOCK_TAKEN)
        kept_hold(lock->fd, 0, "lock");
    if (result == LOCK_IN_USE)
        notice("another coppice is already running with %s; " STOP_IT, settings->config);
    return result != LOCK_IN_USE;
}

/* A tree that was started on another file, through a link that a deploy has since moved here. */
static bool is_run_through_link(const char *directory, const char *path)
{
    path_list sockets = {0};
    runtime_list_aliased(directory, path, &sockets);
    char *own = runtime_path(directory, path, SOCKET_SUFFIX);
    int fd = -1;
    for (size_t i = 0; i < sockets.count && fd < 0; i++)
        fd = strcmp(sockets.items[i], own) != 0 ? wire_dial(sockets.items[i], false) : -1;
    free(own);
    VEC_FREE_ALL(&sockets);
    if (fd < 0)
        return false;
    close(fd);
    notice("another coppice is already running with a link that leads to %s; " STOP_IT, path);
    return true;
}

/* `name` is the lock file of a tree that was started by the same path as this one. */
static size_t purge_if_dead(const char *name, const char *given)
{
    uint64_t file = strtoull(strrchr(name, '/') + 1, NULL, 16);
    struct lock private, public = {.fd = -1};
    size_t survivors = 0;
    if (lock_take_file(&private, name) == LOCK_TAKEN &&
        lock_take(&public, given, file) == LOCK_TAKEN)
        survivors = mark_purge(tree_identity(file, true));
    fd_close(&public.fd);
    lock_release_file(&private, name);
    return survivors;
}

/*
 * A tree that was killed leaves its lock file, which tells by what path it was started. So it is
 * found even if a deploy has since moved a link on that path. Returns how many processes survived.
 */
static size_t purge_earlier_releases(const struct settings *settings, const struct lock *own)
{
    if (own->fd < 0 || strcmp(settings->given_config, settings->config) == 0)
        return 0;
    uint64_t spelling = lock_spelling(settings->given_config);
    (void)!pwrite(own->fd, &spelling, sizeof spelling, 0);
    path_list names = {0};
    size_t survivors = 0;
    runtime_list(settings->runtime_directory, LOCK_SUFFIX, &names);
    VEC_EACH (name, &names) {
        uint64_t noted = 0;
        int fd = open(*name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd >= 0 && read(fd, &noted, sizeof noted) == sizeof noted && noted == spelling &&
            strcmp(*name, settings->lock_file) != 0)
            survivors += purge_if_dead(*name, settings->given_config);
        fd_close(&fd);
    }
    VEC_FREE_ALL(&names);
    return survivors;
}

static void warn_of_platform(void)
{
    struct buf weakness = {0};
    platform_explain(&weakness);
    if (weakness.length)
        notice("warning: %s", buf_text(&weakness));
    buf_free(&weakness);
}

static bool make_way(struct settings *settings, struct lock *own)
{
    const char *path = settings->config, *given = settings->given_config,
               *socket = settings->socket;
    bool is_locked;
    if (!claim(path, lock_identity(path), STOP_IT, &is_locked) || !claim_privately(settings, own) ||
        (strcmp(given, path) != 0 && !claim(given, lock_spelling(given), STOP_IT, NULL)) ||
        (settings->runtime_directory && is_run_through_link(settings->runtime_directory, path)) ||
        (socket && !claim(socket, lock_identity(socket), "choose another with --socket", NULL)))
        return false;
    settings->identity = tree_identity(lock_identity(path), is_locked || own->fd >= 0);
    warn_of_platform();
    size_t survivors = mark_purge(settings->identity) + purge_earlier_releases(settings, own);
    if (survivors)
        notice("warning: %zu processes of the last run survived SIGKILL; passing over them",
               survivors);
    return true;
}

void hint_at_use(const char *given)
{
    if (access(given, F_OK) < 0 && errno == ENOENT && !strpbrk(given, "./"))
        notice("the only verb here is `check`; `coppicectl` has those for a running tree");
}

static struct spec *load_file(const char *file, const struct start_options *options)
{
    struct diagnostics diagnostics = {0};
    struct buf report = {0};
    struct spec *spec = options->transcript
                            ? spec_load_again(bytes_in(options->transcript), environ, &diagnostics)
                            : spec_load(file, options->dialect, environ, &diagnostics);
    if (options->transcript)
        buf_free(options->transcript);
    diagnostics_render(&diagnostics, &report);
    if (spec)
        notice_as_in(spec);
    if (spec && spec->sections.items[0]->worker.log_format == LOG_JSON)
        notice("%s", buf_text(&report));
    else
        notice_lines(buf_text(&report));
    buf_free(&report);
    diagnostics_free(&diagnostics);
    if (!spec && file)
        hint_at_use(file);
    return spec;
}

static struct spec *load(const struct start_options *options)
{
    if (options->file || options->transcript)
        return load_file(options->file, options);
    struct buf error = {0};
    char *file = nearby_config(&error);
    struct spec *spec = file ? load_file(file, options) : NULL;
    if (!file)
        notice("%s", buf_text(&error));
    else if (spec && strcmp(file, LOCAL_CONFIG) != 0)
        notice("using %s", file);
    buf_free(&error);
    free(file);
    return spec;
}

static void settle_paths(struct settings *settings, const struct spec *spec, const char *socket)
{
    struct buf reason = {0};
    settings->config = xstrdup(spec->path);
    settings->given_config = xstrdup(spec->given_path);
    settings->state_dir = spec->state_dir ? xstrdup(spec->state_dir) : NULL;
    settings->runtime_directory = runtime_directory_make(&reason);
    settings->socket = control_socket_path(socket, spec, settings->runtime_directory);
    if (!settings->socket)
        notice("warning: running without a control socket: %s", buf_text(&reason));
    buf_free(&reason);
}

/* With the file that this process runs, which a crash must bring back whatever is installed. */
static void offer_program(enum relay_kind kind, uint64_t number)
{
    int program = open(own_program_path(), O_PATH | O_CLOEXEC);
    keeper_tell_now((struct relay_message){kind, .number = number}, program);
    fd_close(&program);
}

static bool write_pid_file(const char *path, int pid)
{
    int error = pid_file_write(path, pid);
    if (error)
        notice("cannot write the pid file %s: %s", path, logfile_explain(error));
    return !error;
}

static char *log_in_state_dir(const struct settings *settings)
{
    struct buf error = {0};
    struct state_dir *dir = state_dir_find(settings->state_dir, settings->given_config);
    char *path = state_dir_file(dir, BACKGROUND_LOG, &error);
    if (!path)
        notice("%s\nname a file for the output with --log", buf_text(&error));
    state_dir_free(dir);
    buf_free(&error);
    return path;
}

static bool is_stderr(const struct stat *file)
{
    struct stat own;
    return fstat(STDERR_FILENO, &own) == 0 && own.st_dev == file->st_dev &&
           own.st_ino == file->st_ino;
}

/* Both processes let go of the stdout and stderr that they were given. The log gets `said` too. */
static bool open_own_log(struct settings *settings, const char *given, int mode,
                         const struct buf *said)
{
    settings->log = given ? xstrdup(given) : log_in_state_dir(settings);
    if (!settings->log)
        return false;
    struct stat status;
    int fd =
        logpath_open_path(settings->log, (struct file_access){mode, (uid_t)-1, (gid_t)-1}, &status);
    if (fd < 0) {
        notice("cannot write to %s: %s", settings->log, logfile_explain(-fd));
        return false;
    }
    if (said->length && !is_stderr(&status))
        (void)!write(fd, said->data, said->length);
    dup2(fd, STDOUT_FILENO);
    dup2(fd, STDERR_FILENO);
    keeper_tell_now((struct relay_message){.kind = RELAY_OUTPUT}, fd);
    close(fd);
    return true;
}

static bool set_up(struct run_setup *setup, const struct start_options *options, struct lock *own,
                   const struct buf *said)
{
    struct spec *spec = load(options);
    if (!spec)
        return false;
    settle_paths(&setup->settings, spec, options->socket);
    setup->settings.began_ms = wall_clock_ms();
    setup->legacy.tree = tree_create(spec, clock_us(CLOCK_REALTIME) ^ (uint64_t)getpid());
    spec_release(spec);
    if (!make_way(&setup->settings, own))
        return false;
    if (options->on_locked)
        options->on_locked(tree_spec(setup->legacy.tree));
    int log_mode = tree_root(setup->legacy.tree)->section->worker.log_mode;
    int error = journal_create(&setup->journal, &setup->settings);
    if (error)
        notice("cannot start: %s%s", strerror(-error), spawn_shortage_remedy(-error));
    if (error ||
        (options->pid_file && !write_pid_file(options->pid_file, setup->welcome->keeper_pid)) ||
        ((options->log || options->is_in_background) &&
         !open_own_log(&setup->settings, options->log, log_mode, said)))
        return false;
    /* Until the keeper has heard this, a stop signal makes it kill everything outright. */
    offer_program(RELAY_BEGIN, setup->settings.identity);
    return keeper_await(NULL);
}

static bool begin(struct run_setup *setup, const struct start_options *options, struct lock *own)
{
    /* Warnings come before the log may be opened, and matter to whoever reads it later. */
    struct buf said = {0};
    notice_copy_to(&said);
    bool is_set_up = set_up(setup, options, own, &said);
    notice_copy_to(NULL);
    buf_free(&said);
    return is_set_up;
}

static bool take_over(struct run_setup *setup, struct lock *own)
{
    struct buf error = {0};
    bool is_read = journal_read(&setup->journal, &setup->settings, &setup->legacy, &error);
    if (!is_read) {
        keeper_tell((struct relay_message){RELAY_DECLINE, .text = bytes_in(&error)});
    } else if (setup->welcome->arrival == ARRIVAL_FOR_UPGRADE) {
        offer_program(RELAY_TAKE_OVER, 0);
        is_read = keeper_await(&error);
    }
    if (is_read)
        own->fd = kept_take(NULL, "lock");
    buf_free(&error);
    return is_read;
}

static int supervise(int relay_fd, struct start_options options)
{
    take_over_signals();
    raise_file_limit();
    struct run_setup setup = {.welcome = keeper_greet(relay_fd),
                              .is_in_background = options.is_in_background,
                              .journal.files = {-1, -1}};
    int error = setup.welcome ? spawner_open(&setup.spawner, setup.welcome->keeper_pid,
                                             setup.welcome->given_file_limit)
                              : -EPROTO;
    if (error) {
        notice("cannot start: %s%s", strerror(-error), spawn_shortage_remedy(-error));
        return EXIT_NOT_STARTED;
    }
    platform_probe(setup.welcome->keeper_pid);
    bool is_first = setup.welcome->arrival == ARRIVAL_FIRST;
    struct lock own = {.fd = -1};
    int status = is_first ? EXIT_NOT_STARTED : EXIT_FAILURE;
    options.dialect.file_limit = setup.welcome->given_file_limit;
    if (is_first ? begin(&setup, &options, &own) : take_over(&setup, &own)) {
        setup.spawner.tree = setup.settings.identity;
        status = run_tree(&setup);
    }
    keeper_tell((struct relay_message){.kind = RELAY_FINISH});
    keeper_part();

    lock_release_file(&own, setup.settings.lock_file);
    if (setup.legacy.tree)
        tree_free(setup.legacy.tree);
    buf_free(&setup.legacy.parting);
    journal_close(&setup.journal);
    settings_free(&setup.settings);
    spawner_close(&setup.spawner);
    return status;
}

int run_coppice(char **argv, struct start_options options)
{
    const char *relay = getenv(RELAY_VARIABLE);
    if (relay) {
        int relay_fd = (int)strtol(relay, NULL, 10);
        unsetenv(RELAY_VARIABLE);
        /* One that is run from a descriptor would be named after its number. */
        prctl(PR_SET_NAME, program_invocation_short_name);
        return supervise(relay_fd, options);
    }
    int status;
    if (options.is_in_background && !background_enter(&status))
        return status;
    status = keeper_run(argv);
    if (options.pid_file)
        pid_file_remove(options.pid_file, getpid());
    return status;
}
