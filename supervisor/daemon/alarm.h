/*
 * libuv's timers, for holders that may be freed from anywhere. An alarm rings only after the loop
 * has read the input that was waiting, so an answer that came in time is never judged late.
 */
#ifndef DAEMON_ALARM_H
#define DAEMON_ALARM_H

#include <stdint.h>
#include <uv.h>

struct alarm;

struct alarm *alarm_new(uv_loop_t *loop, void (*ring)(void *context), void *context);
/* Rings once, replacing any earlier setting. */
void alarm_set(struct alarm *alarm, uint64_t after_ms);
/* The same, but time that Coppice loses, by being frozen or starved, does not count. */
void alarm_set_deadline(struct alarm *alarm, uint64_t after_ms);
/* While it rings: by how much it is late, if that is more than a busy machine explains; else 0. */
uint64_t alarm_time_lost(const struct alarm *alarm);
void alarm_stop(struct alarm *alarm);
/* Clears `*alarm`, which may be null already. */
void alarm_free(struct alarm **alarm);

/* Lost time shows only as a late waking. So a deadline is approached in steps of this length. */
uint64_t alarm_stride(uint64_t left_ms);

#endif
