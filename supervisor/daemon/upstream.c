#include "daemon/upstream.h"

#include <inttypes.h>

#include "base/clock.h"
#include "daemon/alarm.h"
#include "daemon/kept.h"

static void announce(const char *text)
{
    keeper_tell((struct relay_message){RELAY_ANNOUNCE, .text = bytes_of(text)});
}

static void on_effect(void *context, const struct effect *effect)
{
    struct upstream *upstream = context;
    const struct tree *tree = daemon_tree(upstream->daemon);
    if (upstream->phase == UPSTREAM_STOPPING)
        return;
    if (tree_is_stopping(tree) || effect->kind == EFFECT_EXIT) {
        upstream->phase = UPSTREAM_STOPPING;
        announce("STOPPING=1");
    } else if (upstream->phase == UPSTREAM_BOOTING && node_is_ready(tree_root(tree))) {
        upstream->phase = UPSTREAM_READY;
        announce("READY=1");
    }
}

void upstream_on_reload(struct upstream *upstream, bool is_done)
{
    char *reloading = xasprintf("RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_us(CLOCK_MONOTONIC));
    if (upstream->phase == UPSTREAM_READY)
        announce(is_done ? "READY=1" : reloading);
    free(reloading);
}

/* A ping passes through both processes, so it vouches for both. */
static void ping(void *context)
{
    struct upstream *upstream = context;
    announce("WATCHDOG=1");
    alarm_set(upstream->ping, upstream->ping_ms);
}

static uint64_t number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : 0;
}

void upstream_open(struct upstream *upstream, struct daemon *daemon)
{
    *upstream = (struct upstream){.daemon = daemon};
    if (!getenv("NOTIFY_SOCKET"))
        return;
    upstream->phase = UPSTREAM_BOOTING;
    daemon_subscribe(daemon, on_effect, upstream);

    uint64_t period_us = number_in("WATCHDOG_USEC"), meant_for = number_in("WATCHDOG_PID");
    if (period_us && (!meant_for || meant_for == (uint64_t)daemon_pid(daemon))) {
        upstream->ping_ms = period_us / 3000 + 1;
        upstream->ping = alarm_new(daemon_loop(daemon), ping, upstream);
        ping(upstream);
    }
}

void upstream_close(struct upstream *upstream)
{
    alarm_free(&upstream->ping);
}
