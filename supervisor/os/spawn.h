/* Starts a program, at a cost that does not depend on our own memory or descriptors. */
#ifndef OS_SPAWN_H
#define OS_SPAWN_H

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

#include "os/user.h"

enum { SPAWN_SLOTS = 6, SPAWN_MAX_DESCRIPTORS = 80, EXIT_NOT_RUN = 127 };

struct spawner {
    uint64_t tree;          /* for os/mark.h */
    int parent;             /* ours, which is also that of all that we start */
    int null;               /* /dev/null */
    int slots[SPAWN_SLOTS]; /* low descriptors, through which a child's are passed */
    int table_size;         /* above all of those; 0 where close_range() is missing */
    struct rlimit given_files, given_locks;
};

/* Call it while low descriptors are free. Gives 0 or a negative errno. Set `tree` before a spawn.
 */
int spawner_open(struct spawner *spawner, int parent, uint64_t given_file_limit);
void spawner_close(struct spawner *spawner);

/* Each pointer from `user` on may be null, which leaves that as Coppice was given it. */
struct spawn_request {
    char *const *argv, *const *envp; /* argv[0] is sought in envp's PATH */
    const char *program;             /* the file to run in its place, or null */
    const char *directory;
    const int *descriptors; /* the child's, by number, at least three; -1 is /dev/null */
    size_t descriptor_count;
    bool inherits_directory; /* it is entered before the change of user */
    bool sets_listen_pid;
    bool has_terminal; /* its stdout is one, and becomes that of its session */
    const struct user *user;
    const int *umask, *nice;
    const uint64_t *file_limit, *core_limit; /* UINT64_MAX: none */
    const cpu_set_t *cpus;
    const int *cgroup;
    void (*first_of_all)(void); /* runs in the child, and must not allocate */
    /* Where clone() is refused, this instead has our parent fork and call spawn_from_socket(). */
    void (*ask_parent)(int socket);
};

/*
 * The child leads a new session, bears the tree's mark, and has an empty signal mask. No signal
 * handler may be installed here, as the child borrows our memory until its exec. On failure
 * `error` has the cause and the remedy, errno is set, and a pid above 0 is for the parent to reap.
 */
bool spawn(struct spawner *spawner, const struct spawn_request *request, int *pid,
           struct buf *error);

/* For `ask_parent`: the first in a new child, or else the second if the fork failed. */
_Noreturn void spawn_from_socket(int socket);
void spawn_decline(int socket, int error);

/* The errno tells that descriptors, memory or disk space ran out. For spawn(), so does EAGAIN. */
bool is_shortage(int error);
/* What to do about an errno that tells of too few descriptors or processes, after "; "; else "". */
const char *spawn_shortage_remedy(int error);

/* The rest is for os/spawn_error.c and os/spawn_parcel.c. */

enum spawn_step {
    STEP_CLONE,
    STEP_CGROUP,
    STEP_DESCRIPTORS,
    STEP_FILE_LIMIT,
    STEP_CORE_LIMIT,
    STEP_NICE,
    STEP_CPUS,
    STEP_USER,
    STEP_DIRECTORY,
    STEP_EXEC,
};

struct spawn_failure {
    enum spawn_step step;
    int error;
    char program[PATH_MAX];  /* STEP_EXEC: the file that was found, or "" */
    const char *search_path; /* null if argv[0] has a slash */
};

void spawn_explain(const struct spawn_request *request, const struct spawn_failure *failure,
                   struct buf *out);

bool spawn_by_parent(const struct spawner *spawner, const struct spawn_request *request, int *pid,
                     struct spawn_failure *failure);
/* Makes this process the child. It returns only on failure, with `*spared` moved but open. */
void spawn_in_place(const struct spawner *spawner, const struct spawn_request *request, int *spared,
                    struct spawn_failure *failure);

#endif
