/* Gathers the evidence of whether a launch is ready and well. The core judges it. */
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/text.h"
#include "daemon/alarm.h"
#include "daemon/launch/launch.h"
#include "daemon/launch/probe.h"
#include "daemon/log/notice.h"
#include "os/holder.h"
#include "os/mark.h"
#include "os/notify.h"

enum {
    /* Between readiness probes, an eighth of the time waited so far, within these bounds. */
    READY_PAUSE_DIVISOR = 8,
    READY_PAUSE_MIN_MS = 10,
    READY_PAUSE_MAX_MS = 500,
    /* For one try. It doubles after each try that runs out, so a slow probe passes in the end. */
    READY_TRY_MS = 5000,
    /* For the try that the spawn waits for. */
    SURVEY_TRY_MS = 1000,
    /* First health probes are spread over this much for each launch, up to one interval. */
    SPREAD_MS = 10,
    /* The longest pause between the health probes of a process that a roll waits for. */
    PROBATION_PAUSE_MS = 500,
    /* Before a probe that another process took is tried again. */
    MISDELIVERY_PAUSE_MS = 20,
    NOTIFICATIONS_PER_TURN = 32,
    STATUS_BYTES = 200,
    /* Asking /proc about each of more would slow `status`. */
    MOST_ASKED_IF_SUSPENDED = 256,
};

/* A survey asks whether the readiness probe is answered even before the spawn. */
enum probe_duty { DUTY_NONE, DUTY_SURVEY, DUTY_READY, DUTY_HEALTH };

struct checks {
    struct launched *launch;
    struct watch notify;
    struct alarm *next_probe;
    struct turn turn;
    struct probing *probing;
    enum probe_duty duty;
    uint64_t duty_since, interval_ms, ready_try_ms;
    uint64_t misdelivered_since; /* the first of an unbroken run of such probes, or 0 */
    char *status, *probe_failure;
    char *squatter;  /* a clause on who answered the survey, for as long as they may still answer */
    int squatter_fd; /* kept as long, so that the next supervisor knows */
};

static void run_probe(struct turn *turn);

static struct checks *checks_of(struct launched *launch)
{
    if (!launch->checks) {
        launch->checks = xmalloc(sizeof *launch->checks);
        *launch->checks = (struct checks){
            .launch = launch, .notify = NO_WATCH, .turn.take = run_probe, .squatter_fd = -1};
        list_init(&launch->checks->turn.in_queue);
    }
    return launch->checks;
}

static void set_text(char **field, char *text)
{
    free(*field);
    *field = text;
}

/* None of the events that pass through here can free the launch. */
static void report(const struct launched *launch, struct event event)
{
    event.launch = launch->number;
    daemon_post(launch->launcher->daemon, &event);
}

static void report_progress(const struct launched *launch, enum event_kind kind, const char *text)
{
    if (launch->stage == LAUNCH_STARTING)
        report(launch, (struct event){.kind = kind, .text = text});
}

/* Anyone can reach an abstract socket, but only its own user or its own processes may speak. */
static bool may_notify(const struct launched *launch, const struct ucred *sender)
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

static void pass_on(struct checks *checks, const struct notification *message)
{
    struct launched *launch = checks->launch;
    if (message->main_pid && launch->stage != LAUNCH_ENDING)
        follow_nominee(launch, message->main_pid);
    if (message->status) {
        keep_status(checks, message);
        if (checks->status)
            report_progress(launch, EVENT_REMARK, checks->status);
    }
    if (message->is_alive || message->watchdog_ms)
        report(launch, (struct event){.kind = EVENT_ALIVE, .ms = message->watchdog_ms});
    if (message->is_hung && launch->stage != LAUNCH_ENDING)
        launch_fail(launch, FAILURE_WATCHDOG, "it sent WATCHDOG=trigger");
    else if (message->is_ready &&
             (launch->section->worker.ready == READY_NOTIFY || launch->stage == LAUNCH_SERVING))
        report(launch, (struct event){.kind = EVENT_READY});
    if (message->is_stopping)
        report(launch, (struct event){.kind = EVENT_STOPPING});
    if (message->extend_ms)
        report(launch, (struct event){.kind = EVENT_EXTEND, .ms = message->extend_ms});
}

static void hear_notifications(struct checks *checks)
{
    char bytes[NOTIFY_MAX_BYTES];
    struct ucred sender;
    for (int i = 0; i < NOTIFICATIONS_PER_TURN; i++) {
        ssize_t size = notify_receive(checks->notify.fd, bytes, &sender);
        if (size < 0)
            break;
        struct notification message = notify_parse(bytes, (size_t)size);
        if (may_notify(checks->launch, &sender))
            pass_on(checks, &message);
    }
}

static void on_notify(struct watch *watch)
{
    hear_notifications(CONTAINER_OF(watch, struct checks, notify));
}

void checks_catch_up(struct launched *launch)
{
    if (launch->checks && launch->checks->notify.fd >= 0)
        hear_notifications(launch->checks);
}

static int listen_to(struct launched *launch, int fd)
{
    return watch_open(launch->launcher->children->loop, &checks_of(launch)->notify, fd, UV_READABLE,
                      on_notify);
}

int checks_prepare(struct launched *launch, environment *defaults)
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
    int error = listen_to(launch, fd);
    if (!error)
        kept_hold(fd, 0, "notify %" PRIu64, launch->number);
    return error;
}

static char *describe_squatter(int pid)
{
    struct process holder;
    struct buf text = {0};
    if (proc_read(pid, &holder)) {
        text_plain(&text, holder.name, strlen(holder.name));
        buf_printf(&text, " (pid %d)", holder.pid);
    } else {
        buf_puts(&text, "another server");
    }
    buf_puts(&text, " held its `ready` address before it started, so an answer there proves "
                    "nothing; stop that server, or use another address");
    return buf_take(&text);
}

void checks_adopt(struct launched *launch)
{
    int fd = kept_take(NULL, "notify %" PRIu64, launch->number);
    if (fd >= 0)
        listen_to(launch, fd);
    uint64_t holder;
    fd = kept_take(&holder, "squatter %" PRIu64, launch->number);
    if (fd >= 0) {
        checks_of(launch)->squatter_fd = fd;
        launch->checks->squatter = describe_squatter((int)holder);
    }
}

static void finish_survey(struct checks *checks, const struct probe_result *result)
{
    if (!result->failure || (result->timed_out && result->peer.size)) {
        int holder = holder_find(&result->peer);
        checks->squatter = describe_squatter(holder);
        checks->squatter_fd = open("/", O_PATH | O_CLOEXEC);
        if (checks->squatter_fd >= 0)
            kept_hold(checks->squatter_fd, (uint64_t)holder, "squatter %" PRIu64,
                      checks->launch->number);
        /* A pool's routees may well share a port. */
        if (!mark_read(checks->launch->launcher->children->spawner->tree, holder))
            notice("%s: %s", checks->launch->node->name, checks->squatter);
    }
    launcher_queue(checks->launch->launcher, &checks->launch->turn, TURN_SPAWN);
}

struct search {
    const struct endpoint *address;
    bool is_found;
};

static void seek_holder(void *context, size_t index, const process_list *processes)
{
    (void)index;
    struct search *search = context;
    search->is_found = holder_is_among(search->address, processes);
}

static bool listens_at(const struct launched *launch, const struct endpoint *address)
{
    int pid = child_pid(launch->child);
    struct search search = {.address = address};
    launcher_list_processes(launch->launcher, &(pid_list){.items = &pid, .count = 1}, seek_holder,
                            &search);
    return search.is_found;
}

struct acceptor_search {
    uint32_t inode;
    size_t finder; /* counted from 1 */
};

static void seek_acceptor(void *context, size_t index, const process_list *processes)
{
    struct acceptor_search *search = context;
    VEC_EACH (process, processes)
        if (!search->finder && proc_holds_socket(process->pid, &search->inode, 1))
            search->finder = index + 1;
}

/* Only if it is seen there: a process may hide its descriptors, and must not fail for that. */
static bool is_anothers(void *context, uint32_t inode)
{
    const struct launched *launch = ((const struct checks *)context)->launch;
    pid_list mains = {0};
    VEC_PUSH(&mains, child_pid(launch->child));
    size_t cursor = 0;
    for (const struct launched *other; (other = table_next(&launch->launcher->launches, &cursor));)
        if (other != launch && other->child && !strcmp(other->section->name, launch->section->name))
            VEC_PUSH(&mains, child_pid(other->child));
    struct acceptor_search search = {.inode = inode};
    launcher_list_processes(launch->launcher, &mains, seek_acceptor, &search);
    VEC_FREE(&mains);
    return search.finder > 1;
}

static void weigh_readiness(struct checks *checks, const struct probe_result *result)
{
    struct launched *launch = checks->launch;
    /* Once the old answer has ceased, or the worker listens there too, the next is its own. */
    if (checks->squatter && (result->failure ? !result->timed_out && !result->is_void
                                             : listens_at(launch, &result->peer))) {
        set_text(&checks->squatter, NULL);
        kept_close(&checks->squatter_fd);
    }
    if (!result->failure && !checks->squatter) {
        report_progress(launch, EVENT_READY, NULL);
        return;
    }
    if (result->timed_out)
        checks->ready_try_ms *= 2;
    uint64_t pause =
        (daemon_now(launch->launcher->daemon) - checks->duty_since) / READY_PAUSE_DIVISOR;
    pause = pause < READY_PAUSE_MIN_MS ? READY_PAUSE_MIN_MS : pause;
    pause = pause > READY_PAUSE_MAX_MS ? READY_PAUSE_MAX_MS : pause;
    alarm_set(checks->next_probe, result->is_misdelivered ? MISDELIVERY_PAUSE_MS : pause);
    if (result->is_void)
        report(launch, (struct event){.kind = EVENT_UNWATCHED, .ms = pause});
    report_progress(launch, EVENT_REMARK,
                    checks->squatter ? checks->squatter : checks->probe_failure);
}

static uint64_t health_pause(const struct checks *checks)
{
    bool is_hurried = checks->interval_ms > PROBATION_PAUSE_MS &&
                      launch_as_core_sees(checks->launch).is_on_probation;
    return is_hurried ? PROBATION_PAUSE_MS : checks->interval_ms;
}

/* It says nothing of an old process. A newcomer is asked again, for up to its health_timeout. */
static bool excuses_misdelivery(struct checks *checks, const struct probe_result *result)
{
    const struct launched *launch = checks->launch;
    uint64_t now = daemon_now(launch->launcher->daemon), since = checks->misdelivered_since;
    bool is_on_probation = launch_as_core_sees(launch).is_on_probation;
    checks->misdelivered_since = 0;
    if (!result->is_misdelivered || (since && now - since >= launch->section->health->timeout_ms))
        return false;
    if (is_on_probation)
        checks->misdelivered_since = since ? since : now;
    set_text(&checks->probe_failure, NULL);
    alarm_set(checks->next_probe, is_on_probation ? MISDELIVERY_PAUSE_MS : checks->interval_ms);
    return true;
}

static void on_probed(void *context, struct probe_result result)
{
    struct checks *checks = context;
    const char *lead = result.is_void ? "Coppice cannot probe it: " : "";
    checks->probing = NULL;
    set_text(&checks->probe_failure,
             result.failure ? xasprintf("%s%s", lead, result.failure) : NULL);
    if (checks->duty == DUTY_SURVEY) {
        finish_survey(checks, &result);
    } else if (checks->duty == DUTY_READY) {
        weigh_readiness(checks, &result);
    } else if (!excuses_misdelivery(checks, &result)) {
        alarm_set(checks->next_probe, health_pause(checks));
        if (!result.failure)
            ports_note_health(checks->launch);
        if (!result.failure || !result.is_void)
            report(checks->launch, (struct event){.kind = EVENT_PROBED, .text = result.failure});
    }
}

/* Coppice itself holds it, so it answers for no other worker. */
static bool is_passed_to_it(const struct section *section, const struct address *address)
{
    VEC_EACH (own, &section->listen) {
        if (own->kind == address->kind &&
            (own->kind == ADDRESS_TCP ? own->port == address->port
                                      : strcmp(own->path, address->path) == 0))
            return true;
    }
    return false;
}

static void try_probe(struct checks *checks, const struct plan *plan)
{
    const struct launched *launch = checks->launch;
    struct probe_request request = {&plan->ready_probe, plan, launch->user, checks->ready_try_ms,
                                    NULL};
    if (checks->duty == DUTY_HEALTH) {
        request.probe = &plan->health_probe;
        request.timeout_ms = launch->section->health->timeout_ms;
    } else if (checks->duty == DUTY_SURVEY) {
        request.timeout_ms = SURVEY_TRY_MS;
        if (request.probe->kind == PROBE_EXEC ||
            is_passed_to_it(launch->section, &request.probe->address))
            return;
    }
    /* In a roll, processes of two versions share the socket. */
    if (request.probe->kind != PROBE_EXEC && launch_as_core_sees(launch).is_in_roll &&
        tree_command_under_way(daemon_tree(launch->launcher->daemon)) &&
        is_passed_to_it(launch->section, &request.probe->address))
        request.is_anothers = is_anothers;
    checks->probing = probe_start(launch->launcher->children, &request, on_probed, checks);
}

/* The plan is made anew each time: that is quick, holds no memory, and follows reloads. */
static void run_probe(struct turn *turn)
{
    struct checks *checks = CONTAINER_OF(turn, struct checks, turn);
    const struct launched *launch = checks->launch;
    environment defaults = {0};
    struct buf error = {0};
    launch_add_defaults(launch, &defaults);
    struct plan *plan = launch_plan(launch, &defaults, &error);
    if (plan) {
        try_probe(checks, plan);
        plan_free(plan);
    } else if (checks->duty != DUTY_SURVEY) {
        on_probed(checks, (struct probe_result){.failure = buf_text(&error)});
    }
    environment_free(&defaults);
    buf_free(&error);
}

bool checks_survey(struct launched *launch)
{
    if (launch->section->worker.ready != READY_PROBE || launch->section->front || launch->checks)
        return false;
    struct checks *checks = checks_of(launch);
    checks->duty = DUTY_SURVEY;
    run_probe(&checks->turn);
    return checks->probing;
}

const char *checks_squatter(const struct launched *launch)
{
    return launch->checks ? launch->checks->squatter : NULL;
}

static void queue_probe(void *context)
{
    struct checks *checks = context;
    launcher_queue(checks->launch->launcher, &checks->turn, TURN_PROBE);
}

static void stop_probing(struct checks *checks)
{
    if (checks->probing)
        probe_cancel(checks->probing);
    checks->probing = NULL;
    list_remove(&checks->turn.in_queue);
    alarm_free(&checks->next_probe);
    set_text(&checks->probe_failure, NULL);
}

/* Workers that start together would otherwise be probed together for ever. */
static uint64_t spread(const struct launched *launch, uint64_t interval_ms)
{
    uint64_t range = launch->launcher->launches.count * SPREAD_MS;
    return hash_mix(launch->number) % (range < interval_ms ? range : interval_ms);
}

static void assign_duty(struct checks *checks, enum probe_duty duty)
{
    const struct launched *launch = checks->launch;
    struct daemon *daemon = launch->launcher->daemon;
    uint64_t interval_ms =
        duty == DUTY_HEALTH ? launch->section->health->interval_ms : READY_PAUSE_MIN_MS;
    if (duty == checks->duty && interval_ms == checks->interval_ms)
        return;
    stop_probing(checks);
    checks->duty = duty;
    checks->duty_since = daemon_now(daemon);
    checks->interval_ms = interval_ms;
    checks->ready_try_ms = READY_TRY_MS;
    if (duty != DUTY_NONE) {
        checks->next_probe = alarm_new(daemon_loop(daemon), queue_probe, checks);
        bool is_soon = duty != DUTY_HEALTH || launch_as_core_sees(launch).is_on_probation;
        alarm_set(checks->next_probe,
                  is_soon ? READY_PAUSE_MIN_MS : interval_ms + spread(launch, interval_ms));
    }
}

void checks_update(struct launched *launch)
{
    const struct section *section = launch->section;
    bool is_at_work = launch->stage == LAUNCH_SERVING ||
                      (launch->stage == LAUNCH_STARTING && section->worker.ready == READY_EXIT);
    if (is_at_work && section->health->has_probe && !launch->visitors)
        assign_duty(checks_of(launch), DUTY_HEALTH);
    else if (launch->stage == LAUNCH_STARTING && section->worker.ready == READY_PROBE)
        assign_duty(checks_of(launch), DUTY_READY);
    else if (launch->checks)
        assign_duty(launch->checks, DUTY_NONE);
}

void launcher_attend(struct launcher *launcher, uint64_t number, bool is_coming)
{
    struct launched *launch = launch_find(launcher, number);
    if (!launch)
        return;
    launch->visitors = is_coming ? launch->visitors + 1 : launch->visitors - 1;
    checks_update(launch);
    report(launch, (struct event){.kind = launch->visitors ? EVENT_ATTENDED : EVENT_UNATTENDED});
}

void checks_free(struct launched *launch)
{
    struct checks *checks = launch->checks;
    if (!checks)
        return;
    stop_probing(checks);
    kept_drop(checks->notify.fd);
    watch_close(&checks->notify);
    free(checks->status);
    free(checks->squatter);
    kept_close(&checks->squatter_fd);
    free(checks);
}

const char *launcher_remark(const struct launcher *launcher, uint64_t number)
{
    const struct launched *launch = launch_find(launcher, number);
    struct process process;
    if (launch && launch->child && launcher->launches.count <= MOST_ASKED_IF_SUSPENDED &&
        proc_read(child_pid(launch->child), &process) && process.state == 'T')
        return "suspended by a signal; SIGCONT resumes it";
    if (!launch || !launch->checks)
        return NULL;
    return launch->checks->probe_failure ? launch->checks->probe_failure : launch->checks->status;
}
