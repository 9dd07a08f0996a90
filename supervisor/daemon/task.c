#include "daemon/task.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "os/thread.h"

struct task {
    uv_async_t finished;
    void (*work)(void *context), (*done)(void *context);
    void *context;
    pthread_t thread;
    bool is_running, has_thread;
};

static void *run(void *context)
{
    struct task *task = context;
    task->work(task->context);
    uv_async_send(&task->finished);
    return NULL;
}

static void join(struct task *task)
{
    if (task->has_thread)
        pthread_join(task->thread, NULL);
    task->is_running = task->has_thread = false;
}

static void on_finished(uv_async_t *finished)
{
    struct task *task = finished->data;
    join(task);
    task->done(task->context);
}

struct task *task_new(uv_loop_t *loop, void (*work)(void *context), void (*done)(void *context),
                      void *context)
{
    struct task *task = xmalloc(sizeof *task);
    *task = (struct task){.work = work, .done = done, .context = context};
    uv_async_init(loop, &task->finished, on_finished);
    task->finished.data = task;
    return task;
}

void task_start(struct task *task)
{
    task->is_running = true;
    task->has_thread = thread_start(&task->thread, run, task);
    if (!task->has_thread)
        run(task);
}

bool task_is_running(const struct task *task)
{
    return task->is_running;
}

static void free_task(uv_handle_t *finished)
{
    free(finished->data);
}

void task_free(struct task *task)
{
    join(task);
    uv_close((uv_handle_t *)&task->finished, free_task);
}
