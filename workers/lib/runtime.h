/* What the parts of one runtime share: its lock, its phase and its count of unfinished work. */
#ifndef LIB_RUNTIME_H
#define LIB_RUNTIME_H

#include <pthread.h>
#include <stdatomic.h>

#include "agents.h"
#include "coppice.h"
#include "error.h"

enum phase { PHASE_SETUP, PHASE_RUNNING, PHASE_STOPPED };

struct coppice {
    struct coppice_options options; /* with defaults filled in, and strings of its own */
    pthread_mutex_t lock;           /* guards every queue; never held around a program's code */
    _Atomic enum phase phase;
    atomic_bool stop_asked;
    atomic_bool cannot_drain; /* there is work that no thread will ever run */
    /* The receiver counts as one until it has seen a stop, so zero means that the stop is done. */
    atomic_long unfinished;
    int failure;
    char *failure_text;

    struct agents *agents;
    struct scheduler *scheduler;
    struct channel *channel;
    struct requests *requests;
    struct receiver *receiver;
    struct conductor *conductor;
    struct timers *timers;

    /* Set by the first keyed service, so that nothing else here depends on state/. */
    struct store *store;
    void (*store_inherit)(struct store *store);
    void (*store_close)(struct store *store);
};

static inline bool runtime_is_invoker(const struct coppice *runtime)
{
    return runtime->options.threading == COPPICE_INVOKER;
}

static inline void runtime_lock(struct coppice *runtime)
{
    if (!runtime_is_invoker(runtime))
        pthread_mutex_lock(&runtime->lock);
}

static inline void runtime_unlock(struct coppice *runtime)
{
    if (!runtime_is_invoker(runtime))
        pthread_mutex_unlock(&runtime->lock);
}

/* A stop waits for the matching runtime_end_work(). */
static inline void runtime_begin_work(struct coppice *runtime)
{
    atomic_fetch_add(&runtime->unfinished, 1);
}

static inline void runtime_end_work(struct coppice *runtime)
{
    if (atomic_fetch_sub(&runtime->unfinished, 1) == 1)
        agent_nudge(runtime->agents, AGENT_CONDUCTOR);
}

/* Stops in order, and keeps the first failure for coppice_run() and coppice_close(). */
void runtime_fail(struct coppice *runtime, int code, const char *text);
/* Each is 0, or an error that says why not. */
int runtime_check_setup(struct coppice *runtime, const char *function);
int runtime_check_not_stopped(struct coppice *runtime);

#endif
