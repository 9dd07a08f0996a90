/* Is a launch ready, and is it still well? */
#include <inttypes.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/text.h"
#include "daemon/alarm.h"
#include "daemon/launch/launch.h"
#include "daemon/launch/probe.h"
#include "os/mark.h"
#include "os/notify.h"

enum {
    /* Between readiness probes, an eighth of the time waited so far, within these bounds. */
    READY_PAUSE_DIVISOR = 8,
    READY_PAUSE_MIN_MS = 10,
    READY_PAUSE_MAX_MS = 500,
    /* For one try. It doubles after each try that runs out, so a slow probe passes in the end. */
    READY_TRY_MS = 5000,
    NOTIFICATIONS_PER_TURN = 32,
    STATUS_BYTES = 200,
};

enum probe_duty { DUTY_NONE, DUTY_READY, DUTY_HEALTH };

struct checks {
    struct launch *launch;
    struct watch notify;
    struct alarm *watchdog, *next_probe;
    struct probing *probing;
    enum probe_duty duty;
    uint64_t duty_since, interval_ms, ready_try_ms, failures;
    char *status, *probe_failure;
};

static struct checks *checks_of(struct launch *launch)
{
    if (!launch->checks) {
        launch->checks = xmalloc(sizeof *launch->checks);
        *launch->checks = (struct checks){.launch = launch, .notify = NO_WATCH};
    }
    return launch->checks;
}

static void set_text(char **field, char *text)
{
    free(*field);
    *field = text;
}

static void report_progress(struct launch *launch, enum event_kind kind, const char *text)
{
    if (launch->stage == LAUNCH_STARTING)
        daemon_post(launch->launcher->daemon, &(struct event){kind, launch->number, .text = text});
}

/* Anyone can reach an abstract socket, but only its own user or its own processes may speak. */
static bool may_notify(const struct launch *launch, const struct ucred *sender)
{
    if (sender->uid == geteuid() || sender->uid == 0 ||
        (launch->user && sender->uid == launch->user->uid))
        return true;
    int pid = child_pid(launch->child);
    return sender->pid > 0 &&
           (getsid(sender->pid) == pid ||
            mark_read(launch->launcher->children->spawner->tree, sender->pid) == pid);
}

static void keep_status(struct checks *checks, const struct notification *message)
{
    struct buf status = {0};
    text_plain(&status, message->status,
               text_fit(message->status, message->status_length, STATUS_BYTES));
    set_text(&checks->status, status.length ? buf_take(&status) : NULL);
    buf_free(&status);
}

/* Returns whether there was a sign of life. */
static bool hear_notifications(struct checks *checks)
{
    struct launch *launch = checks->launch;
    struct notification heard = {0};
    char bytes[NOTIFY_MAX_BYTES];
    struct ucred sender;
    for (int i = 0; i < NOTIFICATIONS_PER_TURN; i++) {
        ssize_t size = notify_receive(checks->notify.fd, bytes, &sender);
        if (size < 0)
            break;
        if (!may_notify(launch, &sender))
            continue;
        struct notification message = notify_parse(bytes, (size_t)size);
        heard.is_ready |= message.is_ready;
        heard.is_alive |= message.is_alive;
        heard.is_hung |= message.is_hung;
        if (message.status) {
            heard.status = message.status;
            keep_status(checks, &message);
        }
    }

    if (heard.is_alive && checks->watchdog)
        alarm_set(checks->watchdog, launch->section->health->watchdog_ms);
    if (heard.is_hung && launch->stage != LAUNCH_ENDING)
        launch_fail(launch, FAILURE_WATCHDOG, "it sent WATCHDOG=trigger");
    else if (heard.is_ready && launch->section->worker.ready == READY_NOTIFY)
        report_progress(launch, EVENT_READY, NULL);
    else if (heard.status && checks->status)
        report_progress(launch, EVENT_REMARK, checks->status);
    return heard.is_alive;
}

static void on_notify(struct watch *watch)
{
    hear_notifications(CONTAINER_OF(watch, struct checks, notify));
}

void checks_catch_up(struct launch *launch)
{
    if (launch->checks && launch->checks->notify.fd >= 0)
        hear_notifications(launch->checks);
}

int checks_prepare(struct launch *launch, environment *defaults)
{
    uint64_t watchdog_ms = launch->section->health->watchdog_ms;
    if (launch->section->worker.ready != READY_NOTIFY && watchdog_ms == UNLIMITED)
        return 0;
    char name[NOTIFY_NAME_BYTES];
    int fd = notify_open(name);
    if (fd < 0)
        return fd;
    environment_add(defaults, "NOTIFY_SOCKET=%s", name);
    if (watchdog_ms != UNLIMITED)
        environment_add(defaults, "WATCHDOG_USEC=%" PRIu64, watchdog_ms * 1000);
    return watch_open(launch->launcher->children->watcher, &checks_of(launch)->notify, fd, EPOLLIN,
                      on_notify);
}

static void on_watchdog(void *context)
{
    struct launch *launch = context;
    /* It may be we who were late. */
    if (hear_notifications(launch->checks) || launch->stage == LAUNCH_ENDING)
        return;
    char *text = xasprintf("no WATCHDOG=1 for %s",
                           duration_exact(launch->section->health->watchdog_ms).text);
    launch_fail(launch, FAILURE_WATCHDOG, text);
    free(text);
}

static void judge_readiness(struct checks *checks, struct probe_result result)
{
    if (!result.failure) {
        report_progress(checks->launch, EVENT_READY, NULL);
        return;
    }
    if (result.timed_out)
        checks->ready_try_ms *= 2;
    uint64_t waited = daemon_now(checks->launch->launcher->daemon) - checks->duty_since;
    uint64_t pause = waited / READY_PAUSE_DIVISOR;
    pause = pause < READY_PAUSE_MIN_MS ? READY_PAUSE_MIN_MS : pause;
    alarm_set(checks->next_probe, pause > READY_PAUSE_MAX_MS ? READY_PAUSE_MAX_MS : pause);
    report_progress(checks->launch, EVENT_REMARK, result.failure);
}

static void judge_health(struct checks *checks, struct probe_result result)
{
    checks->failures = result.failure ? checks->failures + 1 : 0;
    if (!result.failure || checks->failures < checks->launch->section->health->failures) {
        alarm_set(checks->next_probe, checks->interval_ms);
        return;
    }
    char *text = checks->failures == 1 ? xstrdup(result.failure)
                                       : xasprintf("%s, %" PRIu64 " times in a row", result.failure,
                                                   checks->failures);
    launch_fail(checks->launch, FAILURE_HEALTH, text);
    free(text);
}

static void on_probed(void *context, struct probe_result result)
{
    struct checks *checks = context;
    checks->probing = NULL;
    set_text(&checks->probe_failure, result.failure ? xstrdup(result.failure) : NULL);
    if (checks->duty == DUTY_READY)
        judge_readiness(checks, result);
    else
        judge_health(checks, result);
}

/* The plan is made anew each time: that is quick, holds no memory, and follows reloads. */
static void run_probe(void *context)
{
    struct checks *checks = context;
    const struct launch *launch = checks->launch;
    environment defaults = {0};
    struct buf error = {0};
    launch_add_defaults(launch, &defaults);
    struct plan *plan =
        plan_make(launch->section, launch->node->instance, environment_entries(&defaults), &error);
    if (plan) {
        bool is_ready_probe = checks->duty == DUTY_READY;
        struct probe_request request = {
            .probe = is_ready_probe ? &plan->ready_probe : &plan->health_probe,
            .plan = plan,
            .user = launch->user,
            .timeout_ms =
                is_ready_probe ? checks->ready_try_ms : launch->section->health->timeout_ms,
        };
        checks->probing = probe_start(launch->launcher->children, &request, on_probed, checks);
        plan_free(plan);
    } else {
        on_probed(checks, (struct probe_result){.failure = buf_text(&error)});
    }
    environment_free(&defaults);
    buf_free(&error);
}

static void stop_probing(struct checks *checks)
{
    if (checks->probing)
        probe_cancel(checks->probing);
    checks->probing = NULL;
    alarm_free(&checks->next_probe);
    set_text(&checks->probe_failure, NULL);
}

static void assign_duty(struct checks *checks, enum probe_duty duty)
{
    struct daemon *daemon = checks->launch->launcher->daemon;
    uint64_t interval_ms =
        duty == DUTY_HEALTH ? checks->launch->section->health->interval_ms : READY_PAUSE_MIN_MS;
    if (duty == checks->duty && interval_ms == checks->interval_ms)
        return;
    stop_probing(checks);
    checks->duty = duty;
    checks->duty_since = daemon_now(daemon);
    checks->interval_ms = interval_ms;
    checks->ready_try_ms = READY_TRY_MS;
    checks->failures = 0;
    if (duty != DUTY_NONE) {
        checks->next_probe = alarm_new(daemon_loop(daemon), run_probe, checks);
        alarm_set(checks->next_probe, interval_ms);
    }
}

void checks_update(struct launch *launch)
{
    const struct section *section = launch->section;
    /* A one-shot is never ready while it runs, yet it can hang. */
    bool is_at_work = launch->stage == LAUNCH_SERVING ||
                      (launch->stage == LAUNCH_STARTING && section->worker.ready == READY_EXIT);
    enum probe_duty duty = DUTY_NONE;
    if (is_at_work && section->health->has_probe)
        duty = DUTY_HEALTH;
    else if (launch->stage == LAUNCH_STARTING && section->worker.ready == READY_PROBE)
        duty = DUTY_READY;
    if (duty == DUTY_NONE && !launch->checks)
        return;

    struct checks *checks = checks_of(launch);
    assign_duty(checks, duty);
    if (!is_at_work || section->health->watchdog_ms == UNLIMITED) {
        alarm_free(&checks->watchdog);
    } else if (!checks->watchdog) {
        checks->watchdog = alarm_new(daemon_loop(launch->launcher->daemon), on_watchdog, launch);
        alarm_set(checks->watchdog, section->health->watchdog_ms);
    }
}

void checks_free(struct launch *launch)
{
    struct checks *checks = launch->checks;
    if (!checks)
        return;
    stop_probing(checks);
    alarm_free(&checks->watchdog);
    watch_close(launch->launcher->children->watcher, &checks->notify);
    free(checks->status);
    free(checks);
}

const char *launcher_remark(const struct launcher *launcher, uint64_t number)
{
    const struct launch *launch = launch_find(launcher, number);
    if (!launch || !launch->checks)
        return NULL;
    return launch->checks->probe_failure ? launch->checks->probe_failure : launch->checks->status;
}
