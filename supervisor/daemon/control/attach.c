/*
 * `attach`: one worker's output as it was written, through its restarts. The client asks `pipes`
 * for each launch's input, so what it types never passes through here.
 */
#include "base/signals.h"
#include "core/history.h"
#include "daemon/control/verbs.h"
#include "daemon/launch/launcher.h"
#include "daemon/log/lines.h"

enum { RECENT_LINES_MAX = 1000 };

struct visitor {
    struct responder responder;
    uint64_t launch; /* that it attends, or 0 */
};

static void on_effect(struct responder *responder, const struct effect *effect);

static const char *worker_of(const struct responder *responder)
{
    return responder->selection.names.items[0];
}

static void send_output(struct request *request, struct bytes bytes, bool is_from_terminal)
{
    json_t *item = new_item("output");
    put_base64(item, "bytes", bytes);
    put_flag(item, "terminal", is_from_terminal);
    request_send(request, item);
}

static bool on_output(void *context, const char *name, struct bytes bytes, bool is_from_terminal)
{
    struct control *control = context;
    bool is_seen = false;
    LIST_EACH (entry, &control->responders) {
        struct responder *responder = CONTAINER_OF(entry, struct responder, entry);
        if (responder->on_effect != on_effect || strcmp(worker_of(responder), name) != 0)
            continue;
        if (request_room(responder->request))
            send_output(responder->request, bytes, is_from_terminal);
        else
            request_skip(responder->request, bytes.size);
        is_seen |= request_flag(responder->request, "terminal");
    }
    return is_seen;
}

static void add_line(void *text, const struct log_line *line)
{
    if (line->is_unfinished)
        return;
    line_display(text, line, true);
    buf_putc(text, '\n');
}

/* As text alone: a question to the terminal would be answered again, into the worker's input. */
static void send_recent(struct visitor *visitor, int64_t lines)
{
    struct logs *logs = visitor->responder.control->logs;
    const char *name = worker_of(&visitor->responder);
    struct buf text = {0};
    logs_recent(logs, &name, 1, lines < RECENT_LINES_MAX ? (size_t)lines : RECENT_LINES_MAX,
                add_line, &text);
    logs_prompt(logs, visitor->launch, &text);
    send_output(visitor->responder.request, bytes_in(&text), false);
    buf_free(&text);
}

/* A full screen has no recent lines. The program draws it again when the client gives its size. */
static void catch_up(struct visitor *visitor, int64_t lines)
{
    struct request *request = visitor->responder.request;
    struct terminal_modes modes = {0};
    if (request_flag(request, "terminal"))
        modes = logs_terminal_modes(visitor->responder.control->logs, visitor->launch);
    if (!terminal_modes_on_other_screen(&modes))
        send_recent(visitor, lines);
    struct buf codes = {0};
    terminal_modes_enter(&modes, &codes);
    if (codes.length)
        send_output(request, bytes_in(&codes), true);
    buf_free(&codes);
}

static void attend(struct visitor *visitor, uint64_t launch)
{
    struct launcher *launcher = visitor->responder.control->launcher;
    launcher_attend(launcher, visitor->launch, false);
    visitor->launch = launch;
    launcher_attend(launcher, launch, true);
}

static void follow(struct visitor *visitor, const struct node *node)
{
    struct launch_view launch = node_launch(node);
    if (!launch.pid || launch.number == visitor->launch)
        return;
    attend(visitor, launch.number);
    json_t *item = new_item("launch");
    put_text(item, "name", node->name);
    put_number(item, "launch", launch.number);
    request_send(visitor->responder.request, item);
}

static void tell_of_end(struct request *request, const struct end *end)
{
    json_t *item = new_item("ended");
    put_number(item, "launch", end->launch);
    put_number(item, "code", (uint64_t)end->status.code);
    put_text(item, "signal", end->status.signal ? signal_name(end->status.signal) : NULL);
    request_send(request, item);
}

static bool is_over(const struct node *node)
{
    return !node_launch(node).number && !node_is_wanted(node);
}

static void on_effect(struct responder *responder, const struct effect *effect)
{
    struct visitor *visitor = CONTAINER_OF(responder, struct visitor, responder);
    const struct node *node = effect->node;
    bool is_about_it = node && !strcmp(node->name, worker_of(responder));
    if (is_about_it && effect->kind == EFFECT_ENDED && effect->end->launch == visitor->launch)
        tell_of_end(responder->request, effect->end);
    if (effect->kind == EFFECT_EXIT ||
        (is_about_it &&
         (effect->kind == EFFECT_REMOVED || (effect->kind == EFFECT_STATE && is_over(node)))))
        request_finish(responder->request, NULL);
    else if (is_about_it)
        follow(visitor, node);
}

static void on_release(struct responder *responder)
{
    struct control *control = responder->control;
    attend(CONTAINER_OF(responder, struct visitor, responder), 0);
    LIST_EACH (entry, &control->responders)
        if (CONTAINER_OF(entry, struct responder, entry)->on_effect == on_effect)
            return;
    logs_overhear(control->logs, NULL, NULL);
}

/* Null if it has failed the request. */
static const struct node *choose_worker(struct responder *responder)
{
    const struct tree *tree = control_tree(responder->control);
    struct request *request = responder->request;
    selection_expand(&responder->selection, tree, SELECT_WORKERS_BELOW);
    size_t count = responder->selection.names.count;
    const struct node *node = count ? tree_find(tree, worker_of(responder)) : NULL;
    if (count != 1)
        request_fail(request, OUTCOME_USAGE, "that stands for %zu workers; name one%s%s", count,
                     node ? ", such as " : "", node ? node->name : "");
    else if (!section_takes_typing(node->section))
        request_fail(request, OUTCOME_FAILED, "%s takes no typing; %s", node->name,
                     node->section->worker.has_terminal || node->section->worker.input == INPUT_OPEN
                         ? "its stdin has another use"
                         : "set `tty = true` or `stdin = open`, and reload");
    else if (is_over(node))
        request_fail(request, OUTCOME_FAILED, "%s is %s; start it first", node->name,
                     state_name(node->state));
    else
        return node;
    return NULL;
}

void serve_attach(void *context, struct request *request)
{
    struct control *control = context;
    struct visitor *visitor = responder_names(control, request, sizeof *visitor, SELECT_NODES);
    const struct node *node = visitor ? choose_worker(&visitor->responder) : NULL;
    if (!node || !request_may_linger(request))
        return;
    visitor->responder.on_effect = on_effect;
    visitor->responder.on_release = on_release;
    logs_overhear(control->logs, on_output, control);
    json_t *item = new_item("attached");
    put_text(item, "name", node->name);
    put_text(item, "state", state_name(node->state));
    request_send(request, item);
    follow(visitor, node);
    int64_t lines = request_number(request, "lines", 0);
    if (lines > 0 && !request_is_resumed(request))
        catch_up(visitor, lines);
}
