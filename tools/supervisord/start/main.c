/* Coppice itself, behind supervisord's command line. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <grp.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/record.h"
#include "daemon/startup.h"
#include "keeper/keeper.h"
#include "keeper/relay.h"
#include "os/inherit.h"
#include "os/user.h"
#include "spec/import/stand_in.h"
#include "spec/load.h"
#include "supervisord/invocation.h"
#include "supervisord/version.h"
#include "wire/companion.h"

/* The config is read once, before `user` takes effect. These tell the supervisor what it said. */
#define TRANSCRIPT_VARIABLE "COPPICE_TRANSCRIPT_FD"
#define BACKGROUND_VARIABLE "COPPICE_IN_BACKGROUND"

static const char usage[] =
    "Usage: supervisord [OPTION]...\n"
    "\n"
    "Runs the programs of a supervisord config. This is Coppice's supervisord.\n"
    "\n"
    "  -c, --configuration FILE     by default, supervisord.conf in the usual places\n"
    "  -h, --help                   show this text\n"
    "  -v, --version                show the version of supervisord that this stands in for\n"
    "\n"
    "Each of the others takes the place of that key of [supervisord]:\n"
    "\n"
    "  -n, --nodaemon               stay in the foreground\n"
    "  -s, --silent                 and leave the main log off stdout\n"
    "  -u, --user USER              run as that user\n"
    "  -m, --umask UMASK            of the programs, in the background\n"
    "  -d, --directory DIRECTORY    of the programs, in the background\n"
    "  -l, --logfile FILE           the main log\n"
    "  -y, --logfile_maxbytes SIZE  rotate it at that size\n"
    "  -z, --logfile_backups COUNT  and keep that many\n"
    "  -e, --loglevel LEVEL         critical, error, warn, info or debug\n"
    "  -j, --pidfile FILE           keep the pid there\n"
    "  -i, --identifier NAME        what XML-RPC and listeners call this server\n"
    "  -q, --childlogdir DIRECTORY  where AUTO logs go\n"
    "  -k, --nocleanup              keep the AUTO logs of earlier runs\n"
    "  -a, --minfds COUNT           raise the limit on descriptors to that\n"
    "      --minprocs COUNT         and the limit on processes\n"
    "  -t, --strip_ansi             leave escape codes out of the programs' logs\n"
    "\n"
    "SIGTERM, SIGINT and SIGQUIT stop every program and exit. SIGHUP stops them, reads the config\n"
    "and starts them again. SIGUSR2 reopens the logs.\n";

enum { CONFIG, HELP, VERSION, PROFILE, FIRST_KEY };

static const struct option options[] = {
    [CONFIG] = {"configuration", required_argument, NULL, 'c'},
    [HELP] = {"help", no_argument, NULL, 'h'},
    [VERSION] = {"version", no_argument, NULL, 'v'},
    [PROFILE] = {"profile_options", required_argument, NULL, 0},
    [FIRST_KEY] = {"nodaemon", no_argument, NULL, 'n'},
    {"silent", no_argument, NULL, 's'},
    {"user", required_argument, NULL, 'u'},
    {"umask", required_argument, NULL, 'm'},
    {"directory", required_argument, NULL, 'd'},
    {"logfile", required_argument, NULL, 'l'},
    {"logfile_maxbytes", required_argument, NULL, 'y'},
    {"logfile_backups", required_argument, NULL, 'z'},
    {"loglevel", required_argument, NULL, 'e'},
    {"pidfile", required_argument, NULL, 'j'},
    {"identifier", required_argument, NULL, 'i'},
    {"childlogdir", required_argument, NULL, 'q'},
    {"nocleanup", no_argument, NULL, 'k'},
    {"minfds", required_argument, NULL, 'a'},
    {"minprocs", required_argument, NULL, 0},
    {"strip_ansi", no_argument, NULL, 't'},
    {0},
};

static char *list_overrides(const char **given)
{
    struct buf overrides = {0};
    for (size_t i = FIRST_KEY; options[i].name; i++)
        if (given[i])
            overrides_add(&overrides, options[i].name, options[i].has_arg ? given[i] : "true");
    uint64_t secret = 0;
    (void)!getrandom(&secret, sizeof secret, 0);
    char *digits = xasprintf("%" PRIx64, secret);
    overrides_add(&overrides, LOG_SECRET_KEY, digits);
    free(digits);
    return buf_take(&overrides);
}

/* The supervisor will give the warnings. */
static struct spec *load(const char **given)
{
    char *config = given[CONFIG] ? xstrdup(given[CONFIG]) : find_config(true);
    require_readable_config(config);
    char *path = path_absolute(config), *overrides = list_overrides(given);
    struct diagnostics diagnostics = {0};
    struct dialect dialect = {FORMAT_SUPERVISORD, .is_stand_in = true, .overrides = overrides};
    struct spec *spec = spec_load(path, dialect, environ, &diagnostics);
    if (!spec) {
        struct buf report = {0};
        diagnostics_render(&diagnostics, &report);
        refuse_invocation("%.*s", (int)report.length - 1, buf_text(&report));
    }
    diagnostics_free(&diagnostics);
    free(overrides);
    free(path);
    free(config);
    return spec;
}

static struct record settings_of(const struct spec *spec)
{
    struct record record = {0};
    record_find(&(struct bytes){spec->manifest, strlen(spec->manifest)}, "supervisord", &record);
    return record;
}

static void raise_limit(const struct record *settings, const char *key, int resource)
{
    rlim_t least = record_number(settings, key);
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0 || limit.rlim_cur >= least || (int64_t)least < 0)
        return;
    struct rlimit raised = {least, limit.rlim_max > least ? limit.rlim_max : least};
    if (setrlimit(resource, &raised) < 0)
        refuse_invocation("%s is %ju, but the limit here is %ju; raise that limit, or lower %s",
                          key, (uintmax_t)least, (uintmax_t)limit.rlim_max, key);
}

/* Without a control socket nothing could be started or stopped, and these may name root's. */
static void forget_foreign_places(void)
{
    const char *runtime = getenv("COPPICE_RUNTIME_DIR"), *socket = getenv("COPPICE_SOCKET");
    struct stat status;
    if (runtime && (stat(runtime, &status) < 0 ? errno != ENOENT : status.st_uid != getuid()))
        unsetenv("COPPICE_RUNTIME_DIR");
    char *directory = socket ? path_directory(socket) : NULL;
    if (directory && access(directory, W_OK | X_OK) < 0)
        unsetenv("COPPICE_SOCKET");
    free(directory);
}

static void become(const char *name)
{
    struct users users = {0};
    struct buf error = {0};
    struct user *user = user_find(&users, 0, name, &error);
    if (!user)
        refuse_invocation("Invalid user %s %s", name[strspn(name, "0123456789")] ? "name" : "id",
                          name);
    if (user->uid != getuid()) {
        if (getuid() != 0)
            refuse_invocation("Can't drop privilege as nonroot user");
        if (setgroups(user->group_count, user->groups) < 0 || setgid(user->gid) < 0 ||
            setuid(user->uid) < 0)
            refuse_invocation("cannot become %s: %s", name, strerror(errno));
        forget_foreign_places();
    }
    user_release(user);
    users_clear(&users);
}

static void leave_transcript(struct bytes transcript)
{
    int fd = memfd_create("transcript", 0);
    if (fd < 0 || write(fd, transcript.data, transcript.size) != (ssize_t)transcript.size)
        refuse_invocation("cannot start: %s", strerror(errno));
    char *number = xasprintf("%d", fd);
    setenv(TRANSCRIPT_VARIABLE, number, true);
    free(number);
}

static void take_transcript(struct buf *transcript)
{
    const char *number = getenv(TRANSCRIPT_VARIABLE);
    int fd = number ? (int)strtol(number, NULL, 10) : -1;
    struct stat status;
    if (fstat(fd, &status) < 0)
        return;
    size_t size = (size_t)status.st_size;
    if (pread(fd, buf_reserve(transcript, size), size, 0) == status.st_size)
        buf_commit(transcript, size);
    close(fd);
    unsetenv(TRANSCRIPT_VARIABLE);
}

/* Only once the tree is locked, or these might be the logs of one that runs. */
static void remove_old_logs(const struct spec *spec)
{
    struct record settings = settings_of(spec);
    char *path = record_text(&settings, "childlogdir");
    char *pattern = auto_log_pattern(spec->given_path);
    DIR *directory = record_number(&settings, "nocleanup") ? NULL : opendir(path);
    for (struct dirent *entry; directory && (entry = readdir(directory));)
        if (fnmatch(pattern, entry->d_name, 0) == 0)
            unlinkat(dirfd(directory), entry->d_name, 0);
    if (directory)
        closedir(directory);
    free(pattern);
    free(path);
}

/* Returns whether to go into the background. */
static bool prepare(const char **given)
{
    struct spec *spec = load(given);
    struct record settings = settings_of(spec);
    bool is_in_background = !record_number(&settings, "nodaemon");
    if (is_in_background && getpid() == 1)
        refuse_invocation("as PID 1 it must stay in the foreground, or the container ends; add -n");
    raise_limit(&settings, "minfds", RLIMIT_NOFILE);
    raise_limit(&settings, "minprocs", RLIMIT_NPROC);
    char *user = record_text(&settings, "user");
    if (user)
        become(user);
    free(user);
    leave_transcript(spec_transcript(spec));
    if (is_in_background)
        setenv(BACKGROUND_VARIABLE, "1", true);
    spec_release(spec);
    return is_in_background;
}

static int run_supervisor(char **argv)
{
    static char nowhere[] = "/dev/null";
    struct buf transcript = {0};
    take_transcript(&transcript);
    struct start_options start = {.is_in_background = getenv(BACKGROUND_VARIABLE),
                                  .transcript = &transcript,
                                  .on_locked = remove_old_logs};
    unsetenv(BACKGROUND_VARIABLE);
    start.log = start.is_in_background ? nowhere : NULL;
    int status = run_coppice(argv, start);
    buf_free(&transcript);
    return status;
}

int main(int argc, char **argv)
{
    open_standard_descriptors();
    if (companion_main && argc > 1 && !strcmp(argv[1], COMPANION_OPTION))
        return companion_main(argc, argv);
    if (getenv(RELAY_VARIABLE))
        return run_supervisor(argv);

    const char *given[COUNT_OF(options)] = {0};
    int first = read_options(argc, argv, options, given);
    if (first < argc)
        refuse_invocation("positional arguments are not supported: ['%s']", argv[first]);
    if (given[HELP] || given[VERSION]) {
        fputs(given[HELP] ? usage : SUPERVISOR_VERSION "\n", stdout);
        return EXIT_SUCCESS;
    }
    bool is_in_background = prepare(given);
    int status = run_coppice(argv, (struct start_options){.is_in_background = is_in_background});
    return is_in_background && status ? EXIT_NOT_STARTED : status;
}
