#include "runtime.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "actor.h"
#include "channel.h"
#include "conductor.h"
#include "mailbox.h"
#include "options.h"
#include "receiver.h"
#include "requests.h"
#include "timers.h"
#include "wire/message.h"

static const int stop_signals[] = {SIGTERM, SIGINT};

/* The runtime that those signals stop: of several, the first to run. */
static _Atomic(struct coppice *) signalled;

int runtime_check_setup(struct coppice *runtime, const char *function)
{
    if (runtime->phase == PHASE_SETUP)
        return 0;
    return error_set(-EBUSY, "%s() must be called before the runtime runs", function);
}

int runtime_check_not_stopped(struct coppice *runtime)
{
    return runtime->phase == PHASE_STOPPED ? error_set(-ESHUTDOWN, "the runtime has stopped") : 0;
}

void runtime_fail(struct coppice *runtime, int code, const char *text)
{
    runtime_lock(runtime);
    if (!runtime->failure) {
        runtime->failure = code;
        runtime->failure_text = xstrdup(text);
    }
    runtime_unlock(runtime);
    coppice_stop(runtime);
}

static int outcome(struct coppice *runtime)
{
    return runtime->failure ? error_set(runtime->failure, "%s", runtime->failure_text) : 0;
}

static void runtime_free(struct coppice *runtime)
{
    if (runtime->store)
        runtime->store_close(runtime->store);
    timers_free(runtime->timers);
    conductor_free(runtime->conductor);
    receiver_free(runtime->receiver);
    requests_free(runtime->requests);
    channel_free(runtime->channel);
    scheduler_free(runtime->scheduler);
    agents_free(runtime->agents);
    options_free(&runtime->options);
    pthread_mutex_destroy(&runtime->lock);
    free(runtime->failure_text);
    free(runtime);
}

struct coppice *coppice_open(const struct coppice_options *options)
{
    struct coppice_options completed = options ? *options : (struct coppice_options){0};
    if (options_complete(&completed, getenv(CHANNEL_VARIABLE) != NULL) < 0)
        return NULL;

    struct coppice *runtime = xcalloc(1, sizeof *runtime);
    runtime->options = completed;
    runtime->unfinished = 1;
    pthread_mutex_init(&runtime->lock, NULL);
    runtime->agents = agents_new(runtime);
    runtime->scheduler = scheduler_new(runtime);
    runtime->channel = channel_new(runtime);
    runtime->requests = requests_new(runtime);
    runtime->receiver = receiver_new(runtime);
    runtime->conductor = conductor_new(runtime);
    runtime->timers = timers_new(runtime);
    if (agents_open(runtime->agents) < 0 || channel_inherit(runtime->channel) < 0 ||
        conductor_open(runtime->conductor) < 0) {
        runtime_free(runtime);
        return NULL;
    }
    return runtime;
}

static void begin(struct coppice *runtime)
{
    runtime->phase = PHASE_RUNNING;
    if (channel_is_inherited(runtime->channel) && !runtime->options.manual_ready &&
        !runtime->stop_asked)
        coppice_ready(runtime);
    scheduler_start(runtime->scheduler);
    agents_nudge_all(runtime->agents);
}

/* Once stopped: waits for the threads, and cancels what the stop had no time for. */
static int finish(struct coppice *runtime)
{
    agents_join(runtime->agents);
    scheduler_join(runtime->scheduler);
    requests_fail_all(runtime->requests, -ECANCELED, "the runtime stopped before an answer came");
    scheduler_flush(runtime->scheduler);
    return outcome(runtime);
}

static int run_here(struct coppice *runtime)
{
    begin(runtime);
    int error = agents_run(runtime->agents);
    if (error < 0)
        runtime_fail(runtime, error, coppice_error());
    return finish(runtime);
}

static void stop_on_signal(int number)
{
    (void)number;
    struct coppice *runtime = signalled;
    if (runtime)
        coppice_stop(runtime);
}

/* Leaves alone a signal that the program handles or ignores. */
static void replace_signal_handlers(void (*old)(int), void (*new)(int))
{
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        struct sigaction action;
        if (sigaction(stop_signals[i], NULL, &action) < 0 || action.sa_handler != old)
            continue;
        /* A second Ctrl-C ends even a program whose handler hangs. */
        unsigned flags = SA_RESTART | (stop_signals[i] == SIGINT ? SA_RESETHAND : 0);
        action = (struct sigaction){.sa_handler = new, .sa_flags = (int)flags};
        sigaction(stop_signals[i], &action, NULL);
    }
}

int coppice_run(struct coppice *runtime)
{
    if (runtime->phase != PHASE_SETUP)
        return error_set(-EBUSY, "the runtime has been started already");
    struct coppice *none = NULL;
    bool takes_signals = atomic_compare_exchange_strong(&signalled, &none, runtime);
    if (takes_signals)
        replace_signal_handlers(SIG_DFL, stop_on_signal);
    int result = run_here(runtime);
    if (takes_signals) {
        replace_signal_handlers(stop_on_signal, SIG_DFL);
        signalled = NULL;
    }
    return result;
}

int coppice_start(struct coppice *runtime)
{
    if (runtime_is_invoker(runtime))
        return error_set(-ENOTSUP, "an invoker starts no thread; call coppice_step() instead");
    if (runtime->phase != PHASE_SETUP)
        return error_set(-EBUSY, "the runtime has been started already");
    begin(runtime);
    return agents_start(runtime->agents);
}

static int check_invoker(struct coppice *runtime)
{
    if (runtime_is_invoker(runtime))
        return 0;
    return error_set(-ENOTSUP, "the runtime has threads; open it with COPPICE_INVOKER to step it");
}

static int check_outside_handlers(struct coppice *runtime, const char *function)
{
    if (!here.mailbox || here.mailbox->runtime != runtime)
        return 0;
    return error_set(-EDEADLK, "%s() cannot be called from a handler", function);
}

int coppice_fd(struct coppice *runtime)
{
    return check_invoker(runtime) < 0 ? -ENOTSUP : agents_fd(runtime->agents);
}

int coppice_step(struct coppice *runtime)
{
    if (check_invoker(runtime) < 0)
        return -ENOTSUP;
    if (check_outside_handlers(runtime, "coppice_step") < 0)
        return -EDEADLK;
    if (runtime->phase == PHASE_SETUP)
        begin(runtime);
    int work = runtime->phase == PHASE_RUNNING ? agents_step(runtime->agents) : 0;
    return runtime_check_not_stopped(runtime) < 0 ? -ESHUTDOWN : work;
}

void coppice_stop(struct coppice *runtime)
{
    runtime->stop_asked = true;
    agents_nudge_all(runtime->agents);
}

int coppice_close(struct coppice *runtime)
{
    if (!runtime)
        return 0;
    if (check_outside_handlers(runtime, "coppice_close") < 0)
        return -EDEADLK;
    coppice_stop(runtime);
    /* A program that never ran still sends what it has cast, but it was never fit to serve. */
    if (runtime->phase == PHASE_SETUP)
        receiver_refuse_deliveries(runtime->receiver);
    bool needs_this_thread = runtime->phase == PHASE_SETUP ||
                             (runtime->phase == PHASE_RUNNING && runtime_is_invoker(runtime));
    int result = needs_this_thread ? run_here(runtime) : finish(runtime);
    runtime_free(runtime);
    return result;
}
