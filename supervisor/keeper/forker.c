#include "keeper/forker.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "keeper/keeper.h"
#include "keeper/relay.h"
#include "os/inherit.h"
#include "os/spawn.h"
#include "os/thread.h"

static _Noreturn void become_supervisor(const struct forker *forker)
{
    /* Ctrl-C must arrive once, and a SIGKILL for the group must leave someone to clean up. */
    setpgid(0, 0);
    take_over_signals(); /* this thread blocks them all */
    struct relay relay = {.fd = forker->socket};
    fcntl(relay.fd, F_SETFD, 0);
    putenv(xasprintf(RELAY_VARIABLE "=%d", relay.fd));
    /* An emulator opens the program only after the exec. */
    if (forker->program >= 0 && fcntl(forker->program, F_SETFD, 0) == 0)
        fexecve(forker->program, forker->argv, environ);
    else
        execv(own_program_path(), forker->argv);
    char *why = xasprintf("cannot run %s: %s", own_program_path(), strerror(errno));
    relay_queue(&relay, (struct relay_message){RELAY_DECLINE, .text = bytes_of(why)});
    relay_send(&relay, -1);
    _exit(EXIT_NOT_STARTED);
}

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) < 0)
        continue;
}

static void *serve(void *context)
{
    struct forker *forker = context;
    for (await(&forker->asked); forker->socket >= 0; await(&forker->asked)) {
        int pid = fork();
        if (!pid && forker->is_for_worker)
            spawn_from_socket(forker->socket);
        if (!pid)
            become_supervisor(forker);
        forker->result = pid < 0 ? -errno : pid;
        sem_post(&forker->answered);
    }
    return NULL;
}

bool forker_open(struct forker *forker, char **argv)
{
    *forker = (struct forker){.argv = argv};
    sem_init(&forker->asked, 0, 0);
    sem_init(&forker->answered, 0, 0);
    return thread_start(&forker->thread, serve, forker);
}

void forker_close(struct forker *forker)
{
    forker->socket = -1;
    sem_post(&forker->asked);
    pthread_join(forker->thread, NULL);
}

static void fork_with(struct forker *forker, int socket, bool is_for_worker)
{
    forker->socket = socket;
    forker->is_for_worker = is_for_worker;
    sem_post(&forker->asked);
    await(&forker->answered);
}

int forker_spawn(struct forker *forker, int socket)
{
    fork_with(forker, socket, true);
    return forker->result;
}

int forker_start(struct forker *forker, int program, int *relay_fd)
{
    int ends[2];
    *relay_fd = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    forker->program = program;
    fork_with(forker, ends[1], false);
    close(ends[1]);
    if (forker->result < 0)
        fd_close(&ends[0]);
    *relay_fd = ends[0];
    return forker->result;
}
