/* Usage: spawn_loop COUNT PROGRAM
 * The least that a supervisor can do: it starts copies, replaces each that ends, and on SIGTERM
 * passes that on and waits for them. */
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_WORKERS = 100000 };

static pid_t workers[MAX_WORKERS];

static pid_t spawn(char **argv, const posix_spawnattr_t *attributes)
{
    pid_t pid;
    int error = posix_spawn(&pid, argv[0], NULL, attributes, argv, environ);
    if (error)
        fprintf(stderr, "spawn_loop: %s: %s\n", argv[0], strerror(error));
    return error ? 0 : pid;
}

int main(int argc, char **argv)
{
    long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1 || count > MAX_WORKERS) {
        fputs("usage: spawn_loop COUNT PROGRAM\n", stderr);
        return 2;
    }

    sigset_t awaited, original;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    sigprocmask(SIG_BLOCK, &awaited, &original);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &original);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    for (long i = 0; i < count; i++)
        workers[i] = spawn(argv + 2, &attributes);
    while (sigwaitinfo(&awaited, NULL) != SIGTERM) {
        for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) > 0;) {
            for (long i = 0; i < count; i++) {
                if (workers[i] == ended)
                    workers[i] = spawn(argv + 2, &attributes);
            }
        }
    }

    for (long i = 0; i < count; i++) {
        if (workers[i] > 1)
            kill(workers[i], SIGTERM);
    }
    while (wait(NULL) > 0)
        continue;
    return 0;
}
