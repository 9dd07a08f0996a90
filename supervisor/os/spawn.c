#include "os/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "base/fd.h"
#include "base/libc.h"
#include "base/search_path.h"
#include "os/cgroup.h"
#include "os/clone_into.h"
#include "os/mark.h"
#include "os/platform.h"

/* Where ids began as 16 bits, the plain calls still take 16. */
#ifdef SYS_setresuid32
enum { SET_GROUPS = SYS_setgroups32, SET_GID = SYS_setresgid32, SET_UID = SYS_setresuid32 };
#else
enum { SET_GROUPS = SYS_setgroups, SET_GID = SYS_setresgid, SET_UID = SYS_setresuid };
#endif

enum { CHILD_STACK_BYTES = 64 * 1024 };

#define LISTEN_PID "LISTEN_PID="

/* Shared with the child, which runs on our memory while we are suspended. */
struct attempt {
    const struct spawner *spawner;
    const struct spawn_request *request;
    char *const *envp;
    int descriptors[SPAWN_MAX_DESCRIPTORS];
    int table_size;
    int *spared; /* one more, which only the exec closes; or null */
    char listen_pid[sizeof LISTEN_PID + 10];
    char candidate[PATH_MAX];
    bool is_born_in_cgroup, has_failed;
    struct spawn_failure failure;
};

int spawner_open(struct spawner *spawner, int parent, uint64_t given_file_limit)
{
    *spawner = (struct spawner){.parent = parent};
    getrlimit(RLIMIT_LOCKS, &spawner->given_locks);
    getrlimit(RLIMIT_NOFILE, &spawner->given_files);
    spawner->given_files.rlim_cur = given_file_limit;

    int last = spawner->null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int error = last < 0 ? errno : 0;
    for (size_t i = 0; i < SPAWN_SLOTS; i++) {
        last = spawner->slots[i] = fcntl(spawner->null, F_DUPFD_CLOEXEC, spawner->null);
        if (last < 0 && !error)
            error = errno;
    }
    if (error) {
        spawner_close(spawner);
        return -error;
    }
    if (syscall(SYS_close_range, ~0U, ~0U, 0) == 0)
        spawner->table_size = last + 1;
    return 0;
}

void spawner_close(struct spawner *spawner)
{
    fd_close(&spawner->null);
    for (size_t i = 0; i < SPAWN_SLOTS; i++)
        fd_close(&spawner->slots[i]);
}

/* From here to child_main(), code runs in the child: no allocation, no lock, no stdio. */

static bool arrange_descriptors(struct attempt *attempt)
{
    if (attempt->table_size &&
        syscall(SYS_close_range, attempt->table_size, ~0U, CLOSE_RANGE_UNSHARE) < 0)
        return false;
    int count = (int)attempt->request->descriptor_count;
    int *sources = attempt->descriptors;
    if (attempt->spared) {
        int moved = fcntl(*attempt->spared, F_DUPFD_CLOEXEC, count);
        if (moved < 0)
            return false;
        *attempt->spared = moved;
    }
    for (int i = 0; i < count; i++) {
        if (sources[i] < count && (sources[i] = fcntl(sources[i], F_DUPFD, count)) < 0)
            return false;
    }
    for (int i = 0; i < count; i++) {
        if (dup2(sources[i], i) < 0)
            return false;
    }
    if (attempt->spared && *attempt->spared != count)
        *attempt->spared = dup3(*attempt->spared, count, O_CLOEXEC);
    close_from(attempt->spared ? count + 1 : count);
    return true;
}

static bool limit_files(const struct attempt *attempt)
{
    struct rlimit limit = attempt->spawner->given_files;
    const uint64_t *wanted = attempt->request->file_limit;
    if (wanted && *wanted != UINT64_MAX)
        limit.rlim_max = *wanted;
    if (wanted)
        limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

/* glibc's wrappers would change the ids of the parent's threads too. */
static bool become(const struct user *user)
{
    if (user->uid == geteuid() && user->uid != 0 &&
        (!user->has_chosen_group || user->gid == getegid()))
        return true;
    /* A user namespace may forbid setgroups() even to its root, who is then who was asked for. */
    if (syscall(SET_GROUPS, user->group_count, user->groups) < 0 && user->uid != geteuid())
        return false;
    return syscall(SET_GID, user->gid, user->gid, user->gid) == 0 &&
           syscall(SET_UID, user->uid, user->uid, user->uid) == 0;
}

/* Returns the step that failed, or STEP_EXEC if all went well. */
static enum spawn_step prepare(struct attempt *attempt)
{
    const struct spawn_request *request = attempt->request;
    if (request->first_of_all)
        request->first_of_all();
    struct rlimit mark = mark_make(attempt->spawner->tree, getpid(), attempt->spawner->given_locks);
    if (request->cgroup && !(cgroup_set_mark(*request->cgroup, mark.rlim_cur) &&
                             (attempt->is_born_in_cgroup || cgroup_enter(*request->cgroup))))
        return STEP_CGROUP;
    if (!arrange_descriptors(attempt))
        return STEP_DESCRIPTORS;
    setsid();
    if (request->has_terminal && ioctl(STDOUT_FILENO, TIOCSCTTY, 0) < 0)
        return STEP_DESCRIPTORS;
    setrlimit(RLIMIT_LOCKS, &mark); /* if it fails, the session still tells */

    if (!limit_files(attempt))
        return STEP_FILE_LIMIT;
    if (request->core_limit &&
        setrlimit(RLIMIT_CORE, &(struct rlimit){*request->core_limit, *request->core_limit}) < 0)
        return STEP_CORE_LIMIT;
    if (request->nice && setpriority(PRIO_PROCESS, 0, *request->nice) < 0)
        return STEP_NICE;
    if (request->cpus && sched_setaffinity(0, sizeof *request->cpus, request->cpus) < 0)
        return STEP_CPUS;
    if (request->umask)
        umask((mode_t)*request->umask);
    if (request->inherits_directory && chdir(request->directory) < 0)
        return STEP_DIRECTORY;
    if (request->user && !become(request->user))
        return STEP_USER;
    if (!request->inherits_directory && chdir(request->directory) < 0)
        return STEP_DIRECTORY;

    /* After the change of user, which would clear it. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    errno = ESRCH;
    return getppid() == attempt->spawner->parent ? STEP_EXEC : STEP_CLONE;
}

static void write_decimal(char *text, int number)
{
    size_t length = 0;
    for (int rest = number; rest; rest /= 10)
        length++;
    text[length] = '\0';
    for (; length; number /= 10)
        text[--length] = (char)('0' + number % 10);
}

/* Returns only on failure: true if the search should go on. */
static bool try_exec(struct attempt *attempt, const char *path)
{
    execve(path, attempt->request->argv, attempt->envp);
    int error = errno;
    if (attempt->failure.search_path && faccessat(AT_FDCWD, path, F_OK, 0) < 0)
        return true;
    attempt->failure.error = error;
    *(char *)mempcpy(attempt->failure.program, path, strnlen(path, PATH_MAX - 1)) = '\0';
    return error == EACCES;
}

static void search_and_exec(struct attempt *attempt)
{
    const char *name = attempt->request->argv[0];
    size_t name_size = strlen(name) + 1;
    for (const char *entry = attempt->failure.search_path, *end;; entry = end + 1) {
        end = strchrnul(entry, ':');
        size_t length = (size_t)(end - entry);
        if (length + 1 + name_size <= sizeof attempt->candidate) {
            char *tail = mempcpy(attempt->candidate, entry, length);
            if (length)
                *tail++ = '/';
            memcpy(tail, name, name_size);
            if (!try_exec(attempt, attempt->candidate))
                return;
        }
        if (!*end)
            return;
    }
}

static int child_main(void *argument)
{
    struct attempt *attempt = argument;
    attempt->failure.step = prepare(attempt);
    if (attempt->failure.step != STEP_EXEC) {
        attempt->failure.error = errno;
        attempt->has_failed = true;
        return EXIT_NOT_RUN;
    }
    write_decimal(attempt->listen_pid + strlen(LISTEN_PID), getpid());
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    if (attempt->request->program)
        try_exec(attempt, attempt->request->program);
    else if (attempt->failure.search_path)
        search_and_exec(attempt);
    else
        try_exec(attempt, attempt->request->argv[0]);
    attempt->has_failed = true;
    return EXIT_NOT_RUN;
}

static const char *search_path_for(const struct spawn_request *request)
{
    return strchr(request->argv[0], '/') ? NULL
                                         : search_path_in(request->envp, DEFAULT_SEARCH_PATH);
}

static char **prepend(char *entry, char *const *envp)
{
    size_t count = 0;
    while (envp[count])
        count++;
    char **longer = xcalloc(count + 2, sizeof *longer);
    longer[0] = entry;
    memcpy(longer + 1, envp, count * sizeof *envp);
    return longer;
}

/*
 * The child copies our descriptor table only up to the highest one that it needs, so those are
 * first moved low. Returns the number of slots used.
 */
static size_t stage_descriptors(struct attempt *attempt)
{
    const struct spawner *spawner = attempt->spawner;
    const int *wanted = attempt->request->descriptors;
    size_t used = 0;
    attempt->table_size = spawner->table_size;
    for (size_t i = 0; i < attempt->request->descriptor_count; i++) {
        int fd = wanted[i] < 0 ? spawner->null : wanted[i];
        if (i > 0 && wanted[i] == wanted[i - 1]) {
            fd = attempt->descriptors[i - 1];
        } else if (attempt->table_size && fd >= attempt->table_size) {
            if (used < SPAWN_SLOTS && dup3(fd, spawner->slots[used], O_CLOEXEC) >= 0)
                fd = spawner->slots[used++];
            else
                attempt->table_size = fd + 1;
        }
        attempt->descriptors[i] = fd;
    }
    return used;
}

static void run_child(struct attempt *attempt, int *pid)
{
    _Alignas(16) char stack[CHILD_STACK_BYTES];
    size_t staged = stage_descriptors(attempt);
    int flags = CLONE_VM | CLONE_VFORK | CLONE_PARENT | (attempt->table_size ? CLONE_FILES : 0);
    *pid = -1;
    if (attempt->request->cgroup) {
        attempt->is_born_in_cgroup = true;
        *pid = clone_into(*attempt->request->cgroup,
                          &(struct clone_order){child_main, attempt, stack, sizeof stack, flags});
    }
    if (*pid < 0) {
        attempt->is_born_in_cgroup = false;
        *pid = clone(child_main, stack + sizeof stack, flags | SIGCHLD, attempt);
    }
    if (*pid < 0 && (errno == EINVAL || errno == ENOSYS || errno == EPERM)) {
        attempt->has_failed =
            !spawn_by_parent(attempt->spawner, attempt->request, pid, &attempt->failure);
    } else if (*pid < 0) {
        attempt->has_failed = true;
        attempt->failure.step = STEP_CLONE;
        attempt->failure.error = errno;
    }
#ifdef __SANITIZE_ADDRESS__
    /* The child never returned, so the guards around its variables are still up. */
    __asan_unpoison_memory_region(stack, sizeof stack);
#endif
    while (staged > 0)
        dup3(attempt->spawner->null, attempt->spawner->slots[--staged], O_CLOEXEC);
}

/* Returns what to free once it is over. */
static char **begin(struct attempt *attempt, const struct spawner *spawner,
                    const struct spawn_request *request)
{
    *attempt = (struct attempt){
        .spawner = spawner,
        .request = request,
        .listen_pid = LISTEN_PID,
        .failure = {.error = ENOENT, .search_path = search_path_for(request)},
    };
    char **longer = request->sets_listen_pid ? prepend(attempt->listen_pid, request->envp) : NULL;
    attempt->envp = longer ? longer : request->envp;
    return longer;
}

void spawn_in_place(const struct spawner *spawner, const struct spawn_request *request, int *spared,
                    struct spawn_failure *failure)
{
    struct attempt attempt;
    char **longer = begin(&attempt, spawner, request);
    attempt.spared = spared;
    memcpy(attempt.descriptors, request->descriptors, request->descriptor_count * sizeof(int));
    child_main(&attempt);
    free(longer);
    *failure = attempt.failure;
}

bool spawn(struct spawner *spawner, const struct spawn_request *request, int *pid,
           struct buf *error)
{
    struct attempt attempt;
    char **longer = begin(&attempt, spawner, request);
    run_child(&attempt, pid);
    free(longer);
    if (attempt.has_failed)
        spawn_explain(request, &attempt.failure, error);
    errno = attempt.failure.error;
    return !attempt.has_failed;
}
