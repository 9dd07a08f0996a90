#include <errno.h>
#include <signal.h>
#include <sys/uio.h>

#include "base/text.h"
#include "daemon/launch/demands.h"
#include "daemon/launch/launch.h"
#include "daemon/log/logs.h"

/* Then the loop gets a turn, so that a large boot or a tight crash loop holds nothing else up. */
enum { TURNS_AT_A_STRETCH = 32 };

struct launched *launch_find(const struct launcher *launcher, uint64_t number)
{
    return table_get(&launcher->launches, &number, sizeof number);
}

struct launch_view launch_as_core_sees(const struct launched *launch)
{
    return tree_launch(daemon_tree(launch->launcher->daemon), launch->number);
}

static void update_watches(struct launched *launch)
{
    if (launch->patron)
        return;
    checks_update(launch);
    follow_update(launch);
    memory_watch_update(launch);
    ports_update(launch);
}

static void enter_stage(struct launched *launch, enum launch_stage stage)
{
    if (stage > launch->stage) {
        launch->stage = stage;
        update_watches(launch);
    }
}

void launch_fail(struct launched *launch, enum failure failure, const char *text)
{
    enter_stage(launch, LAUNCH_ENDING);
    struct event event = {EVENT_FAILED, launch->number, .failure = failure, .text = text};
    daemon_post(launch->launcher->daemon, &event);
}

static void free_launch(struct launched *launch)
{
    if (launch->child)
        child_disown(launch->child);
    if (launch->stage != LAUNCH_QUEUED && !launch->patron)
        sockets_release(launch->launcher->sockets, launch->section);
    checks_free(launch);
    ports_free(launch);
    follow_free(launch);
    list_remove(&launch->turn.in_queue);
    list_remove(&launch->in_list);
    kept_close(&launch->link_fd);
    kept_close(&launch->stdin_fd);
    kept_close(&launch->stdout_fd);
    kept_close(&launch->log_fd);
    user_release(launch->user);
    spec_release(launch->section->spec);
    free(launch);
}

static void forget(struct launched *launch)
{
    struct launcher *launcher = launch->launcher;
    uint64_t number = launch->number;
    bool had_channel = launch->has_channel;
    table_remove(&launcher->launches, &number, sizeof number);
    free_launch(launch);
    if (had_channel)
        launcher->provider.close(launcher->provider.context, number);
}

static const char *explain_unreadiness(const struct launched *launch, struct exit_status status)
{
    bool has_forked = launch->section->worker.ready == READY_FORK &&
                      launch->stage == LAUNCH_STARTING && !status.signal &&
                      section_is_success(launch->section, status.code);
    return has_forked ? "it left nothing running in the background" : checks_squatter(launch);
}

void launch_report_exit(struct launched *launch, struct exit_status status)
{
    struct launcher *launcher = launch->launcher;
    struct event event = {EVENT_EXITED, launch->number, .status = status};
    bool has_channel = launch->has_channel;
    char *obstacle = limits_explain_exit(launch, status);
    event.text = obstacle ? obstacle : explain_unreadiness(launch, status);
    bool is_unexplained = !event.text && launch->stage != LAUNCH_ENDING;
    enter_stage(launch, LAUNCH_ENDING);
    if (has_channel)
        launcher->provider.exited(launcher->provider.context, event.launch);
    logs_catch_up(launcher->logs, launch_log_number(launch));
    if (is_unexplained)
        event.text = obstacle = taken_explain_exit(launch, status);
    daemon_post(launcher->daemon, &event);
    free(obstacle);
}

static void on_exited(void *context, struct exit_status status)
{
    struct launched *launch = context;
    /* What it said comes before its end: it may have been ready, or have named a successor. */
    checks_catch_up(launch);
    if (child_has_exited(launch->child) && !follow_defers_exit(launch, status))
        launch_report_exit(launch, status);
}

static void on_gone(void *context, const char *left)
{
    struct launched *launch = context;
    struct daemon *daemon = launch->launcher->daemon;
    struct buf name = {0};
    text_plain(&name, left, strlen(left));
    struct event event = {.kind = EVENT_GONE, .launch = launch->number, .text = buf_text(&name)};
    launch->child = NULL;
    logs_catch_up(launch->launcher->logs, launch_log_number(launch));
    forget(launch);
    daemon_post(daemon, &event);
    buf_free(&name);
}

static const struct child_handlers handlers = {on_exited, on_gone};

/* The core says which config a launch obeys. Returns whether that has changed. */
static bool follow_section(struct launched *launch)
{
    const struct section *section = launch_as_core_sees(launch).section;
    if (!section || section == launch->section)
        return false;
    spec_retain(section->spec);
    if (launch->section)
        spec_release(launch->section->spec);
    launch->section = section;
    return true;
}

static void start(struct turn *turn)
{
    struct launched *launch = CONTAINER_OF(turn, struct launched, turn);
    struct launcher *launcher = launch->launcher;
    struct event event = {.kind = EVENT_SPAWNED, .launch = launch->number};
    struct buf error = {0};
    follow_section(launch);
    if (!launch->patron && checks_survey(launch))
        return;
    uint64_t release = launch_as_core_sees(launch).release;
    event.release = release ? release : section_release_now(launch->section);
    char *links = NULL;
    if (launch_spawn(launch, &handlers, &error, &event.is_shortage, &links)) {
        event.pid = child_pid(launch->child);
        if (!launch->patron)
            sockets_hold(launcher->sockets, launch->section);
        enter_stage(launch, LAUNCH_STARTING);
    } else {
        event.kind = EVENT_FAILED;
        event.failure = FAILURE_SPAWN;
        event.text = buf_text(&error);
        forget(launch);
    }
    event.links = links;
    daemon_post(launcher->daemon, &event);
    free(links);
    buf_free(&error);
}

static void take_turn(struct launcher *launcher, struct turn *turn)
{
    launcher->turns_taken++;
    list_remove(&turn->in_queue);
    turn->take(turn);
}

static void on_next_turn(uv_idle_t *idle)
{
    struct launcher *launcher = idle->data;
    launcher->turns_taken = 0;
    for (size_t kind = 0; kind < TURN_KINDS; kind++) {
        struct list *queue = &launcher->queues[kind];
        while (!list_is_empty(queue) && launcher->turns_taken < TURNS_AT_A_STRETCH)
            take_turn(launcher, CONTAINER_OF(queue->next, struct turn, in_queue));
    }
    if (!launcher->turns_taken)
        uv_idle_stop(idle);
}

void launcher_queue(struct launcher *launcher, struct turn *turn, enum turn_kind kind)
{
    list_append(&launcher->queues[kind], &turn->in_queue);
    uv_idle_start(&launcher->next_turn, on_next_turn);
}

static struct launched *add_launch(struct launcher *launcher, const struct node *node,
                                   uint64_t number)
{
    struct launched *launch = xmalloc(sizeof *launch);
    *launch = (struct launched){.launcher = launcher,
                                .number = number,
                                .node = node,
                                .turn.take = start,
                                .link_fd = -1,
                                .stdin_fd = -1,
                                .stdout_fd = -1,
                                .log_fd = -1};
    struct launch_view view = tree_launch(daemon_tree(launcher->daemon), number);
    launch->patron = view.patron;
    launch->errand = view.errand;
    list_init(&launch->in_list);
    list_init(&launch->turn.in_queue);
    follow_section(launch);
    table_put(&launcher->launches, &launch->number, sizeof launch->number, launch);
    return launch;
}

static void order_spawn(struct launcher *launcher, const struct node *node, uint64_t number)
{
    struct launched *launch = add_launch(launcher, node, number);
    launcher_queue(launcher, &launch->turn, TURN_SPAWN);
    if (launcher->turns_taken < TURNS_AT_A_STRETCH)
        take_turn(launcher, &launch->turn);
}

static void adopt_channel(struct launched *launch, bool has_exited)
{
    const struct channel_provider *provider = &launch->launcher->provider;
    if (launch->section->protocol == PROTOCOL_NONE || !provider->open || launch->patron)
        return;
    launch->has_channel =
        provider->adopt && provider->adopt(provider->context, launch->node, launch->number);
    if (!launch->has_channel && !has_exited)
        daemon_post(launch->launcher->daemon,
                    &(struct event){.kind = EVENT_CUT_OFF, .launch = launch->number});
}

static void adopt(struct launcher *launcher, const struct node *node, uint64_t number)
{
    struct launch_view view = tree_launch(daemon_tree(launcher->daemon), number);
    struct kept_child kept = kept_take_child(number);
    if (!kept.pid)
        children_clear_away(launcher->children, node->name, number);
    if (!kept.pid && !view.pid && !view.has_exited) {
        order_spawn(launcher, node, number);
    } else if (!kept.pid) {
        /* It was released, which the core had yet to hear. The first event is then ignored. */
        daemon_post(launcher->daemon,
                    &(struct event){EVENT_EXITED, number, .status.signal = SIGKILL});
        daemon_post(launcher->daemon, &(struct event){.kind = EVENT_GONE, .launch = number});
    } else {
        struct launched *launch = add_launch(launcher, node, number);
        launch->child =
            child_adopt(launcher->children, kept, node->name, view.has_exited, &handlers, launch);
        launch_adopt(launch, view.awaits_readiness);
        if (!launch->patron)
            sockets_hold(launcher->sockets, launch->section);
        enter_stage(launch, view.has_exited ? LAUNCH_ENDING : LAUNCH_STARTING);
        if (!view.pid && !view.has_exited)
            daemon_post(launcher->daemon, &(struct event){EVENT_SPAWNED, number, .pid = kept.pid});
        if (kept.main != kept.pid && !view.has_exited)
            follow_announce(launch);
        adopt_channel(launch, view.has_exited);
    }
}

static void tell_exit(struct launched *launch, const char *text)
{
    if (launch->link_fd < 0)
        return;
    /* The line is shorter than PIPE_BUF, so it is written whole or not at all. */
    struct iovec line[] = {{"exit ", 5}, {(char *)text, strlen(text)}, {"\n", 1}};
    if (writev(launch->link_fd, line, COUNT_OF(line)) >= 0)
        return;
    bool is_full = errno == EAGAIN;
    kept_close(&launch->link_fd);
    if (is_full)
        launch_fail(launch, FAILURE_LINK_PIPE,
                    "its link pipe is full; it must read $COPPICE_LINK_FD");
}

static void follow_reload(struct launcher *launcher, const struct node *node)
{
    const uint64_t numbers[] = {node_launch(node).number, node_spare_launch(node).number};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct launched *launch = launch_find(launcher, numbers[i]);
        if (launch && launch->stage != LAUNCH_QUEUED && follow_section(launch))
            update_watches(launch);
    }
}

/* A shell passes no signal on, so its group gets them until it has given way to its program. */
static bool is_still_shell(const struct launched *launch)
{
    char name[16];
    return launch->section->worker.is_shell && !launch->patron &&
           child_main_pid(launch->child) == child_pid(launch->child) &&
           (!proc_read_text(child_pid(launch->child), "comm", name, sizeof name) ||
            !strcmp(name, "sh\n"));
}

static void carry_out(struct launched *launch, const struct effect *effect)
{
    switch (effect->kind) {
    case EFFECT_PROVING:
        enter_stage(launch, LAUNCH_SERVING);
        break;
    case EFFECT_SERVING:
        enter_stage(launch, LAUNCH_SERVING);
        ports_update(launch);
        break;
    case EFFECT_DRAIN:
        /* A routee's checks go on, since its job may hang. */
        enter_stage(launch, launch->has_channel ? LAUNCH_SERVING : LAUNCH_ENDING);
        if (!ports_drain(launch) && !launch->has_channel && launch->stdout_fd < 0)
            daemon_post(launch->launcher->daemon,
                        &(struct event){.kind = EVENT_DRAINED, .launch = launch->number});
        break;
    case EFFECT_TERMINATE:
        follow_catch_up(launch);
        (effect->is_reminder ? child_note_terminated : child_terminate)(
            launch->child, effect->signal,
            effect->signal && (launch->patron || is_still_shell(launch) ||
                               launch->node->section->worker.stop_group));
        enter_stage(launch, LAUNCH_ENDING);
        break;
    case EFFECT_KILL:
        child_kill(launch->child);
        enter_stage(launch, LAUNCH_ENDING);
        break;
    case EFFECT_SWEEP:
        child_sweep(launch->child, effect->signal, !node_is_wanted(effect->node));
        break;
    case EFFECT_ABANDON:
        notice("%s (pid %d), or something that it started, survived SIGKILL; passing over it",
               effect->node->name, child_pid(launch->child));
        forget(launch);
        break;
    case EFFECT_TELL_EXIT:
        tell_exit(launch, effect->text);
        break;
    case EFFECT_SPAWN:
    case EFFECT_RUN:
    case EFFECT_SIGNAL:
    case EFFECT_ERRAND:
    case EFFECT_ADOPT:
    case EFFECT_ADDED:
    case EFFECT_UPDATED:
    case EFFECT_REMOVED:
    case EFFECT_STATE:
    case EFFECT_SPAWNED:
    case EFFECT_ENDED:
    case EFFECT_LEFT:
    case EFFECT_SKIPPED:
    case EFFECT_OUTLOOK:
    case EFFECT_AWAITED:
    case EFFECT_OUTCOME:
    case EFFECT_EXIT:
        break;
    }
}

static void send_reload_signal(struct launcher *launcher, const struct effect *effect)
{
    uint64_t patron = tree_launch(daemon_tree(launcher->daemon), effect->launch).patron;
    int error = launcher_signal(launcher, patron, effect->signal);
    if (error)
        daemon_post(launcher->daemon,
                    &(struct event){EVENT_FAILED, effect->launch, .failure = FAILURE_SPAWN,
                                    .text = strerror(-error)});
}

static void on_effect(void *context, const struct effect *effect)
{
    struct launcher *launcher = context;
    struct launched *launch;
    if (effect->kind == EFFECT_SPAWN || effect->kind == EFFECT_RUN)
        order_spawn(launcher, effect->node, effect->launch);
    else if (effect->kind == EFFECT_SIGNAL)
        send_reload_signal(launcher, effect);
    else if (effect->kind == EFFECT_ADOPT)
        adopt(launcher, effect->node, effect->launch);
    else if (effect->kind == EFFECT_UPDATED)
        follow_reload(launcher, effect->node);
    else if ((launch = launch_find(launcher, effect->launch)) && launch->child)
        carry_out(launch, effect);
}

struct launcher *launcher_open(struct daemon *daemon, struct children *children, struct logs *logs,
                               struct sockets *sockets, const char *socket_path)
{
    struct launcher *launcher = xmalloc(sizeof *launcher);
    *launcher = (struct launcher){.daemon = daemon,
                                  .children = children,
                                  .logs = logs,
                                  .sockets = sockets,
                                  .demands = demands_open(daemon, sockets),
                                  .socket_path = socket_path};
    for (size_t kind = 0; kind < TURN_KINDS; kind++)
        list_init(&launcher->queues[kind]);
    list_init(&launcher->weighed);
    uv_idle_init(daemon_loop(daemon), &launcher->next_turn);
    launcher->next_turn.data = launcher;
    daemon_subscribe(daemon, on_effect, launcher);
    return launcher;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void launcher_close(struct launcher *launcher)
{
    size_t cursor = 0;
    for (struct launched *launch; (launch = table_next(&launcher->launches, &cursor));)
        free_launch(launch);
    table_free(&launcher->launches);
    table_free(&launcher->services);
    users_clear(&launcher->users);
    demands_close(launcher->demands);
    memory_watch_close(launcher);
    uv_close((uv_handle_t *)&launcher->next_turn, on_closed);
}

int launcher_signal(struct launcher *launcher, uint64_t number, int signal)
{
    struct launched *launch = launch_find(launcher, number);
    if (!launch || !launch->child)
        return -ESRCH;
    follow_catch_up(launch);
    return child_signal(launch->child, signal, is_still_shell(launch));
}

int launcher_first_pid(const struct launcher *launcher, uint64_t number)
{
    const struct launched *launch = launch_find(launcher, number);
    return launch && launch->child ? child_pid(launch->child) : 0;
}

struct launch_pipes launcher_pipes(const struct launcher *launcher, uint64_t number)
{
    const struct launched *launch = launch_find(launcher, number);
    return launch ? (struct launch_pipes){launch->stdin_fd, launch->stdout_fd, launch->log_fd}
                  : (struct launch_pipes){-1, -1, -1};
}

void launcher_list_strays(const struct launcher *launcher, process_list *strays)
{
    children_list_strays(launcher->children, strays);
}

void launcher_provide_channels(struct launcher *launcher, const struct channel_provider *provider)
{
    launcher->provider = *provider;
}
