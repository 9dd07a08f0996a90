/*
 * Work that would hold up the loop, on a thread that lasts as long as it does. libuv's pool would
 * keep four threads for good, and aborts the process if it cannot start them.
 */
#ifndef DAEMON_TASK_H
#define DAEMON_TASK_H

#include <stdbool.h>
#include <uv.h>

struct task;

struct task *task_new(uv_loop_t *loop, void (*work)(void *context), void (*done)(void *context),
                      void *context);
/*
 * Runs `work`, and then `done` on the loop. If processes have run out, `work` runs here and now:
 * that is when people most need its result.
 */
void task_start(struct task *task);
/* From task_start() until just before `done`. It must not be started again meanwhile. */
bool task_is_running(const struct task *task);
/* Waits for `work`, and does not call `done`. */
void task_free(struct task *task);

#endif
