#include "spec/host.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/quantity.h"
#include "base/search_path.h"
#include "spec/front.h"
#include "spec/function.h"
#include "spec/keys.h"
#include "spec/shell.h"
#include "spec/storage.h"

static char *assignment(struct host *host, const char *name, const char *value)
{
    char *text = xasprintf("%s=%s", name, value);
    char *kept = arena_text(&host->arena, text);
    free(text);
    return kept;
}

static const struct passwd *find_user(const char *user)
{
    uint64_t id = 0;
    char *name = xstrndup(user, strcspn(user, ":"));
    const struct passwd *entry = parse_count(name, &id) ? getpwuid((uid_t)id) : getpwnam(name);
    free(name);
    return entry;
}

char *const *host_user_variables(struct host *host, const char *user)
{
    if (!user)
        return NULL;
    char **variables = table_get_name(&host->users, user);
    if (!variables) {
        variables = arena_alloc(&host->arena, 4 * sizeof *variables);
        table_put_name(&host->users, arena_text(&host->arena, user), variables);
        const struct passwd *entry = find_user(user);
        if (entry) {
            variables[0] = assignment(host, "HOME", entry->pw_dir);
            variables[1] = assignment(host, "USER", entry->pw_name);
            variables[2] = assignment(host, "LOGNAME", entry->pw_name);
        }
    }
    return *variables ? variables : NULL;
}

/* Why it cannot be run, or "". */
static const char *examine_program(const char *directory, const char *program)
{
    char *path = path_join(directory, program);
    int mode = path_mode(path);
    const char *problem = "";
    if (mode < 0)
        problem = mode == -EACCES ? "" : "does not exist";
    else if (!S_ISREG(mode))
        problem = "is not a file";
    else if (!(mode & 0111))
        problem = "is not executable; try chmod +x";
    free(path);
    return problem;
}

char *host_find_program(const char *directory, const char *search, const char *program)
{
    if (strchr(program, '/'))
        return path_join(directory, program);
    for (;; search++) {
        int length = (int)strcspn(search, ":");
        char *candidate = xasprintf("%.*s%s%s", length, search, length ? "/" : "", program);
        char *path =
            *examine_program(directory, candidate) ? NULL : path_join(directory, candidate);
        free(candidate);
        search += length;
        if (path || !*search)
            return path;
    }
}

static const char *search_program(const char *directory, const char *search, const char *program)
{
    if (strchr(program, '/'))
        return examine_program(directory, program);
    char *path = host_find_program(directory, search, program);
    if (path) {
        free(path);
        return "";
    }
    return *examine_program(directory, program) ? "is not found in PATH"
                                                : "is not found in PATH; put ./ before it";
}

/* `line` follows the #!. Returns why it cannot be obeyed, which the caller frees, or null. */
static char *examine_interpreter(const char *directory, const char *search, char *line)
{
    char *rest;
    line[strcspn(line, "\n")] = '\0';
    const char *program = strtok_r(line, " \t", &rest);
    const char *argument = strtok_r(NULL, " \t", &rest);
    if (!program)
        return NULL;
    const char *problem = examine_program(directory, program);
    if (!*problem && !strcmp(basename(program), "env") && argument && *argument != '-' &&
        !strchr(argument, '='))
        problem = search_program(directory, search, program = argument);
    if (*problem && strchr(program, '\r'))
        return xstrdup(
            "has a #! line that ends in a carriage return; save it with Unix line endings");
    return *problem ? xasprintf("has a #! line for \"%s\", which %s", program, problem) : NULL;
}

/* Why a program that is there cannot be run, or "". A shell itself runs text that has no #!. */
static const char *examine_script(struct host *host, const char *directory, const char *search,
                                  const char *program, bool is_by_shell)
{
    char head[256] = "";
    char *path = host_find_program(directory, search, program);
    int fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    free(path);
    if (fd < 0)
        return "";
    ssize_t size = read(fd, head, sizeof head - 1);
    close(fd);
    if (strncmp(head, "#!", 2) != 0)
        return is_by_shell || size != (ssize_t)strlen(head) ? "" : "must begin with a #! line";
    char *text = examine_interpreter(directory, search, head + 2);
    const char *problem = text ? arena_text(&host->arena, text) : "";
    free(text);
    return problem;
}

/* In `cd app; make`, the rest would be arguments of the first program. */
static void check_semicolons(char **argv, const struct entry *entry,
                             struct diagnostics *diagnostics)
{
    for (; argv[0] && argv[1]; argv++) {
        size_t length = strlen(*argv);
        char *as_typed = xasprintf("%s ", *argv);
        bool is_bare = length > 1 && (*argv)[length - 1] == ';' && !strchr(*argv, ' ') &&
                       strstr(entry->value, as_typed);
        free(as_typed);
        if (is_bare) {
            report_warning(diagnostics, entry->origin,
                           "%s: the ; in \"%.80s\" ends no command, as no shell runs here; use "
                           "`shell = ...` or `sh -c '...'`, or quote it",
                           entry->key, *argv);
            return;
        }
    }
}

/* Takes over `text`. Warns of it too, unless `diagnostics` is null. */
static void note_obstacle(struct host *host, const struct section *section,
                          const struct entry *entry, char *text, struct diagnostics *diagnostics)
{
    if (section->index)
        VEC_PUSH(&host->obstacles,
                 (struct obstacle){section, key_find(entry->key)->name, entry->origin.line,
                                   arena_share_text(host->lasting, text)});
    if (diagnostics)
        report_warning(diagnostics, entry->origin, "%s: %s", entry->key, text);
    free(text);
}

static void check_program(struct host *host, const struct section *section, const struct plan *plan,
                          char **argv, const struct entry *entry, struct diagnostics *diagnostics)
{
    if (!argv || !entry)
        return;
    check_semicolons(argv, entry, diagnostics);
    const char *search = search_path_in(plan->file_env, host->inherited_path ? host->inherited_path
                                                                             : DEFAULT_SEARCH_PATH);
    bool is_by_shell = !strcmp(entry->key, "shell");
    char *question = xasprintf("%d%s\n%s\n%s", is_by_shell, plan->directory, search, argv[0]);
    const char *problem = table_get_name(&host->programs, question);
    if (!problem) {
        problem = search_program(plan->directory, search, argv[0]);
        if (!*problem)
            problem = examine_script(host, plan->directory, search, argv[0], is_by_shell);
        table_put_name(&host->programs, arena_text(&host->arena, question), (void *)problem);
    }
    free(question);
    bool is_one_word = !argv[1] && strchr(argv[0], ' ');
    if (!*problem)
        return;
    const char *hint =
        is_one_word ? "; if that is a program with its arguments, remove the quotes" : "";
    note_obstacle(host, section, entry,
                  xasprintf("the program \"%.200s\" %s%s", argv[0], problem, hint), diagnostics);
}

static void check_shell(struct host *host, const struct section *section, const struct plan *plan,
                        const struct entry *entry, struct diagnostics *diagnostics)
{
    if (!entry || !section->worker.is_shell || !plan->argv)
        return;
    struct arena scratch = {0};
    const char *text = plan->argv[2];
    char *argv[] = {shell_program(text, &scratch), NULL};
    /* What a shell runs is its own affair, unless quotes have made one word of a whole command. */
    if (*argv)
        check_program(host, section, plan, argv, entry, strchr(*argv, ' ') ? diagnostics : NULL);
    if (section->listen.count && !section->worker.listen_stdin &&
        !strstr(shell_with_exec(text, &scratch), "exec "))
        report_warning(diagnostics, entry->origin,
                       "shell: LISTEN_PID will be the shell's, so a server will not take the "
                       "socket; put `exec` before the server");
    arena_free(&scratch);
}

static void check_probe_of_held_socket(const struct section *section, const struct probe *probe,
                                       const struct entry *entry, struct diagnostics *diagnostics)
{
    if (entry && section->port.kind && !probe->is_on_own_port && !strchr(entry->value, '$') &&
        probe->address.port == section->port.port)
        report_warning(diagnostics, entry->origin,
                       "%s: port %u leads to any process, so this says nothing of each; write a "
                       "path alone, such as /health",
                       entry->key, section->port.port);
    if (!entry || probe->kind != PROBE_CONNECT)
        return;
    VEC_EACH (held, &section->listen) {
        bool is_same = held->kind == ADDRESS_TCP && probe->address.kind == ADDRESS_TCP
                           ? held->port == probe->address.port
                           : !strcmp(held->text, probe->address.text);
        if (!is_same)
            continue;
        report_warning(diagnostics, entry->origin,
                       "%s: Coppice itself holds %s, so connecting always succeeds; use an "
                       "http:// or exec: probe",
                       entry->key, held->text);
        return;
    }
}

static void check_function(struct host *host, const struct section *section,
                           const struct plan *plan, const struct raw_section *raw,
                           struct diagnostics *diagnostics)
{
    const char *function = section->messages->function;
    const struct entry *entry = raw_find(raw, "function");
    if (!function || !function_language(function))
        return;
    if (!raw_find(raw, "command"))
        check_program(host, section, plan, plan->argv, entry, diagnostics);
    char *file = xstrndup(function, (size_t)(strrchr(function, ':') - function));
    char *path = path_join(plan->directory, file);
    int mode = path_mode(path);
    if (mode < 0 ? mode != -EACCES : !S_ISREG(mode))
        note_obstacle(host, section, entry, xasprintf("there is no file %s", path), diagnostics);
    free(path);
    free(file);
}

static bool lacks_capability(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    return syscall(SYS_capget, &header, sets) == 0 &&
           !(sets[0].effective & CAP_TO_MASK(capability));
}

static bool is_other_user(const char *user)
{
    const struct passwd *entry = find_user(user);
    return entry ? entry->pw_uid != geteuid()
                 : isdigit((unsigned char)*user) && strtoull(user, NULL, 10) != geteuid();
}

static bool is_above_hard_limit(int resource, uint64_t wanted)
{
    struct rlimit limit;
    return wanted != LIMIT_INHERITED && getrlimit(resource, &limit) == 0 &&
           limit.rlim_max != RLIM_INFINITY && wanted > limit.rlim_max &&
           lacks_capability(CAP_SYS_RESOURCE);
}

static bool is_too_nice(int nice)
{
    struct rlimit limit;
    return nice != NICE_INHERITED && nice < getpriority(PRIO_PROCESS, 0) &&
           getrlimit(RLIMIT_NICE, &limit) == 0 && (rlim_t)(PRIO_MAX - nice) > limit.rlim_cur &&
           lacks_capability(CAP_SYS_NICE);
}

/* These give no warning, since whoever checks a file need not be the user who will run it. */
static void check_rights(struct host *host, const struct section *section,
                         const struct raw_section *raw)
{
    const struct process_limits *limits = section->limits;
    const char *user = section->worker.user, *key = NULL;
    if (user && lacks_capability(CAP_SETUID) && is_other_user(user))
        key = "user";
    else if (limits->nofile != UNLIMITED && is_above_hard_limit(RLIMIT_NOFILE, limits->nofile))
        key = "limit_nofile";
    else if (is_above_hard_limit(RLIMIT_CORE, limits->core))
        key = "limit_core";
    else if (is_too_nice(limits->nice))
        key = "nice";
    const struct entry *entry = key ? raw_find_above(raw, key) : NULL;
    if (entry)
        note_obstacle(host, section, entry,
                      xasprintf("Coppice lacks the privilege for `%s = %.200s`", key, entry->value),
                      NULL);
}

static gid_t find_gid(const char *group)
{
    uint64_t id = (gid_t)-1;
    const struct group *entry = parse_count(group, &id) ? NULL : getgrnam(group);
    return entry ? entry->gr_gid : (gid_t)id;
}

/* Whether that user surely may not enter or run it. An access list might let anyone. */
static bool is_closed_to(const struct passwd *user, const char *path)
{
    struct stat file;
    if (stat(path, &file) < 0 || getxattr(path, "system.posix_acl_access", NULL, 0) > 0)
        return false;
    if (file.st_uid == user->pw_uid)
        return !(file.st_mode & S_IXUSR);
    gid_t groups[256];
    int count = COUNT_OF(groups);
    if (file.st_mode & S_IXOTH || getgrouplist(user->pw_name, user->pw_gid, groups, &count) < 0)
        return false;
    while (count-- > 0)
        if (groups[count] == file.st_gid)
            return !(file.st_mode & S_IXGRP);
    return true;
}

/* The path, or the directory on its way, that is closed to the user; or "". */
static const char *find_closed(struct host *host, const char *user, const char *path)
{
    char *question = xasprintf("user %s\n%s", user, path);
    const char *closed = table_get_name(&host->programs, question);
    if (!closed) {
        const struct passwd *found = find_user(user);
        struct passwd entry = found ? *found : (struct passwd){0};
        entry.pw_name = found ? arena_text(&host->arena, found->pw_name) : NULL;
        if (strchr(user, ':'))
            entry.pw_gid = find_gid(strchr(user, ':') + 1);
        char *real = entry.pw_uid && entry.pw_uid != geteuid() ? realpath(path, NULL) : NULL;
        closed = "";
        for (char *slash; real && (slash = strrchr(real, '/')); *slash = '\0')
            closed = is_closed_to(&entry, real) ? arena_text(&host->arena, real) : closed;
        free(real);
        table_put_name(&host->programs, arena_text(&host->arena, question), (void *)closed);
    }
    free(question);
    return closed;
}

/* No warning either, as modes differ between the machine that checks and the one that runs. */
static void check_access(struct host *host, const struct section *section, const char *path,
                         const struct entry *entry)
{
    const char *user = section->worker.user, *closed = find_closed(host, user, path);
    if (*closed)
        note_obstacle(host, section, entry,
                      xasprintf("the user %.200s has no access to %s", user, closed), NULL);
}

static void check_paths_of_user(struct host *host, const struct section *section,
                                const struct plan *plan, const struct raw_section *raw)
{
    const struct entry *command = raw_find(raw, "command");
    const char *program = command && plan->argv ? plan->argv[0] : "";
    if (!plan->inherits_directory)
        check_access(host, section, plan->directory, raw_find_above(raw, "user"));
    if (plan->inherits_directory ? *program == '/' : strchr(program, '/') != NULL) {
        char *path = path_join(plan->directory, program);
        check_access(host, section, path, command);
        free(path);
    }
}

static void check_cpus(struct host *host, const struct section *section, const struct entry *entry)
{
    long count = sysconf(_SC_NPROCESSORS_CONF);
    VEC_EACH (cpu, &section->limits->cpus)
        if ((long)*cpu < count)
            return;
    note_obstacle(host, section, entry,
                  xasprintf("this machine has only the CPUs from 0 to %ld", count - 1), NULL);
}

static void check_group(struct host *host, const struct section *section, const char *group,
                        const struct entry *entry, struct diagnostics *diagnostics)
{
    uint64_t id = 0;
    if (!parse_count(group, &id) && !getgrnam(group))
        note_obstacle(host, section, entry,
                      xasprintf("there is no group \"%.200s\" on this machine", group),
                      diagnostics);
}

static void check_user(struct host *host, const struct section *section, const char *user,
                       const struct entry *entry, struct diagnostics *diagnostics)
{
    char *group = xstrdup(user), *name = strsep(&group, ":");
    uint64_t id = 0;
    if (!host_user_variables(host, name) && !parse_count(name, &id))
        note_obstacle(host, section, entry,
                      xasprintf("there is no user \"%.200s\" on this machine", name), diagnostics);
    else if (group)
        check_group(host, section, group, entry, diagnostics);
    free(name);
}

/* Without it no request could ever be served, so this alone is an error. */
static void check_haproxy(const struct host *host, const struct section *front,
                          struct diagnostics *diagnostics)
{
    char *path = front_find_haproxy(host->inherited_path);
    if (!path)
        report_error(diagnostics, front->origin,
                     "port: this needs HAProxy, and there is no `haproxy` in PATH or /usr/sbin; "
                     "install it, as with `apt install haproxy`");
    free(path);
}

void host_check(struct host *host, const struct section *section, const struct plan *plan,
                const struct raw_section *raw, struct diagnostics *diagnostics)
{
    if (section->behind) {
        check_haproxy(host, section, diagnostics);
        return;
    }
    if (section_user(section))
        check_user(host, section, section->worker.user, raw_find_above(raw, "user"), diagnostics);
    if (section->index && section->worker.log_owner)
        check_user(host, section, section->worker.log_owner, raw_find_above(raw, "log_owner"),
                   diagnostics);
    if (!section->index && section->spec->socket_group)
        check_group(host, section, section->spec->socket_group, raw_find(raw, "socket_group"),
                    diagnostics);
    if (section->index && section->limits->cpus.count)
        check_cpus(host, section, raw_find_above(raw, "cpus"));
    if (section->index)
        check_rights(host, section, raw);
    check_probe_of_held_socket(section, &plan->ready_probe, raw_find(raw, "ready"), diagnostics);
    check_probe_of_held_socket(section, &plan->health_probe, raw_find(raw, "health"), diagnostics);
    if (!plan->directory)
        return;
    const struct entry *directory = raw_find_above(raw, "directory");
    int mode = directory ? path_mode(plan->directory) : S_IFDIR;
    if (mode < 0 ? mode != -EACCES : !S_ISDIR(mode))
        note_obstacle(host, section, directory,
                      xasprintf("there is no directory %s", plan->directory), diagnostics);
    check_program(host, section, plan, plan->argv,
                  raw_find(raw, section->index ? "command" : "on_event"), diagnostics);
    if (section_user(section))
        check_paths_of_user(host, section, plan, raw);
    check_shell(host, section, plan, raw_find(raw, "shell"), diagnostics);
    check_function(host, section, plan, raw, diagnostics);
    for (size_t errand = 0; errand < ERRAND_KINDS; errand++)
        check_program(host, section, plan, plan->errands[errand],
                      raw_find_above(raw, errand_keys[errand]), diagnostics);
    check_program(host, section, plan, plan->ready_probe.argv, raw_find(raw, "ready"), diagnostics);
    check_program(host, section, plan, plan->health_probe.argv, raw_find(raw, "health"),
                  diagnostics);
}

void host_free(struct host *host)
{
    table_free(&host->users);
    table_free(&host->programs);
    VEC_FREE(&host->obstacles);
    arena_free(&host->arena);
}
