/* The verbs that reach main processes directly: pid and signal. */
#include "base/signals.h"
#include "daemon/control/describe.h"
#include "daemon/launch/launcher.h"

/* Past this, a message names no more workers. */
enum { FAILURE_BYTES = 1000 };

static bool has_process(const struct node *top)
{
    for (const struct node *node = top; node; node = node_next(node, top)) {
        if (node->kind == NODE_WORKER && node_launch(node).pid)
            return true;
    }
    return false;
}

/* Each name must stand for a process, though a group or a pattern need not have all of its own. */
static void explain_absence(const struct tree *tree, const char *name, struct buf *out)
{
    struct selection matches = {0};
    select_name(&matches, tree, SELECT_NODES, name);
    bool is_found = false;
    VEC_EACH (match, &matches.names)
        is_found = is_found || has_process(tree_find(tree, *match));
    if (!is_found) {
        const struct node *first = tree_find(tree, matches.names.items[0]);
        buf_puts(out, out->length ? ", and " : "");
        if (matches.names.count == 1 && first->kind == NODE_WORKER)
            buf_printf(out, "%s has no process; its state is %s", first->name,
                       state_name(first->state));
        else
            buf_printf(out, "nothing in %.200s has a process", name);
    }
    selection_free(&matches);
}

/* Lists each worker with its pid, after sending it `signal` unless that is 0. */
static void serve_processes(struct control *control, struct request *request, int signal)
{
    const struct tree *tree = control_tree(control);
    struct selection selection = {0};
    if (!request_has_names(request) || !select_names(request, tree, SELECT_NODES, &selection))
        return;
    struct buf failure = {0};
    const json_t *names = request_names(request);
    for (size_t i = 0; i < json_array_size(names) && failure.length < FAILURE_BYTES; i++)
        explain_absence(tree, json_string_value(json_array_get(names, i)), &failure);

    selection_expand(&selection, tree, SELECT_WORKERS_BELOW);
    VEC_EACH (name, &selection.names) {
        const struct node *node = tree_find(tree, *name);
        struct launch_view launch = node_launch(node);
        int result =
            launch.pid && signal ? launcher_signal(control->launcher, launch.number, signal) : 0;
        if (result == 0 && launch.pid && signal)
            daemon_post(control->daemon, &(struct event){.kind = EVENT_SIGNALLED,
                                                         .launch = launch.number,
                                                         .status.signal = signal});
        if (result == 0)
            request_send(request, describe_briefly(node));
        else if (failure.length < FAILURE_BYTES)
            buf_printf(&failure, "%scannot signal %s: %s", failure.length ? ", and " : "", *name,
                       strerror(-result));
    }
    if (failure.length)
        request_fail(request, OUTCOME_FAILED, "%s", buf_text(&failure));
    else
        request_finish(request, NULL);
    buf_free(&failure);
    selection_free(&selection);
}

void serve_pid(void *context, struct request *request)
{
    struct control *control = context;
    if (json_array_size(request_names(request))) {
        serve_processes(control, request, 0);
        return;
    }
    json_t *item = new_item("daemon");
    put_pid(item, "pid", daemon_pid(control->daemon));
    request_send(request, item);
    request_finish(request, NULL);
}

void serve_signal(void *context, struct request *request)
{
    const char *name = request_text(request, "signal");
    int signal = name ? signal_from_name(name) : 0;
    if (signal)
        serve_processes(context, request, signal);
    else
        request_fail(request, OUTCOME_USAGE, "\"%.32s\" is no signal; try HUP, TERM or a number",
                     name ? name : "");
}
