/* The verbs that reach main processes directly: pid and signal. */
#include "base/signals.h"
#include "daemon/control/describe.h"
#include "daemon/launch/launcher.h"

/* Selects the workers under the names, or fails the request if none of them has a process. */
static bool select_processes(struct request *request, const struct tree *tree,
                             struct selection *selection)
{
    if (!request_has_names(request) || !select_names(request, tree, SELECT_NODES, selection))
        return false;
    const struct node *first = tree_find(tree, selection->names.items[0]);
    bool is_one_worker = selection->names.count == 1 && first->kind == NODE_WORKER;
    selection_expand(selection, tree, SELECT_WORKERS_BELOW);
    VEC_EACH (name, &selection->names) {
        if (node_launch(tree_find(tree, *name)).pid)
            return true;
    }
    if (is_one_worker)
        request_fail(request, OUTCOME_FAILED, "%s has no process; its state is %s", first->name,
                     state_name(first->state));
    else
        request_fail(request, OUTCOME_FAILED, "none of them has a process");
    selection_free(selection);
    return false;
}

/* Lists each worker with its pid, after sending it `signal` unless that is 0. */
static void serve_processes(struct control *control, struct request *request, int signal)
{
    struct selection selection = {0};
    if (!select_processes(request, control_tree(control), &selection))
        return;
    const char *unreached = NULL;
    int failure = 0;
    VEC_EACH (name, &selection.names) {
        const struct node *node = tree_find(control_tree(control), *name);
        struct launch_view launch = node_launch(node);
        int result =
            launch.pid && signal ? launcher_signal(control->launcher, launch.number, signal) : 0;
        if (result < 0) {
            unreached = *name;
            failure = -result;
            continue;
        }
        request_send(request, describe_briefly(node));
    }
    if (unreached)
        request_fail(request, OUTCOME_FAILED, "cannot signal %s: %s", unreached, strerror(failure));
    else
        request_finish(request, NULL);
    selection_free(&selection);
}

void serve_pid(void *context, struct request *request)
{
    struct control *control = context;
    if (json_array_size(json_object_get(request_body(request), "names"))) {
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
