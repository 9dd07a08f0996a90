/* The verbs that the core carries out: start, stop, restart, reload_program and shutdown. */
#include <unistd.h>

#include "daemon/control/describe.h"
#include "wire/client.h"

struct pending_command {
    struct responder responder;
    uint64_t id;
    json_t *killed; /* for each selected name, the workers that outlasted stop_timeout */
    char *survivor; /* a worker that outlasted even SIGKILL */
};

/* A group is `running` even with no member up, so that word alone would mislead. */
static void count_down(const struct node *group, json_t *item)
{
    size_t total = 0, down = 0;
    for (const struct node *node = group; node; node = node_next(node, group)) {
        total += node->kind == NODE_WORKER;
        down += node_is_down(node);
    }
    put_number(item, "total", total);
    put_number(item, "down", down);
}

static void send_states(const struct pending_command *pending)
{
    const struct responder *responder = &pending->responder;
    VEC_EACH (name, &responder->selection.names) {
        const struct node *node = tree_find(control_tree(responder->control), *name);
        if (!node)
            continue;
        json_t *item = describe_briefly(node), *killed = json_object_get(pending->killed, *name);
        if (node->kind != NODE_WORKER && node->state == STATE_RUNNING)
            count_down(node, item);
        if (killed)
            json_object_set(item, "killed", killed);
        request_send(responder->request, item);
    }
}

static void add_killed(struct pending_command *pending, const char *name, const struct node *worker)
{
    if (!selection_has(&pending->responder.selection, name))
        return;
    if (!json_object_get(pending->killed, name))
        json_object_set_new(pending->killed, name, json_array());
    json_array_append_new(json_object_get(pending->killed, name), json_string(worker->name));
}

static bool is_selected(const struct pending_command *pending, const struct node *node)
{
    const struct selection *selection = &pending->responder.selection;
    return selection_has(selection, "") || selection_covers(selection, node);
}

static void note_force(struct pending_command *pending, const struct effect *effect)
{
    const struct node *worker = effect->node;
    if (effect->kind == EFFECT_KILL && effect->text) {
        for (const struct node *node = worker; node; node = node->parent)
            add_killed(pending, node->name, worker);
    } else if (effect->kind == EFFECT_ABANDON && !pending->survivor &&
               is_selected(pending, worker)) {
        pending->survivor = xstrdup(worker->name);
    } else if (effect->kind == EFFECT_ENDED && effect->end->was_overdue &&
               !is_selected(pending, worker)) {
        /* It may have been stopped because it requires one that was named. */
        const struct cause *first = effect->end->cause;
        while (first->because)
            first = first->because;
        if (first->kind == CAUSE_OPERATOR)
            add_killed(pending, first->subject, worker);
    }
}

static bool fail_for_survivor(struct pending_command *pending)
{
    if (!pending->survivor)
        return false;
    request_fail(pending->responder.request, OUTCOME_FAILED,
                 "a process of %s survived SIGKILL, and is still there", pending->survivor);
    return true;
}

static void report_outcome(struct pending_command *pending, const struct effect *effect)
{
    struct responder *responder = &pending->responder;
    if (effect->ok && fail_for_survivor(pending))
        return;
    if (effect->ok) {
        send_states(pending);
        request_finish(responder->request, NULL);
        return;
    }
    json_t *result = json_object();
    put_number(result, "code", OUTCOME_FAILED);
    put_text(result, "error", effect->text);
    if (effect->node) {
        put_text(result, "name", effect->node->name);
        put_value(result, "lines",
                  describe_lines(responder->control, effect->node->name, effect->launch));
    }
    request_finish(responder->request, result);
}

static void on_command_effect(struct responder *responder, const struct effect *effect)
{
    struct pending_command *pending = CONTAINER_OF(responder, struct pending_command, responder);
    note_force(pending, effect);
    /* A reload selects nothing. */
    if (effect->kind == EFFECT_AWAITED &&
        (responder->selection.names.count == 0 || is_selected(pending, effect->node))) {
        json_t *item = new_item("waiting");
        put_text(item, "name", effect->node->name);
        put_text(item, "text", effect->text);
        request_send(responder->request, item);
    }
    if (effect->kind == EFFECT_OUTCOME && effect->command == pending->id)
        report_outcome(pending, effect);
}

static void on_command_release(struct responder *responder)
{
    struct pending_command *pending = CONTAINER_OF(responder, struct pending_command, responder);
    json_decref(pending->killed);
    free(pending->survivor);
}

static struct pending_command *begin_command(struct control *control, struct request *request)
{
    struct pending_command *pending = responder_begin(control, request, sizeof *pending);
    pending->killed = json_object();
    pending->responder.on_release = on_command_release;
    return pending;
}

/* A request goes over to the next supervisor, so each takes its command's progress along. */
void commands_pack(void *context, struct buf *records)
{
    (void)records;
    struct control *control = context;
    LIST_EACH (entry, &control->responders) {
        struct responder *responder = CONTAINER_OF(entry, struct responder, entry);
        if (responder->on_effect != on_command_effect)
            continue;
        struct pending_command *pending =
            CONTAINER_OF(responder, struct pending_command, responder);
        awaited_names names = {0};
        struct headway progress = tree_headway(control_tree(control), pending->id, &names);
        json_t *awaited = json_array();
        VEC_EACH (name, &names)
            json_array_append_new(awaited, json_string(*name));
        VEC_FREE(&names);
        json_object_set_new(request_body(responder->request), "progress",
                            json_pack("{sI sI so sO ss*}", "began_step",
                                      (json_int_t)progress.began_step, "stopping",
                                      (json_int_t)progress.stopping, "awaited", awaited, "killed",
                                      pending->killed, "survivor", pending->survivor));
    }
}

static struct headway unpack_progress(struct pending_command *pending, awaited_names *names)
{
    const json_t *progress = json_object_get(request_body(pending->responder.request), "progress");
    const json_t *awaited = json_object_get(progress, "awaited");
    const char *survivor = json_string_value(json_object_get(progress, "survivor"));
    for (size_t i = 0; i < json_array_size(awaited); i++)
        VEC_PUSH(names, json_string_value(json_array_get(awaited, i)));
    json_object_update(pending->killed, json_object_get(progress, "killed"));
    pending->survivor = survivor ? xstrdup(survivor) : NULL;
    return (struct headway){(uint64_t)reply_number(progress, "began_step"),
                            (size_t)reply_number(progress, "stopping")};
}

void control_run_command(struct control *control, struct request *request, struct command command)
{
    struct pending_command *pending = begin_command(control, request);
    struct daemon *daemon = control->daemon;
    bool waits = !request_flag(request, "no_wait");
    command.id = pending->id = command.id ? command.id : daemon_command_id(daemon);
    pending->responder.on_effect = on_command_effect;
    for (size_t i = 0; i < command.name_count; i++)
        selection_add(&pending->responder.selection, command.names[i]);
    if (command_only_waits(command.verb))
        request_let_resume(request);
    awaited_names awaited = {0};
    if (request_is_resumed(request)) {
        command.resumed = unpack_progress(pending, &awaited);
        command.names = awaited.items;
        command.name_count = awaited.count;
    }
    /* The outcome may come, and free `pending`, before this returns. */
    daemon_post(daemon, &(struct event){.kind = EVENT_COMMAND, .command = command});
    VEC_FREE(&awaited);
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

void serve_reload_program(void *context, struct request *request)
{
    serve_command(context, request, COMMAND_REFRESH);
}

static void on_exit_effect(struct responder *responder, const struct effect *effect)
{
    struct pending_command *pending = CONTAINER_OF(responder, struct pending_command, responder);
    note_force(pending, effect);
    if (effect->kind == EFFECT_EXIT && !fail_for_survivor(pending))
        request_finish(responder->request,
                       json_pack("{si sO*}", "exit_code", effect->exit_code, "killed",
                                 json_object_get(pending->killed, "")));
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
        struct responder *responder = &begin_command(control, request)->responder;
        selection_add(&responder->selection, "");
        responder->on_effect = on_exit_effect;
    }
    daemon_post(control->daemon, &(struct event){.kind = EVENT_SHUTDOWN,
                                                 .text = "an operator asked for a shutdown"});
}
