/* Threads for work that would hold up the loop. */
#ifndef OS_THREAD_H
#define OS_THREAD_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* It gets a small stack, and no signals, so that SIGPIPE and SIGXFSZ become plain errors too. */
static inline bool thread_start(pthread_t *thread, void *(*run)(void *), void *context)
{
    enum { STACK_SIZE = 256 << 10 };
    sigset_t all, old;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool is_started = pthread_create(thread, &attributes, run, context) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    pthread_attr_destroy(&attributes);
    return is_started;
}

#endif
