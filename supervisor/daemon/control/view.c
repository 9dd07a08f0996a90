/* The verbs that let people look into a tree: usage and forecast. */
#include "core/forecast.h"
#include "daemon/control/describe.h"
#include "daemon/control/meter.h"
#include "daemon/log/logs.h"

/* ---- usage ---- */

struct survey {
    struct responder responder;
    struct meter_waiter waiter;
    size_t next; /* in the selection */
};

static void put_usage(json_t *item, struct usage usage)
{
    put_value(item, "cpu_seconds", json_real((double)usage.cpu_us / 1e6));
    put_number(item, "memory_bytes", usage.memory_bytes);
    put_number(item, "processes", usage.processes);
}

static void produce_usage(void *state)
{
    struct survey *survey = state;
    struct responder *responder = &survey->responder;
    if (survey->next == responder->selection.names.count) {
        request_finish(responder->request, NULL);
        return;
    }
    const struct node *node = tree_find(control_tree(responder->control),
                                        responder->selection.names.items[survey->next++]);
    if (!node)
        return;
    json_t *item = new_item("usage");
    put_text(item, "name", node->name);
    put_usage(item, meter_read(responder->control->meter, node));
    struct log_stats log = logs_stats(responder->control->logs, node->name);
    put_number(item, "log_waiting_bytes", log.waiting_bytes);
    put_number(item, "log_dropped_bytes", log.dropped_bytes);
    request_send(responder->request, item);
}

static void on_measured(struct meter_waiter *waiter, uint64_t taken_at, struct usage own)
{
    struct survey *survey = CONTAINER_OF(waiter, struct survey, waiter);
    json_t *item = new_item("sample");
    put_number(item, "clock_ms", taken_at);
    put_usage(item, own);
    request_send(survey->responder.request, item);
    request_stream(survey->responder.request, produce_usage);
}

static void stop_waiting(struct responder *responder)
{
    list_remove(&CONTAINER_OF(responder, struct survey, responder)->waiter.entry);
}

void serve_usage(void *context, struct request *request)
{
    struct control *control = context;
    struct survey *survey =
        responder_names(control, request, sizeof *survey, SELECT_NODES_AND_ROUTERS);
    if (!survey)
        return;
    selection_expand(&survey->responder.selection, control_tree(control), SELECT_WORKERS_BELOW);
    survey->waiter.on_measured = on_measured;
    survey->responder.on_release = stop_waiting;
    meter_measure(control->meter, &survey->waiter);
}

/* ---- forecast ---- */

struct telling {
    struct responder responder;
    forecast steps;
    size_t next;
};

static void produce_step(void *state)
{
    struct telling *telling = state;
    const struct forecast_step *step = &telling->steps.items[telling->next++];
    json_t *item = new_item(forecast_kind_name(step->kind));
    put_text(item, "name",
             *step->name ? step->name : tree_spec(control_tree(telling->responder.control))->name);
    put_text(item, "reason", step->reason);
    put_number(item, "after_ms", step->after_ms);
    request_send(telling->responder.request, item);
    if (telling->next == telling->steps.count)
        request_finish(telling->responder.request, NULL);
}

static void free_steps(struct responder *responder)
{
    forecast_free(&CONTAINER_OF(responder, struct telling, responder)->steps);
}

void serve_forecast(void *context, struct request *request)
{
    struct control *control = context;
    struct telling *telling = responder_names(control, request, sizeof *telling, SELECT_NODES);
    if (!telling)
        return;
    telling->responder.on_release = free_steps;
    const struct selection *named = &telling->responder.selection;
    const struct tree *tree = control_tree(control);
    const struct node *node = tree_find(tree, named->names.items[0]), *worker = node;
    while (worker && worker->kind != NODE_WORKER)
        worker = node_next(worker, node);

    if (named->names.count > 1 || !worker || worker != node)
        request_fail(request, OUTCOME_USAGE, "only a process can die, so name one worker%s%s",
                     worker ? ", such as " : "", worker ? worker->name : "");
    else if (!forecast_death(tree, node->name, daemon_now(control->daemon), &telling->steps))
        request_fail(request, OUTCOME_FAILED,
                     "%s cannot die now, as its state is %s; without --if-dies, `why` says more",
                     node->name, state_name(node->state));
    else
        request_stream(request, produce_step);
}
