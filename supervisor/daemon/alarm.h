/* Timers that end at once, with no close callback, so that their holders can be freed anywhere. */
#ifndef DAEMON_ALARM_H
#define DAEMON_ALARM_H

#include <stdint.h>
#include <uv.h>

struct alarm;

struct alarm *alarm_new(uv_loop_t *loop, void (*ring)(void *context), void *context);
/* Rings once, replacing any earlier setting. */
void alarm_set(struct alarm *alarm, uint64_t after_ms);
/* Clears `*alarm`, which may be null already. */
void alarm_free(struct alarm **alarm);

#endif
