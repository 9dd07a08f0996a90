/*
 * A spawn where clone() refuses to give a child our own parent, as emulators and sandboxes do. The
 * request goes into a socket, and the parent forks a child that takes it out. That child answers
 * with its pid, and then with a `struct report` unless its exec closes the socket.
 *
 * The parent may be an older program, so `struct parcel` is part of RELAY_VERSION.
 */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/socket.h"
#include "os/platform.h"
#include "os/spawn.h"

/* It is in a file, before the user's groups, and the directory, program, argv and envp. */
struct parcel {
    uint64_t tree, file_limit, core_limit;
    struct rlimit given_files, given_locks;
    int32_t parent, umask, nice;
    uint32_t uid, gid, group_count, argument_count, variable_count, descriptor_count;
    bool sets_listen_pid, has_terminal, has_chosen_group, has_program, has_user, has_umask,
        has_nice, has_file_limit, has_core_limit, has_cpus, has_cgroup, inherits_directory;
    cpu_set_t cpus;
};

struct report {
    int32_t step, error;
    char program[PATH_MAX];
};

/* The file, the child's descriptors, and perhaps its cgroup. */
enum { MOST_ENCLOSED = 1 + SPAWN_MAX_DESCRIPTORS + 1 };

union enclosure {
    struct cmsghdr header;
    char space[CMSG_SPACE(MOST_ENCLOSED * sizeof(int))];
};

/* ---- In the one who asks ---- */

static void put_text(struct buf *out, const char *text)
{
    buf_append(out, text, strlen(text) + 1);
}

static uint32_t put_texts(struct buf *out, char *const *texts)
{
    uint32_t count = 0;
    for (; texts[count]; count++)
        put_text(out, texts[count]);
    return count;
}

static struct parcel settings_of(const struct spawner *spawner, const struct spawn_request *request)
{
    const struct user *user = request->user ? request->user : &(const struct user){0};
    return (struct parcel){
        .tree = spawner->tree,
        .parent = spawner->parent,
        .given_files = spawner->given_files,
        .given_locks = spawner->given_locks,
        .descriptor_count = (uint32_t)request->descriptor_count,
        .inherits_directory = request->inherits_directory,
        .sets_listen_pid = request->sets_listen_pid,
        .has_terminal = request->has_terminal,
        .has_program = request->program,
        .has_cgroup = request->cgroup,
        .has_user = request->user,
        .uid = user->uid,
        .gid = user->gid,
        .has_chosen_group = user->has_chosen_group,
        .group_count = (uint32_t)user->group_count,
        .has_umask = request->umask,
        .umask = request->umask ? *request->umask : 0,
        .has_nice = request->nice,
        .nice = request->nice ? *request->nice : 0,
        .has_file_limit = request->file_limit,
        .file_limit = request->file_limit ? *request->file_limit : 0,
        .has_core_limit = request->core_limit,
        .core_limit = request->core_limit ? *request->core_limit : 0,
        .has_cpus = request->cpus,
        .cpus = request->cpus ? *request->cpus : (cpu_set_t){{0}},
    };
}

static bool pack(int file, const struct spawner *spawner, const struct spawn_request *request)
{
    struct parcel parcel = settings_of(spawner, request);
    struct buf out = {0};
    buf_append(&out, &parcel, sizeof parcel);
    if (request->user)
        buf_append(&out, request->user->groups, parcel.group_count * sizeof(gid_t));
    put_text(&out, request->directory);
    put_text(&out, request->program ? request->program : "");
    parcel.argument_count = put_texts(&out, request->argv);
    parcel.variable_count = put_texts(&out, request->envp);
    memcpy(out.data, &parcel, sizeof parcel);
    errno = ENOSPC;
    bool is_whole = write(file, out.data, out.length) == (ssize_t)out.length;
    buf_free(&out);
    return is_whole;
}

static bool post(int socket, const struct spawner *spawner, const struct spawn_request *request)
{
    int fds[MOST_ENCLOSED] = {memfd_create("coppice-spawn", MFD_CLOEXEC)};
    size_t count = 1;
    for (size_t i = 0; i < request->descriptor_count; i++)
        fds[count++] = request->descriptors[i] < 0 ? spawner->null : request->descriptors[i];
    if (request->cgroup)
        fds[count++] = *request->cgroup;
    bool is_sent = fds[0] >= 0 && pack(fds[0], spawner, request) &&
                   socket_send_with(socket, (struct bytes){"", 1}, fds, count, 0) == 1;
    fd_close(&fds[0]);
    return is_sent;
}

static bool receive_all(int socket, void *data, size_t size)
{
    ssize_t got;
    do
        got = recv(socket, data, size, MSG_WAITALL);
    while (got < 0 && errno == EINTR);
    return got == (ssize_t)size;
}

bool spawn_by_parent(const struct spawner *spawner, const struct spawn_request *request, int *pid,
                     struct spawn_failure *failure)
{
    int ends[2] = {-1, -1};
    /* It is all in the socket first, so that the child gets to run even if we die. */
    bool is_posted = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 &&
                     post(ends[0], spawner, request);
    /* A parent with no room for the socket cannot answer. */
    struct report report = {.step = STEP_CLONE, .error = is_posted ? EMFILE : errno};
    if (is_posted)
        request->ask_parent(ends[1]);
    fd_close(&ends[1]);
    *pid = -1;
    bool has_run = is_posted && receive_all(ends[0], pid, sizeof *pid) &&
                   !receive_all(ends[0], &report, sizeof report);
    fd_close(&ends[0]);
    failure->step = (enum spawn_step)report.step;
    failure->error = report.error;
    memcpy(failure->program, report.program, sizeof failure->program);
    return has_run;
}

/* ---- In the parent, and its child ---- */

static void send_failure(int socket, const struct spawn_failure *failure)
{
    struct report report = {.step = (int32_t)failure->step, .error = failure->error};
    memcpy(report.program, failure->program, sizeof report.program);
    send(socket, &report, sizeof report, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void spawn_decline(int socket, int error)
{
    send(socket, &(int){-1}, sizeof(int), MSG_NOSIGNAL | MSG_DONTWAIT);
    send_failure(socket, &(struct spawn_failure){.step = STEP_CLONE, .error = error});
}

static struct parcel *collect(int socket, int fds[MOST_ENCLOSED])
{
    union enclosure enclosure;
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &enclosure,
                             .msg_controllen = sizeof enclosure};
    errno = EMFILE;
    if (recvmsg(socket, &message, 0) != 1 || (message.msg_flags & MSG_CTRUNC))
        return NULL;
    memcpy(fds, CMSG_DATA(&enclosure.header), enclosure.header.cmsg_len - CMSG_LEN(0));
    struct stat file;
    if (fstat(fds[0], &file) < 0)
        return NULL;
    void *parcel = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fds[0], 0);
    return parcel == MAP_FAILED ? NULL : parcel;
}

static char **take_texts(char **at, size_t count)
{
    char **texts = xcalloc(count + 1, sizeof *texts);
    for (size_t i = 0; i < count; i++, *at += strlen(*at) + 1)
        texts[i] = *at;
    return texts;
}

static void unpack_and_run(struct parcel *parcel, const int *fds, int *socket,
                           struct spawn_failure *failure)
{
    struct user user = {.uid = parcel->uid,
                        .gid = parcel->gid,
                        .has_chosen_group = parcel->has_chosen_group,
                        .groups = (gid_t *)(parcel + 1),
                        .group_count = parcel->group_count};
    char *at = (char *)(user.groups + user.group_count);
    char **paths = take_texts(&at, 2), **argv = take_texts(&at, parcel->argument_count),
         **envp = take_texts(&at, parcel->variable_count);
    struct spawner spawner = {.tree = parcel->tree,
                              .parent = parcel->parent,
                              .given_files = parcel->given_files,
                              .given_locks = parcel->given_locks};
    struct spawn_request request = {
        .argv = argv,
        .envp = envp,
        .directory = paths[0],
        .inherits_directory = parcel->inherits_directory,
        .program = parcel->has_program ? paths[1] : NULL,
        .descriptors = fds,
        .descriptor_count = parcel->descriptor_count,
        .sets_listen_pid = parcel->sets_listen_pid,
        .has_terminal = parcel->has_terminal,
        .user = parcel->has_user ? &user : NULL,
        .umask = parcel->has_umask ? &parcel->umask : NULL,
        .nice = parcel->has_nice ? &parcel->nice : NULL,
        .file_limit = parcel->has_file_limit ? &parcel->file_limit : NULL,
        .core_limit = parcel->has_core_limit ? &parcel->core_limit : NULL,
        .cpus = parcel->has_cpus ? &parcel->cpus : NULL,
        .cgroup = parcel->has_cgroup ? &fds[parcel->descriptor_count] : NULL,
    };
    spawn_in_place(&spawner, &request, socket, failure);
    free(paths);
    free(argv);
    free(envp);
}

_Noreturn void spawn_from_socket(int socket)
{
    /* The parent's descriptors might leave no room for ours. */
    socket = dup2(socket, STDERR_FILENO + 1);
    close_from(socket + 1);
    int fds[MOST_ENCLOSED];
    struct parcel *parcel = collect(socket, fds);
    struct spawn_failure failure = {.step = STEP_DESCRIPTORS, .error = errno};
    send(socket, &(int){getpid()}, sizeof(int), MSG_NOSIGNAL);
    if (parcel)
        unpack_and_run(parcel, fds + 1, &socket, &failure);
    send_failure(socket, &failure);
    _exit(EXIT_NOT_RUN);
}
