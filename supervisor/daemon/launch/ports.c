#include "daemon/launch/ports.h"

#include <inttypes.h>

#include "base/text.h"
#include "daemon/alarm.h"
#include "daemon/launch/launch.h"
#include "os/private_port.h"
#include "route/resizer.h"

/* A front is one worker, which has a second process only in a roll. */
enum { FRONTS = 2 };
/* After this long, the wait for a process's requests is announced. */
enum { TELL_OF_REQUESTS_MS = 1000 };

/* A section with `port`. It lasts while that or its front has a process. */
struct service {
    struct launcher *launcher;
    char *name;
    struct list processes;
    struct {
        const struct launched *launch; /* or null */
        struct traffic traffic;
    } fronts[FRONTS];
    struct resizer resizer;
    struct alarm *resize, *idle, *review, *tell;
};

/* What `port` adds to a launch, be it a front's or a server's. */
struct porting {
    struct launched *launch;
    struct service *service;
    struct list in_service; /* not for a front */
    uint16_t port;
    int reservation;
    bool is_draining, has_passed_health;
    uint64_t tell_at; /* 0 unless it is draining, and that has yet to be told */
    struct process_report reports[FRONTS];
};

#define PROCESS_AT(entry) CONTAINER_OF(entry, struct porting, in_service)

static void add_traffic(struct traffic *sum, struct traffic part)
{
    sum->active += part.active;
    sum->waiting += part.waiting;
    sum->total += part.total;
    sum->failed += part.failed;
}

static struct traffic traffic_of(const struct service *service)
{
    struct traffic sum = {0};
    for (size_t i = 0; i < FRONTS; i++)
        add_traffic(&sum, service->fronts[i].traffic);
    return sum;
}

/* A roll's newcomer gets no request that an old process could serve until it has been seen well. */
static bool is_open(const struct porting *process)
{
    const struct launched *launch = process->launch;
    return launch->stage == LAUNCH_SERVING &&
           (process->has_passed_health || !launch->section->health->has_probe ||
            node_launch(launch->node).number == launch->number);
}

/* ---- What its load asks of the core ---- */

static const struct node *node_of(const struct service *service)
{
    const struct node *node = tree_find(daemon_tree(service->launcher->daemon), service->name);
    return node && node->section->port.kind ? node : NULL;
}

/* A process is busy with `window` requests, and those beyond that count as queued. */
static struct pool_load load_of(const struct service *service, const struct node *pool)
{
    struct pool_load load = {.size = node_size(pool)};
    VEC_EACH (routee, &pool->members) {
        load.up += (*routee)->state == STATE_RUNNING;
        load.coming += (*routee)->state == STATE_STARTING;
    }
    struct traffic traffic = traffic_of(service);
    uint64_t window = pool->section->messages->window, room = load.up * window;
    uint64_t requests = traffic.active + traffic.waiting;
    load.busy = requests > room ? load.up : (requests + window - 1) / window;
    load.queued = requests > room ? requests - room : 0;
    return load;
}

static void resize(void *context)
{
    struct service *service = context;
    struct daemon *daemon = service->launcher->daemon;
    const struct node *pool = node_of(service);
    bool is_elastic =
        pool && pool->section->min_size < pool->section->max_size && node_is_wanted(pool);
    struct pool_load load = is_elastic ? load_of(service, pool) : (struct pool_load){0};
    alarm_stop(service->resize);
    if (!load.up) {
        service->resizer = (struct resizer){0};
        return;
    }
    uint64_t now = daemon_now(daemon);
    uint64_t size = resizer_observe(&service->resizer, pool->section, &load, now);
    uint64_t deadline = resizer_deadline(&service->resizer, pool->section);
    if (deadline != UNLIMITED)
        alarm_set(service->resize, deadline > now ? deadline - now : 0);
    const char *names[] = {service->name};
    if (size != load.size)
        daemon_post(daemon, &(struct event){.kind = EVENT_COMMAND,
                                            .command = {COMMAND_SCALE, .names = names,
                                                        .name_count = 1, .size = size}});
}

static void on_idle(void *context)
{
    const struct service *service = context;
    daemon_post(service->launcher->daemon, &(struct event){EVENT_IDLE, .name = service->name});
}

/* A front reports only when something has changed, so each report ends a spell of idleness. */
static void follow_demand(struct service *service)
{
    const struct node *node = node_of(service);
    struct traffic traffic = traffic_of(service);
    alarm_stop(service->idle);
    if (!node || !node->section->on_demand)
        return;
    uint64_t timeout_ms = node->section->messages->idle_timeout_ms;
    if (traffic.waiting)
        daemon_post(service->launcher->daemon,
                    &(struct event){EVENT_DEMAND, .name = service->name});
    else if (!traffic.active && node->state == STATE_RUNNING && timeout_ms != UNLIMITED)
        alarm_set(service->idle, timeout_ms);
}

/* A front that has yet to report may be one that the last supervisor gave this process to. */
static bool is_drained(const struct porting *process)
{
    for (size_t i = 0; i < FRONTS; i++)
        if (process->service->fronts[i].launch && !process->reports[i].is_drained)
            return false;
    return process->is_draining;
}

static uint64_t open_requests(const struct porting *process)
{
    uint64_t count = 0;
    for (size_t i = 0; i < FRONTS; i++)
        count += process->reports[i].traffic.active;
    return count;
}

/* One at a time, since the core's answer may change the list. */
static void tell_of_requests(void *context)
{
    struct service *service = context;
    struct daemon *daemon = service->launcher->daemon;
    struct porting *next = NULL;
    LIST_EACH (entry, &service->processes) {
        struct porting *process = PROCESS_AT(entry);
        if (process->tell_at && open_requests(process) &&
            (!next || process->tell_at < next->tell_at))
            next = process;
    }
    if (!next)
        return;
    uint64_t now = daemon_now(daemon), count = open_requests(next);
    alarm_set(service->tell, next->tell_at > now ? next->tell_at - now : 0);
    if (next->tell_at > now)
        return;
    next->tell_at = 0;
    char *text = xasprintf("%" PRIu64 " open request%s", count, plural(count));
    daemon_post(daemon, &(struct event){EVENT_HELD_UP, next->launch->number, .text = text});
    free(text);
}

static void release_drained(void *context)
{
    const struct service *service = context;
    struct daemon *daemon = service->launcher->daemon;
    VEC(uint64_t) drained = {0};
    LIST_EACH (entry, &service->processes) {
        if (is_drained(PROCESS_AT(entry))) {
            PROCESS_AT(entry)->is_draining = false;
            VEC_PUSH(&drained, PROCESS_AT(entry)->launch->number);
        }
    }
    VEC_EACH (launch, &drained)
        daemon_post(daemon, &(struct event){.kind = EVENT_DRAINED, .launch = *launch});
    VEC_FREE(&drained);
}

/* ---- Launches ---- */

static void announce_change(const struct service *service)
{
    const struct launcher *launcher = service->launcher;
    if (launcher->on_orders)
        launcher->on_orders(launcher->orders_context, service->name);
}

static struct service *service_named(struct launcher *launcher, const char *name)
{
    struct service *service = table_get_name(&launcher->services, name);
    if (service)
        return service;
    uv_loop_t *loop = daemon_loop(launcher->daemon);
    service = xmalloc(sizeof *service);
    *service = (struct service){.launcher = launcher,
                                .name = xstrdup(name),
                                .resize = alarm_new(loop, resize, service),
                                .idle = alarm_new(loop, on_idle, service),
                                .review = alarm_new(loop, release_drained, service),
                                .tell = alarm_new(loop, tell_of_requests, service)};
    list_init(&service->processes);
    table_put_name(&launcher->services, service->name, service);
    return service;
}

static void close_if_unused(struct service *service)
{
    for (size_t i = 0; i < FRONTS; i++)
        if (service->fronts[i].launch)
            return;
    if (!list_is_empty(&service->processes))
        return;
    table_remove_name(&service->launcher->services, service->name);
    alarm_free(&service->resize);
    alarm_free(&service->idle);
    alarm_free(&service->review);
    alarm_free(&service->tell);
    free(service->name);
    free(service);
}

static void enrol(struct launched *launch, uint16_t port, int reservation)
{
    const struct section *behind = launch->section->behind;
    struct service *service =
        service_named(launch->launcher, behind ? behind->name : launch->section->name);
    struct porting *porting = launch->porting = xmalloc(sizeof *porting);
    *porting = (struct porting){launch, service, .port = port, .reservation = reservation};
    list_init(&porting->in_service);
    if (behind)
        service->fronts[service->fronts[0].launch ? 1 : 0].launch = launch;
    else
        list_append(&service->processes, &porting->in_service);
}

int ports_prepare(struct launched *launch)
{
    uint16_t port = 0;
    int fd = launch->section->port.kind ? private_port_reserve(&port) : -1;
    if (launch->section->port.kind && fd < 0)
        return fd;
    if (fd >= 0)
        kept_hold(fd, port, "port %" PRIu64, launch->number);
    if (fd >= 0 || launch->section->behind)
        enrol(launch, port, fd);
    return 0;
}

void ports_adopt(struct launched *launch)
{
    uint64_t port = 0;
    int fd = launch->section->port.kind ? kept_take(&port, "port %" PRIu64, launch->number) : -1;
    if (fd >= 0 || launch->section->behind)
        enrol(launch, (uint16_t)port, fd);
}

void ports_update(const struct launched *launch)
{
    if (launch->porting)
        announce_change(launch->porting->service);
}

void ports_note_health(struct launched *launch)
{
    if (launch->porting && !launch->porting->has_passed_health) {
        launch->porting->has_passed_health = true;
        ports_update(launch);
    }
}

bool ports_drain(struct launched *launch)
{
    if (!launch->porting)
        return false;
    launch->porting->is_draining = true;
    launch->porting->tell_at = daemon_now(launch->launcher->daemon) + TELL_OF_REQUESTS_MS;
    /* Later, since at a restored tree's boot its front may have yet to be adopted. */
    alarm_set(launch->porting->service->review, 0);
    return true;
}

void ports_free(struct launched *launch)
{
    struct porting *porting = launch->porting;
    if (!porting)
        return;
    struct service *service = porting->service;
    for (size_t i = 0; i < FRONTS; i++) {
        if (service->fronts[i].launch != launch)
            continue;
        memset(&service->fronts[i], 0, sizeof service->fronts[i]);
        LIST_EACH (entry, &service->processes)
            PROCESS_AT(entry)->reports[i] = (struct process_report){0};
        alarm_set(service->review, 0);
    }
    list_remove(&porting->in_service);
    kept_close(&porting->reservation);
    free(porting);
    announce_change(service);
    close_if_unused(service);
}

/* ---- For the control socket ---- */

void ports_watch(struct launcher *launcher, void (*changed)(void *context, const char *name),
                 void *context)
{
    launcher->on_orders = changed;
    launcher->orders_context = context;
}

void ports_list_orders(const struct launcher *launcher, const char *name, process_orders *orders)
{
    const struct service *service = table_get_name(&launcher->services, name);
    if (!service)
        return;
    LIST_EACH (entry, &service->processes) {
        const struct porting *process = PROCESS_AT(entry);
        VEC_PUSH(orders,
                 (struct process_order){process->launch->number, process->port, is_open(process),
                                        process->launch->stage == LAUNCH_ENDING});
    }
}

static size_t find_front(const struct service *service, int pid)
{
    size_t i = 0;
    while (i < FRONTS &&
           !(service->fronts[i].launch && child_pid(service->fronts[i].launch->child) == pid))
        i++;
    return i;
}

bool ports_take_report(struct launcher *launcher, const char *name, int pid, struct traffic traffic,
                       const process_reports *reports)
{
    struct service *service = table_get_name(&launcher->services, name);
    size_t front = service ? find_front(service, pid) : FRONTS;
    if (front == FRONTS)
        return false;
    service->fronts[front].traffic = traffic;
    VEC_EACH (report, reports) {
        const struct launched *launch = launch_find(launcher, report->launch);
        if (launch && launch->porting)
            launch->porting->reports[front] = *report;
    }
    alarm_set(service->review, 0);
    alarm_set(service->tell, 0);
    alarm_set(service->resize, 0);
    follow_demand(service);
    return true;
}

struct traffic ports_traffic(const struct launcher *launcher, const struct node *node)
{
    struct traffic sum = {0};
    if (!node->instance) {
        const struct service *service = table_get_name(&launcher->services, node->name);
        return service ? traffic_of(service) : sum;
    }
    const struct launched *launch = launch_find(launcher, node_launch(node).number);
    for (size_t i = 0; launch && launch->porting && i < FRONTS; i++)
        add_traffic(&sum, launch->porting->reports[i].traffic);
    return sum;
}

uint16_t ports_private(const struct launcher *launcher, uint64_t number)
{
    const struct launched *launch = launch_find(launcher, number);
    return launch && launch->porting ? launch->porting->port : 0;
}
