#include "agents.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "channel.h"
#include "clock.h"
#include "conductor.h"
#include "receiver.h"
#include "runtime.h"

/* `backoff` spins, then yields, then sleeps for 1 microsecond, doubling to about 1 millisecond. */
enum { BACKOFF_SPINS = 10, BACKOFF_YIELDS = 20, BACKOFF_DOUBLINGS = 10 };

enum { CACHE_LINE = 64 };

struct lane {
    struct agents *agents;
    enum coppice_idle idle;
    int epoll_fd, wake_fd;
    atomic_bool parked; /* a nudge must write to wake_fd */
    bool has_thread;
    pthread_t thread;
};

struct agents {
    struct coppice *runtime;
    const uint8_t *lane_of;
    size_t lane_count;
    struct lane lanes[AGENT_COUNT];
    struct {
        atomic_bool nudged;
        char apart[CACHE_LINE]; /* a spinning agent reads its flag all the time */
    } flags[AGENT_COUNT];
};

static const uint8_t lanes_by_threading[][AGENT_COUNT] = {
    [COPPICE_SHARED] = {0, 0, 0},
    [COPPICE_SHARED_NETWORK] = {0, 0, 1},
    [COPPICE_DEDICATED] = {0, 1, 2},
    [COPPICE_INVOKER] = {0, 0, 0},
};

static const struct {
    const char *thread_name;
    /* Returns how much it did. One that leaves work behind nudges itself. */
    int (*step)(struct coppice *runtime, bool nudged);
} agent_table[AGENT_COUNT] = {
    [AGENT_RECEIVER] = {"coppice-receive", receiver_step},
    [AGENT_SENDER] = {"coppice-send", sender_step},
    [AGENT_CONDUCTOR] = {"coppice-conduct", conductor_step},
};

static struct lane *lane_of(struct agents *agents, size_t agent)
{
    return &agents->lanes[agents->lane_of[agent]];
}

struct agents *agents_new(struct coppice *runtime)
{
    const struct coppice_options *options = &runtime->options;
    const enum coppice_idle idle[AGENT_COUNT] = {options->receiver_idle, options->sender_idle,
                                                 options->conductor_idle};
    struct agents *agents = xcalloc(1, sizeof *agents);
    agents->runtime = runtime;
    agents->lane_of = lanes_by_threading[options->threading];
    agents->lane_count = agents->lane_of[AGENT_CONDUCTOR] + 1U;
    for (size_t agent = 0; agent < AGENT_COUNT; agent++) {
        struct lane *lane = lane_of(agents, agent);
        lane->agents = agents;
        lane->epoll_fd = lane->wake_fd = -1;
        if (idle[agent] > lane->idle)
            lane->idle = idle[agent];
    }
    return agents;
}

static int lane_watch(struct lane *lane, int fd, uint32_t events)
{
    struct epoll_event event = {.events = events};
    if (epoll_ctl(lane->epoll_fd, EPOLL_CTL_MOD, fd, &event) == 0 ||
        epoll_ctl(lane->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0)
        return 0;
    return error_set(-errno, "cannot watch a descriptor: %s", strerror(errno));
}

static void lane_wake(struct lane *lane)
{
    if (!lane->parked || !atomic_exchange(&lane->parked, false))
        return;
    int saved = errno;
    eventfd_write(lane->wake_fd, 1);
    errno = saved;
}

int agents_open(struct agents *agents)
{
    for (struct lane *lane = agents->lanes; lane < agents->lanes + agents->lane_count; lane++) {
        lane->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
        lane->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (lane->epoll_fd < 0 || lane->wake_fd < 0)
            return error_set(-errno, "cannot make a descriptor: %s", strerror(errno));
        /* Each write is an edge, so the counter never has to be read. */
        int error = lane_watch(lane, lane->wake_fd, EPOLLIN | EPOLLET);
        if (error < 0)
            return error;
        /* An invoker's first step is due at once. */
        lane->parked = true;
        lane_wake(lane);
    }
    return 0;
}

void agents_free(struct agents *agents)
{
    for (struct lane *lane = agents->lanes; lane < agents->lanes + agents->lane_count; lane++) {
        if (lane->epoll_fd >= 0)
            close(lane->epoll_fd);
        if (lane->wake_fd >= 0)
            close(lane->wake_fd);
    }
    free(agents);
}

int agent_watch(struct agents *agents, enum agent agent, int fd, uint32_t events)
{
    return lane_watch(lane_of(agents, agent), fd, events);
}

void agent_unwatch(struct agents *agents, enum agent agent, int fd)
{
    epoll_ctl(lane_of(agents, agent)->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

void agent_nudge(struct agents *agents, enum agent agent)
{
    if (!agents->flags[agent].nudged)
        agents->flags[agent].nudged = true;
    lane_wake(lane_of(agents, agent));
}

void agents_nudge_all(struct agents *agents)
{
    for (enum agent agent = AGENT_RECEIVER; agent <= AGENT_CONDUCTOR; agent++)
        agent_nudge(agents, agent);
}

static int lane_step(struct lane *lane)
{
    struct agents *agents = lane->agents;
    int work = 0;
    for (size_t agent = 0; agent < AGENT_COUNT; agent++) {
        atomic_bool *flag = &agents->flags[agent].nudged;
        if (lane_of(agents, agent) == lane)
            work += agent_table[agent].step(agents->runtime, *flag && atomic_exchange(flag, false));
    }
    return work;
}

/*
 * Says whether the lane may sleep. It parks and then looks at the flags, while a nudge sets a flag
 * and then looks at `parked`, so one of them always sees the other.
 */
static bool lane_park(struct lane *lane)
{
    struct agents *agents = lane->agents;
    lane->parked = true;
    for (size_t agent = 0; agent < AGENT_COUNT; agent++)
        if (lane_of(agents, agent) == lane && agents->flags[agent].nudged)
            return false;
    return agents->runtime->phase != PHASE_STOPPED;
}

static void lane_poll(struct lane *lane, int timeout_ms)
{
    struct epoll_event events[AGENT_COUNT + 1];
    epoll_wait(lane->epoll_fd, events, (int)COUNT_OF(events), timeout_ms);
}

/* `rounds` counts the steps in a row that found nothing to do. */
static void back_off(unsigned rounds)
{
    if (rounds <= BACKOFF_SPINS)
        return;
    rounds -= BACKOFF_SPINS;
    if (rounds <= BACKOFF_YIELDS) {
        sched_yield();
        return;
    }
    rounds -= BACKOFF_YIELDS + 1;
    sleep_ns((uint64_t)NS_PER_US << (rounds < BACKOFF_DOUBLINGS ? rounds : BACKOFF_DOUBLINGS));
}

static void lane_idle(struct lane *lane, unsigned rounds)
{
    switch (lane->idle) {
    case COPPICE_IDLE_CONFIGURED:
    case COPPICE_BLOCK:
        if (lane_park(lane))
            lane_poll(lane, -1);
        lane->parked = false;
        break;
    case COPPICE_BACKOFF:
        back_off(rounds);
        break;
    case COPPICE_YIELD:
        if (rounds)
            sched_yield();
        break;
    case COPPICE_SPIN:
        break;
    }
}

static void *lane_run(void *argument)
{
    struct lane *lane = argument;
    for (unsigned rounds = 0; lane->agents->runtime->phase != PHASE_STOPPED;) {
        rounds = lane_step(lane) ? 0 : rounds + (rounds < UINT16_MAX);
        lane_idle(lane, rounds);
    }
    return NULL;
}

int agents_step(struct agents *agents)
{
    struct lane *lane = agents->lanes;
    lane->parked = false;
    lane_poll(lane, 0);
    int work = lane_step(lane);
    if (!lane_park(lane))
        lane_wake(lane);
    return work;
}

int agents_fd(const struct agents *agents)
{
    return agents->lanes[0].epoll_fd;
}

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    /* A fault must still reach a crash handler. */
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGFPE);
    sigdelset(&all, SIGILL);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return error_set(-error, "cannot start a thread: %s", strerror(error));
    pthread_setname_np(*thread, name);
    return 0;
}

/* A thread is named after the first of its agents. */
static int start_lanes_from(struct agents *agents, size_t first)
{
    for (size_t agent = 0; agent < AGENT_COUNT; agent++) {
        struct lane *lane = lane_of(agents, agent);
        if (lane < agents->lanes + first || lane->has_thread)
            continue;
        int error = thread_start(&lane->thread, agent_table[agent].thread_name, lane_run, lane);
        if (error < 0) {
            agents->runtime->phase = PHASE_STOPPED;
            agents_nudge_all(agents);
            return error;
        }
        lane->has_thread = true;
    }
    return 0;
}

int agents_start(struct agents *agents)
{
    return start_lanes_from(agents, 0);
}

int agents_run(struct agents *agents)
{
    int error = start_lanes_from(agents, 1);
    lane_run(agents->lanes);
    return error;
}

void agents_join(struct agents *agents)
{
    for (struct lane *lane = agents->lanes; lane < agents->lanes + agents->lane_count; lane++) {
        if (lane->has_thread)
            pthread_join(lane->thread, NULL);
        lane->has_thread = false;
    }
}
