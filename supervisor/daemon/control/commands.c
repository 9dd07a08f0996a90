/* The verbs that the core carries out: start, stop, restart and shutdown. */
#include <unistd.h>

#include "daemon/control/describe.h"

struct command_watch {
    struct watch watch;
    uint64_t id;
};

static void send_states(const struct watch *watch)
{
    VEC_EACH (name, &watch->selection.names) {
        const struct node *node = tree_find(control_tree(watch->control), *name);
        if (node)
            request_send(watch->request, describe_briefly(node));
    }
}

static void on_outcome(struct watch *watch, const struct effect *effect)
{
    const struct command_watch *pending = CONTAINER_OF(watch, struct command_watch, watch);
    if (effect->kind != EFFECT_OUTCOME || effect->command != pending->id)
        return;
    if (effect->ok) {
        send_states(watch);
        request_finish(watch->request, NULL);
        return;
    }
    json_t *result = json_object();
    put_number(result, "code", OUTCOME_FAILED);
    put_text(result, "error", effect->text);
    if (effect->node) {
        put_text(result, "name", effect->node->name);
        put_value(result, "lines",
                  describe_lines(watch->control, effect->node->name, effect->launch));
    }
    request_finish(watch->request, result);
}

void control_run_command(struct control *control, struct request *request, struct command command)
{
    struct command_watch *pending = watch_begin(control, request, sizeof *pending);
    struct daemon *daemon = control->daemon;
    bool waits = !request_flag(request, "no_wait");
    command.id = pending->id = command.id ? command.id : daemon_command_id(daemon);
    pending->watch.on_effect = on_outcome;
    for (size_t i = 0; i < command.name_count; i++)
        selection_add(&pending->watch.selection, command.names[i]);
    /* The outcome may come, and free `pending`, before this returns. */
    daemon_post(daemon, &(struct event){.kind = EVENT_COMMAND, .command = command});
    if (!waits && request_is_open(request))
        request_finish(request, NULL);
}

static void serve_command(struct control *control, struct request *request, enum command_verb verb)
{
    struct selection selection = {0};
    if (!request_has_names(request) ||
        !select_names(request, control_tree(control), SELECT_NODES, &selection))
        return;
    control_run_command(control, request,
                        (struct command){.verb = verb,
                                         .names = (const char *const *)selection.names.items,
                                         .name_count = selection.names.count});
    selection_free(&selection);
}

void serve_start(void *context, struct request *request)
{
    serve_command(context, request, COMMAND_START);
}

void serve_stop(void *context, struct request *request)
{
    serve_command(context, request, COMMAND_STOP);
}

void serve_restart(void *context, struct request *request)
{
    serve_command(context, request,
                  request_flag(request, "rolling") ? COMMAND_ROLL : COMMAND_RESTART);
}

static void on_exit_effect(struct watch *watch, const struct effect *effect)
{
    if (effect->kind == EFFECT_EXIT)
        request_finish(watch->request, json_pack("{si}", "exit_code", effect->exit_code));
}

void serve_shutdown(void *context, struct request *request)
{
    struct control *control = context;
    /* Coppice's own processes outlive any answer, so the client watches for their end. */
    json_t *item = new_item("daemon");
    put_pid(item, "pid", daemon_pid(control->daemon));
    put_pid(item, "server_pid", getpid());
    request_send(request, item);
    if (request_flag(request, "no_wait")) {
        request_finish(request, NULL);
    } else {
        struct watch *watch = watch_begin(control, request, sizeof *watch);
        watch->on_effect = on_exit_effect;
    }
    daemon_post(control->daemon, &(struct event){.kind = EVENT_SHUTDOWN,
                                                 .text = "an operator asked for a shutdown"});
}
