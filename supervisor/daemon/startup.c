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
#include "wire/connect.h"
#include "wire/runtime.h"

#define STOP_IT "stop it with `coppicectl shutdown`"

/* Returns whether to go on. */
static bool claim(const char *path, uint64_t identity, const char *remedy, int *fd)
{
    struct lock lock;
    enum lock_result result = lock_take(&lock, path, identity);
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
    path_list_free(&sockets);
    if (fd < 0)
        return false;
    close(fd);
    notice("another coppice is already running with a link that leads to %s; " STOP_IT, path);
    return true;
}

static bool make_way(const struct run_setup *setup, struct private_lock *own)
{
    struct keeper *keeper = setup->keeper;
    const char *path = setup->spec->path, *given = setup->spec->given_path, *socket = setup->socket;
    if (!claim(path, lock_identity(path), STOP_IT, &keeper->locks[0]) ||
        !claim_privately(own, path) ||
        (strcmp(given, path) != 0 &&
         !claim(given, lock_spelling(given), STOP_IT, &keeper->locks[2])) ||
        (setup->runtime_directory && is_run_through_link(setup->runtime_directory, path)) ||
        (socket &&
         !claim(socket, lock_identity(socket), "choose another with --socket", &keeper->locks[1])))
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
    struct keeper keeper = {.locks = {-1, -1, -1}};
    struct private_lock own = {.lock.fd = -1};
    if (directory)
        own.file = xasprintf("%s/%016" PRIx64 ".lock", directory, lock_identity(spec->path));
    int starter = getpid();
    struct run_setup setup = {spec, &keeper, socket, directory};
    if (make_way(&setup, &own)) {
        status = split_in_two(&setup);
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
