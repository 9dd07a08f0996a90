#include "daemon/alarm.h"

#include <stdbool.h>
#include <stdlib.h>

#include "base/alloc.h"

enum { STRIDE_DIVISOR = 8, STRIDE_MIN_MS = 20, STRIDE_MAX_MS = 1000, JITTER_MS = 100 };

struct alarm {
    uv_timer_t timer;
    uv_idle_t turn; /* between its first call and its second, the loop polls */
    bool has_polled;
    uint64_t due;
    uint64_t left_ms; /* once the timer has run out */
    void (*ring)(void *context);
    void *context;
};

struct alarm *alarm_new(uv_loop_t *loop, void (*ring)(void *context), void *context)
{
    struct alarm *alarm = xmalloc(sizeof *alarm);
    *alarm = (struct alarm){.ring = ring, .context = context};
    uv_timer_init(loop, &alarm->timer);
    uv_idle_init(loop, &alarm->turn);
    alarm->timer.data = alarm->turn.data = alarm;
    return alarm;
}

static void on_turn(uv_idle_t *turn)
{
    struct alarm *alarm = turn->data;
    if (!alarm->has_polled) {
        alarm->has_polled = true;
        return;
    }
    uv_idle_stop(turn);
    alarm->ring(alarm->context);
}

static void on_timer(uv_timer_t *timer)
{
    struct alarm *alarm = timer->data;
    alarm->has_polled = false;
    if (alarm->left_ms)
        alarm_set_deadline(alarm, alarm->left_ms);
    else
        uv_idle_start(&alarm->turn, on_turn);
}

void alarm_stop(struct alarm *alarm)
{
    uv_timer_stop(&alarm->timer);
    uv_idle_stop(&alarm->turn);
    alarm->left_ms = 0;
}

void alarm_set(struct alarm *alarm, uint64_t after_ms)
{
    alarm_stop(alarm);
    uv_update_time(alarm->timer.loop);
    alarm->due = uv_now(alarm->timer.loop) + after_ms;
    uv_timer_start(&alarm->timer, on_timer, after_ms, 0);
}

uint64_t alarm_time_lost(const struct alarm *alarm)
{
    uv_update_time(alarm->timer.loop);
    uint64_t now = uv_now(alarm->timer.loop);
    return now > alarm->due + JITTER_MS ? now - alarm->due : 0;
}

uint64_t alarm_stride(uint64_t left_ms)
{
    uint64_t stride = left_ms / STRIDE_DIVISOR;
    if (stride < STRIDE_MIN_MS)
        return left_ms < STRIDE_MIN_MS ? left_ms : STRIDE_MIN_MS;
    return stride < STRIDE_MAX_MS ? stride : STRIDE_MAX_MS;
}

void alarm_set_deadline(struct alarm *alarm, uint64_t after_ms)
{
    uint64_t stride = alarm_stride(after_ms);
    alarm_set(alarm, stride);
    alarm->left_ms = after_ms - stride;
}

static void free_alarm(uv_handle_t *turn)
{
    free(turn->data);
}

static void close_turn(uv_handle_t *timer)
{
    uv_close((uv_handle_t *)&((struct alarm *)timer->data)->turn, free_alarm);
}

void alarm_free(struct alarm **alarm)
{
    if (*alarm) {
        alarm_stop(*alarm);
        uv_close((uv_handle_t *)&(*alarm)->timer, close_turn);
    }
    *alarm = NULL;
}
