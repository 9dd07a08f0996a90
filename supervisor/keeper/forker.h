/*
 * Starts supervisors, from a thread of its own. Each thread has its own list of children, and a
 * supervisor gives its workers its own parent. So they are all on this thread's list, and the
 * first thread's holds nothing but orphans, however large the tree.
 */
#ifndef KEEPER_FORKER_H
#define KEEPER_FORKER_H

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

struct forker {
    char **argv;
    pthread_t thread;
    sem_t asked, answered;
    bool is_for_worker;
    int program, socket, result;
};

bool forker_open(struct forker *forker, char **argv);
/* Every worker that is left gets SIGKILL as the thread ends, and passes to the first thread. */
void forker_close(struct forker *forker);

/*
 * Runs the file at the descriptor `program` or, if that is -1, whatever is now at the path by
 * which Coppice was started. Returns its pid and our end of its relay, or a negative errno.
 */
int forker_start(struct forker *forker, int program, int *relay_fd);
/* A child that calls spawn_from_socket(). Returns its pid, or a negative errno. */
int forker_spawn(struct forker *forker, int socket);

#endif
