#include "daemon/alarm.h"

#include <stdlib.h>

#include "base/alloc.h"

struct alarm {
    uv_timer_t timer;
    void (*ring)(void *context);
    void *context;
};

static void free_alarm(uv_handle_t *timer)
{
    free(timer->data);
}

struct alarm *alarm_new(uv_loop_t *loop, void (*ring)(void *context), void *context)
{
    struct alarm *alarm = xmalloc(sizeof *alarm);
    uv_timer_init(loop, &alarm->timer);
    alarm->timer.data = alarm;
    alarm->ring = ring;
    alarm->context = context;
    return alarm;
}

static void on_timer(uv_timer_t *timer)
{
    struct alarm *alarm = timer->data;
    alarm->ring(alarm->context);
}

void alarm_set(struct alarm *alarm, uint64_t after_ms)
{
    uv_update_time(alarm->timer.loop);
    uv_timer_start(&alarm->timer, on_timer, after_ms, 0);
}

void alarm_free(struct alarm **alarm)
{
    if (*alarm)
        uv_close((uv_handle_t *)&(*alarm)->timer, free_alarm);
    *alarm = NULL;
}
