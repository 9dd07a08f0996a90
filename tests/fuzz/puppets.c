#include "fuzz/puppets.h"

#include <errno.h>
#include <signal.h>

#include "base/fd.h"
#include "daemon/launch/ports.h"
#include "fuzz/fuzz.h"

/* Above any pid that Linux gives, so /proc has nothing on it. */
enum { NO_SUCH_PID = 5000000 };

static struct puppet *find(struct launcher *launcher, uint64_t launch)
{
    for (size_t i = 0; i < MAX_PUPPETS; i++)
        if (launcher->puppets[i].launch == launch)
            return &launcher->puppets[i];
    return NULL;
}

static void on_log_ready(void *context, uint64_t launch)
{
    daemon_post(context, &(struct event){.kind = EVENT_READY, .launch = launch});
}

static void equip(struct launcher *launcher, struct puppet *puppet, const struct node *node)
{
    struct buf error = {0};
    puppet->ends = (struct channel_ends){-1, -1, -1, NULL};
    puppet->has_channel = node->section->protocol != PROTOCOL_NONE;
    if (puppet->has_channel)
        REQUIRE_OF(launcher->provider.open(launcher->provider.context, node, puppet->launch,
                                           &puppet->ends, &error),
                   buf_text(&error));
    struct plan *plan = plan_make(node->section, node->instance, NULL, &error);
    struct capture_request request = {
        node,      puppet->launch, plan,         puppet->ends.output >= 0,
        (uid_t)-1, (gid_t)-1,      on_log_ready, launcher->daemon,
        NULL,      NULL,           false};
    REQUIRE(plan && logs_capture(launcher->logs, &request, &puppet->log) == 0);
    plan_free(plan);
}

static void spawn(struct launcher *launcher, const struct effect *order)
{
    struct puppet *puppet = find(launcher, 0);
    if (puppet) {
        *puppet = (struct puppet){.launch = order->launch};
        equip(launcher, puppet, order->node);
    }
    daemon_post(launcher->daemon, &(struct event){.kind = puppet ? EVENT_SPAWNED : EVENT_FAILED,
                                                  .launch = order->launch,
                                                  .pid = NO_SUCH_PID,
                                                  .failure = FAILURE_SPAWN,
                                                  .text = "too many processes"});
}

static void close_descriptors(struct puppet *puppet)
{
    fd_close(&puppet->ends.input);
    fd_close(&puppet->ends.output);
    fd_close(&puppet->ends.channel);
    capture_ends_close(&puppet->log);
    puppet->log = (struct capture_ends){-1, -1};
}

void puppet_exit(struct launcher *launcher, struct puppet *puppet, struct exit_status status)
{
    if (!puppet->launch || puppet->has_exited)
        return;
    puppet->has_exited = true;
    close_descriptors(puppet);
    if (puppet->has_channel)
        launcher->provider.exited(launcher->provider.context, puppet->launch);
    logs_catch_up(launcher->logs, puppet->launch);
    daemon_post(launcher->daemon, &(struct event){EVENT_EXITED, puppet->launch, .status = status});
}

static void on_effect(void *context, const struct effect *effect)
{
    struct launcher *launcher = context;
    struct puppet *puppet = effect->launch ? find(launcher, effect->launch) : NULL;
    if (effect->kind == EFFECT_EXIT) {
        launcher->has_tree_ended = true;
    } else if (effect->kind == EFFECT_SPAWN) {
        spawn(launcher, effect);
    } else if (puppet && (effect->kind == EFFECT_TERMINATE || effect->kind == EFFECT_KILL)) {
        puppet_exit(launcher, puppet, (struct exit_status){.signal = SIGTERM});
    } else if (puppet && effect->kind == EFFECT_SWEEP) {
        puppet->launch = 0;
        if (puppet->has_channel)
            launcher->provider.close(launcher->provider.context, effect->launch);
        daemon_post(launcher->daemon,
                    &(struct event){.kind = EVENT_GONE, .launch = effect->launch});
    }
}

void puppets_open(struct launcher *launcher, struct daemon *daemon, struct logs *logs)
{
    *launcher = (struct launcher){.daemon = daemon, .logs = logs};
    daemon_subscribe(daemon, on_effect, launcher);
}

void puppets_close(struct launcher *launcher)
{
    for (size_t i = 0; i < MAX_PUPPETS; i++)
        if (launcher->puppets[i].launch)
            close_descriptors(&launcher->puppets[i]);
}

/* ---- What the rest of the daemon asks of a launcher ---- */

void launcher_provide_channels(struct launcher *launcher, const struct channel_provider *provider)
{
    launcher->provider = *provider;
}

bool launcher_can_limit(const struct launcher *launcher, const struct spec *spec, struct buf *error)
{
    (void)launcher, (void)spec, (void)error;
    return true;
}

void launcher_list_strays(const struct launcher *launcher, process_list *strays)
{
    (void)launcher, (void)strays;
}

int launcher_first_pid(const struct launcher *launcher, uint64_t launch)
{
    (void)launcher, (void)launch;
    return 0;
}

int launcher_signal(struct launcher *launcher, uint64_t launch, int signal)
{
    REQUIRE(signal > 0 && signal < NSIG);
    return find(launcher, launch) ? 0 : -ESRCH;
}

const char *launcher_remark(const struct launcher *launcher, uint64_t launch)
{
    (void)launcher, (void)launch;
    return NULL;
}

void launcher_list_launches(const struct launcher *launcher, launch_numbers *numbers,
                            pid_list *mains)
{
    (void)launcher, (void)numbers, (void)mains;
}

void launcher_list_processes(const struct launcher *launcher, const pid_list *mains,
                             processes_handler *handler, void *context)
{
    (void)launcher;
    for (size_t i = 0; i < mains->count; i++)
        handler(context, i, &(process_list){0});
}

void launcher_attend(struct launcher *launcher, uint64_t launch, bool is_coming)
{
    (void)launcher;
    (void)launch;
    (void)is_coming;
}

struct launch_pipes launcher_pipes(const struct launcher *launcher, uint64_t launch)
{
    (void)launcher, (void)launch;
    return (struct launch_pipes){-1, -1, -1};
}

/* Puppets have no front. */

void ports_watch(struct launcher *launcher, void (*changed)(void *context, const char *name),
                 void *context)
{
    (void)launcher, (void)changed, (void)context;
}

void ports_list_orders(const struct launcher *launcher, const char *name, process_orders *orders)
{
    (void)launcher, (void)name, (void)orders;
}

bool ports_take_report(struct launcher *launcher, const char *name, int pid, struct traffic traffic,
                       const process_reports *reports)
{
    (void)launcher, (void)name, (void)pid, (void)traffic, (void)reports;
    return false;
}

struct traffic ports_traffic(const struct launcher *launcher, const struct node *node)
{
    (void)launcher, (void)node;
    return (struct traffic){0};
}

uint16_t ports_private(const struct launcher *launcher, uint64_t launch)
{
    (void)launcher, (void)launch;
    return 0;
}
