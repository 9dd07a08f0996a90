#include "daemon/startup.h"

#include <inttypes.h>
#include <malloc.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "daemon/control/control.h"
#include "daemon/log/notice.h"
#include "daemon/run.h"
#include "os/inherit.h"
#include "os/lock.h"
#include "os/mark.h"
#include "wire/runtime.h"

#define STOP_IT "stop it with `coppicectl shutdown`"

/* Returns whether to go on. */
static bool claim(const char *path, const char *remedy, int *fd)
{
    struct lock lock;
    enum lock_result result = lock_take(&lock, path);
    *fd = lock.fd;
    switch (result) {
    case LOCK_TAKEN:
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
static uint64_t tree_identity(const char *path, bool is_locked)
{
    char namespace[32] = "";
    (void)!readlink("/proc/self/ns/pid", namespace, sizeof namespace - 1);
    uint64_t identity = lock_identity(path) ^ hash_bytes(namespace, strlen(namespace));
    (void)!readlink("/proc/self/ns/net", namespace, sizeof namespace - 1);
    identity = hash_mix(identity) ^ hash_bytes(namespace, strlen(namespace));
    return hash_mix(identity + geteuid() + (is_locked ? 0 : clock_us(CLOCK_REALTIME)));
}

/* Keeps this user's second Coppice off the config, whoever has the public lock. */
struct private_lock {
    char *file; /* null if there is no runtime directory */
    struct lock lock;
};

static bool claim_privately(struct private_lock *own, const char *path)
{
    if (!own->file || lock_take_file(&own->lock, own->file) != LOCK_IN_USE)
        return true;
    notice("another coppice is already running with %s; " STOP_IT, path);
    return false;
}

static bool make_way(struct keeper *keeper, struct private_lock *own, const char *path,
                     const char *socket)
{
    if (!claim(path, STOP_IT, &keeper->locks[0]) || !claim_privately(own, path) ||
        (socket && !claim(socket, "choose another with --socket", &keeper->locks[1])))
        return false;
    keeper->tree = tree_identity(path, keeper->locks[0] >= 0 || own->lock.fd >= 0);
    if (!proc_is_usable())
        notice("warning: /proc does not show this PID namespace's children, so a process that "
               "leaves its worker's process group cannot be found; mount /proc");
    size_t survivors = mark_purge(keeper->tree);
    if (survivors)
        notice("warning: %zu processes of the last run survived SIGKILL; passing over them",
               survivors);
    return true;
}

static int split_in_two(struct run_setup *setup)
{
    setup->keeper->ignores_hangup = take_over_signals();
    int child = keeper_fork(setup->keeper);
    if (child == 0)
        return run_tree(setup);
    spec_release(setup->spec);
    if (child < 0) {
        notice("cannot start the supervisor process: %s", strerror(-child));
        return EXIT_NOT_STARTED;
    }
    malloc_trim(0);
    return keeper_run(setup->keeper);
}

int start_tree(struct spec *spec, const char *socket_option)
{
    struct buf reason = {0};
    char *directory = runtime_directory_make(&reason);
    char *socket = control_socket_path(socket_option, spec, directory);
    if (!socket)
        notice("warning: running without a control socket: %s", buf_text(&reason));
    buf_free(&reason);

    int status = EXIT_NOT_STARTED;
    struct keeper keeper = {.locks = {-1, -1}};
    struct private_lock own = {.lock.fd = -1};
    if (directory)
        own.file = xasprintf("%s/%016" PRIx64 ".lock", directory, lock_identity(spec->path));
    int starter = getpid();
    if (make_way(&keeper, &own, spec->path, socket)) {
        status = split_in_two(&(struct run_setup){spec, &keeper, socket, directory});
        keeper_free(&keeper);
    } else {
        spec_release(spec);
    }
    if (own.file && getpid() == starter)
        lock_release_file(&own.lock, own.file);
    free(own.file);
    free(socket);
    free(directory);
    return status;
}
