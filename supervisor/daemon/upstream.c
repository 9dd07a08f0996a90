#include "daemon/upstream.h"

#include <inttypes.h>

#include "base/clock.h"
#include "core/history.h"
#include "daemon/alarm.h"
#include "daemon/kept.h"

enum {
    REVIEW_AFTER_MS = 250, /* a burst of changes costs one walk of the tree */
    RECHECK_MS = 10000,    /* flapping ends with no event */
    SLOW_BOOT_MS = 3000,
    LONGEST_BOOT_MS = 60000,
    WORKERS_NAMED = 2,
};

struct review {
    struct buf text;
    size_t troubled;
    bool has_flapping;
    bool has_hope; /* a worker that is down may yet get ready soon */
};

static void announce(const char *text)
{
    keeper_tell((struct relay_message){RELAY_ANNOUNCE, .text = bytes_of(text)});
}

static void end_boot(struct upstream *upstream)
{
    upstream->phase = UPSTREAM_READY;
    announce("READY=1");
}

/* Names and states only, because any user may read a unit's status. */
static void review_worker(struct review *review, const struct node *node, bool is_slow,
                          uint64_t now)
{
    const struct end *end = node_end(node, 0);
    bool is_down = node_is_down(node), is_flapping = node_is_flapping(node, now);
    bool has_crashed = is_down && end && end->abnormal;
    bool is_trying = is_down && node_is_wanted(node) && node->state != STATE_WAITING &&
                     node->state != STATE_FAILED;
    review->has_flapping |= is_flapping;
    review->has_hope |=
        is_trying && !is_flapping && !(has_crashed && end->cause->kind == CAUSE_FAILURE);
    if (!is_flapping && !has_crashed && !(is_slow && is_trying))
        return;
    if (++review->troubled <= WORKERS_NAMED)
        buf_printf(&review->text, "%s%s %s",
                   review->troubled > 1 ? ", " : "STATUS=degraded: ", node->name,
                   is_flapping ? "is flapping"
                   : is_trying ? "is not ready"
                               : "is down");
}

static void tell_status(struct upstream *upstream, struct review *review)
{
    if (review->troubled > WORKERS_NAMED)
        buf_printf(&review->text, ", and %zu more", review->troubled - WORKERS_NAMED);
    if (review->troubled)
        buf_puts(&review->text, "; see `coppicectl why`");
    if (upstream->is_status_unknown ||
        strcmp(buf_text(&review->text), buf_text(&upstream->status)) != 0)
        announce(review->troubled ? buf_text(&review->text) : "STATUS=");
    upstream->is_status_unknown = false;
    buf_free(&upstream->status);
    upstream->status = review->text;
}

static void review_tree(void *context)
{
    struct upstream *upstream = context;
    upstream->is_review_due = false;
    const struct node *root = tree_root(daemon_tree(upstream->daemon));
    uint64_t now = daemon_now(upstream->daemon), age = now - upstream->opened_at;
    bool is_slow = !node_is_ready(root) && age >= SLOW_BOOT_MS;
    struct review review = {0};
    for (const struct node *node = root; node; node = node_next(node, root))
        if (node->kind == NODE_WORKER)
            review_worker(&review, node, is_slow, now);
    tell_status(upstream, &review);

    /* A machine's boot waits for READY=1. Another Coppice has its own ready_timeout instead. */
    if (upstream->phase == UPSTREAM_BOOTING && !upstream->is_nested &&
        (!review.has_hope || age >= LONGEST_BOOT_MS))
        end_boot(upstream);
    if (upstream->phase == UPSTREAM_BOOTING && age < LONGEST_BOOT_MS)
        alarm_set(upstream->review, (age < SLOW_BOOT_MS ? SLOW_BOOT_MS : LONGEST_BOOT_MS) - age);
    else if (review.has_flapping)
        alarm_set(upstream->review, RECHECK_MS);
}

static void on_effect(void *context, const struct effect *effect)
{
    struct upstream *upstream = context;
    const struct tree *tree = daemon_tree(upstream->daemon);
    if (upstream->phase == UPSTREAM_STOPPING)
        return;
    if (tree_is_stopping(tree) || effect->kind == EFFECT_EXIT) {
        upstream->phase = UPSTREAM_STOPPING;
        alarm_free(&upstream->review);
        announce("STOPPING=1");
        return;
    }
    if (upstream->phase == UPSTREAM_BOOTING && node_is_ready(tree_root(tree)))
        end_boot(upstream);
    upstream->is_status_unknown |= effect->kind == EFFECT_ADOPT;
    if (!upstream->is_review_due) {
        upstream->is_review_due = true;
        alarm_set(upstream->review, REVIEW_AFTER_MS);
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
    upstream->is_nested = getenv("COPPICE_NAME") != NULL;
    upstream->opened_at = daemon_now(daemon);
    upstream->review = alarm_new(daemon_loop(daemon), review_tree, upstream);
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
    alarm_free(&upstream->review);
    buf_free(&upstream->status);
}
