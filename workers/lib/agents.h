/*
 * The three agents, each a step that never blocks, and the threads that take those steps. A lane
 * is one thread's share of the agents, with what it needs to sleep and to be woken.
 */
#ifndef LIB_AGENTS_H
#define LIB_AGENTS_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct coppice;

enum agent { AGENT_RECEIVER, AGENT_SENDER, AGENT_CONDUCTOR };
enum { AGENT_COUNT = AGENT_CONDUCTOR + 1 };

struct agents *agents_new(struct coppice *runtime);
int agents_open(struct agents *agents);
void agents_free(struct agents *agents);

/* Gives every lane a thread. If that fails, the runtime is stopped. */
int agents_start(struct agents *agents);
/* The same, but the first lane gets this thread, until the runtime stops. */
int agents_run(struct agents *agents);
void agents_join(struct agents *agents);

/* An invoker's one lane. */
int agents_step(struct agents *agents);
int agents_fd(const struct agents *agents);

/* Tells an agent that shared memory holds work for it. Takes no lock; safe in a signal handler. */
void agent_nudge(struct agents *agents, enum agent agent);
void agents_nudge_all(struct agents *agents);
/* Wakes the agent on these epoll events, in place of any earlier ones. */
int agent_watch(struct agents *agents, enum agent agent, int fd, uint32_t events);
void agent_unwatch(struct agents *agents, enum agent agent, int fd);

/* With all signals blocked, so that they keep reaching the program's own threads. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

#endif
