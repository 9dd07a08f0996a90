#include "os/cgroup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/fd.h"

#define MOUNT "/sys/fs/cgroup"
#define OWN "coppice"
#define WORKERS "workers"
#define MARK_ATTRIBUTE "user.coppice.mark"

enum { CPU_PERIOD_US = 100000, LONGEST_WORKER_NAME = 200, EMPTYING_MS = 1000, PAUSE_MS = 5 };

/* The kernel refuses larger limits, which no machine could reach. */
enum { MOST_PROCESSES = 1 << 22, MOST_MILLICORES = 100 * 1000 * 1000 };

/* ---- Files ---- */

static int open_directory(int parent, const char *path)
{
    return openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool put(int cgroup, const char *file, const char *text)
{
    int fd = openat(cgroup, file, O_WRONLY | O_CLOEXEC);
    bool is_written = fd >= 0 && write(fd, text, strlen(text)) >= 0;
    fd_close(&fd);
    return is_written;
}

static bool put_number(int cgroup, const char *file, uint64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    return put(cgroup, file, text);
}

/* The start of the file, which is empty if it cannot be read. */
struct contents {
    char text[256];
};

static struct contents get(int cgroup, const char *file)
{
    struct contents contents = {""};
    int fd = openat(cgroup, file, O_RDONLY | O_CLOEXEC);
    (void)!read(fd, contents.text, sizeof contents.text - 1);
    fd_close(&fd);
    return contents;
}

/* Where that process's cgroup is, if the machine has the unified hierarchy alone. */
static bool find_path(int pid, char path[PATH_MAX])
{
    char text[PATH_MAX - sizeof MOUNT] = "\n";
    struct statfs mount;
    if (statfs(MOUNT, &mount) < 0 || mount.f_type != CGROUP2_SUPER_MAGIC ||
        !proc_read_text(pid, "cgroup", text + 1, sizeof text - 1))
        return false;
    const char *line = strstr(text, "\n0::/");
    if (!line)
        return false;
    line += strlen("\n0::");
    snprintf(path, PATH_MAX, MOUNT "%.*s", (int)strcspn(line, "\n"), line);
    return true;
}

/* Deepest first. The kernel removes the files. */
static bool remove_tree(int parent, const char *path)
{
    if (unlinkat(parent, path, AT_REMOVEDIR) == 0 || errno == ENOENT)
        return true;
    DIR *directory = fdopendir(open_directory(parent, path));
    if (!directory)
        return false;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
            strcmp(entry->d_name, "..") != 0)
            remove_tree(dirfd(directory), entry->d_name);
    closedir(directory);
    return unlinkat(parent, path, AT_REMOVEDIR) == 0;
}

/* ---- The delegation ---- */

static bool has_flag(int cgroup, const char *attribute)
{
    char value;
    return fgetxattr(cgroup, attribute, &value, 1) == 1 && value == '1';
}

/* Being writable proves nothing: root can write to any, and a user to all of a desktop's. */
static bool is_delegated(int cgroup, const char *path, bool is_vouched_for)
{
    /* The machine's root is the only one that has no type. */
    if (faccessat(cgroup, "cgroup.type", F_OK, 0) < 0)
        return false;
    if (is_vouched_for || has_flag(cgroup, "trusted.delegate") || has_flag(cgroup, "user.delegate"))
        return true;
    /* The top of a container's cgroup namespace. */
    if (!strcmp(path, MOUNT "/"))
        return true;
    /* The kernel's own way, and that of systemd before 251: it was given to our user. */
    struct stat own, above;
    return geteuid() != 0 && fstat(cgroup, &own) == 0 && fstatat(cgroup, "..", &above, 0) == 0 &&
           own.st_uid == geteuid() && above.st_uid != own.st_uid;
}

/* With company, it was delegated to whatever started Coppice, such as a CI runner or a shell. */
static bool is_alone_in(int cgroup)
{
    char own[16];
    snprintf(own, sizeof own, "%d\n", getpid());
    return !strcmp(get(cgroup, "cgroup.procs").text, own);
}

static bool remove_soon(int delegation, const char *path)
{
    uint64_t deadline = monotonic_ms() + EMPTYING_MS;
    while (!remove_tree(delegation, path)) {
        if (errno != EBUSY || !ms_until(deadline))
            return false;
        poll(NULL, 0, PAUSE_MS);
    }
    return true;
}

static bool end_workers(int delegation)
{
    put(delegation, WORKERS "/cgroup.kill", "1");
    return remove_soon(delegation, WORKERS);
}

static bool lay_out(int delegation)
{
    end_workers(delegation);
    if (mkdirat(delegation, WORKERS, 0755) < 0 || !put(delegation, OWN "/cgroup.procs", "0"))
        return false;
    /* One at a time, as any may be missing. cgroup_make() passes cpu on if it is needed. */
    put(delegation, "cgroup.subtree_control", "+cpu");
    static const char *const controllers[] = {"+memory", "+pids"};
    for (size_t i = 0; i < COUNT_OF(controllers); i++)
        if (put(delegation, "cgroup.subtree_control", controllers[i]))
            put(delegation, WORKERS "/cgroup.subtree_control", controllers[i]);
    /* Before Linux 5.7, a cgroup cannot bear a mark. */
    int workers = open_directory(delegation, WORKERS);
    bool bears_marks = cgroup_set_mark(workers, 0);
    fd_close(&workers);
    return bears_marks;
}

int cgroup_take(void)
{
    const char *word = getenv(DELEGATED_VARIABLE);
    bool is_vouched_for = word && !strcmp(word, "1");
    unsetenv(DELEGATED_VARIABLE); /* it speaks of this cgroup, not of a worker's */
    char path[PATH_MAX];
    int cgroup = find_path(getpid(), path) ? open_directory(AT_FDCWD, path) : -1;
    /* What a killed Coppice left can be removed. What a running one is in cannot. */
    if (cgroup < 0 || !is_delegated(cgroup, path, is_vouched_for) || !is_alone_in(cgroup) ||
        !remove_tree(cgroup, OWN) || mkdirat(cgroup, OWN, 0755) < 0)
        fd_close(&cgroup);
    else if (!lay_out(cgroup))
        cgroup_give_back(&cgroup);
    return cgroup;
}

void cgroup_give_back(int *delegation)
{
    if (*delegation < 0)
        return;
    end_workers(*delegation);
    put(*delegation, "cgroup.subtree_control", "-cpu -memory -pids");
    if (put(*delegation, "cgroup.procs", "0"))
        remove_soon(*delegation, OWN);
    fd_close(delegation);
}

bool cgroup_offers(int delegation, const char *controller)
{
    struct contents list = get(delegation, "cgroup.subtree_control");
    char *rest = list.text;
    for (const char *word; (word = strsep(&rest, " \n"));)
        if (!strcmp(word, controller))
            return true;
    return false;
}

/* ---- One launch ---- */

char *cgroup_name(const char *worker, uint64_t launch)
{
    char *name = xasprintf(WORKERS "/%.*s@%" PRIu64, LONGEST_WORKER_NAME, worker, launch);
    for (char *slash = name + sizeof WORKERS; (slash = strchr(slash, '/'));)
        *slash = '_';
    return name;
}

/* Swap would be a way round it, and a worker that had lost one process might limp on unseen. */
static bool limit_memory(int cgroup, uint64_t bytes)
{
    return put_number(cgroup, "memory.max", bytes) && put(cgroup, "memory.oom.group", "1") &&
           (put(cgroup, "memory.swap.max", "0") || errno == ENOENT);
}

/* The controller changes how all workers share the processors, so it waits for the first limit. */
static bool limit_cpu(int cgroup, uint64_t millicores)
{
    char quota[48];
    snprintf(quota, sizeof quota, "%" PRIu64 " %d", millicores * (CPU_PERIOD_US / 1000),
             CPU_PERIOD_US);
    return put(cgroup, "../cgroup.subtree_control", "+cpu") && put(cgroup, "cpu.max", quota);
}

static bool apply(int cgroup, const struct cgroup_limits *limits)
{
    if ((limits->memory_bytes != UINT64_MAX && !limit_memory(cgroup, limits->memory_bytes)) ||
        (limits->millicores < MOST_MILLICORES && !limit_cpu(cgroup, limits->millicores)) ||
        (limits->processes < MOST_PROCESSES && !put_number(cgroup, "pids.max", limits->processes)))
        return false;
    /* Under the cpu controller, a process's own niceness counts only within its cgroup. */
    if (limits->nice) {
        char nice[16];
        snprintf(nice, sizeof nice, "%d", *limits->nice);
        put(cgroup, "cpu.weight.nice", nice);
    }
    return true;
}

int cgroup_make(int delegation, const char *name, const struct cgroup_limits *limits)
{
    if (mkdirat(delegation, name, 0755) < 0)
        return -errno;
    int cgroup = open_directory(delegation, name);
    if (cgroup >= 0 && apply(cgroup, limits))
        return cgroup;
    int error = errno;
    fd_close(&cgroup);
    cgroup_remove(delegation, name);
    return -error;
}

bool cgroup_remove(int delegation, const char *name)
{
    return remove_tree(delegation, name);
}

void cgroup_kill(int delegation, const char *name)
{
    int cgroup = open_directory(delegation, name);
    put(cgroup, "cgroup.kill", "1");
    fd_close(&cgroup);
}

/* `label` has what comes before and after the counter's name. */
static bool has_counted(const struct contents *events, const char *label)
{
    const char *line = strstr(events->text, label);
    return line && line[strlen(label)] != '0';
}

struct cgroup_shortages cgroup_read_shortages(int delegation, const char *name)
{
    int cgroup = open_directory(delegation, name);
    struct contents memory = get(cgroup, "memory.events"), pids = get(cgroup, "pids.events");
    fd_close(&cgroup);
    return (struct cgroup_shortages){.had_oom_kill = has_counted(&memory, "\noom_kill "),
                                     .met_memory_limit = has_counted(&memory, "\noom "),
                                     .met_process_limit = has_counted(&pids, "max ")};
}

bool cgroup_enter(int cgroup)
{
    return put(cgroup, "cgroup.procs", "0");
}

/* ---- Whose process is it? ---- */

bool cgroup_set_mark(int cgroup, uint64_t mark)
{
    return fsetxattr(cgroup, MARK_ATTRIBUTE, &mark, sizeof mark, 0) == 0;
}

int cgroup_find_mark(int pid, uint64_t tree, int (*decode)(uint64_t tree, uint64_t mark))
{
    char path[PATH_MAX];
    if (!find_path(pid, path))
        return 0;
    /* A worker may have made cgroups inside its own. */
    for (; strstr(path, "/" WORKERS "/"); *strrchr(path, '/') = '\0') {
        uint64_t mark;
        if (getxattr(path, MARK_ATTRIBUTE, &mark, sizeof mark) == sizeof mark && decode(tree, mark))
            return decode(tree, mark);
    }
    return 0;
}

void cgroup_list_session(int pid, pid_list *pids)
{
    char path[PATH_MAX], line[16];
    if (!find_path(pid, path) || fnmatch("/session-*.scope", strrchr(path, '/'), 0) != 0)
        return;
    char *members = xasprintf("%s/cgroup.procs", path);
    FILE *file = fopen(members, "re");
    free(members);
    if (!file)
        return;
    while (fgets(line, sizeof line, file))
        VEC_PUSH(pids, (int)strtol(line, NULL, 10));
    fclose(file);
}
