/* The two verbs by which a front follows its processes, and what `status` says of their requests.
 */
#include <inttypes.h>

#include "base/text.h"
#include "daemon/control/verbs.h"
#include "daemon/launch/ports.h"
#include "spec/keys.h"

/* ---- Verbs ---- */

struct front_client {
    struct responder responder;
    struct list entry;
    const char *name; /* in the request's body */
};

static void produce_orders(void *state)
{
    const struct front_client *client = state;
    process_orders orders = {0};
    ports_list_orders(client->responder.control->launcher, client->name, &orders);
    json_t *item = new_item("processes"), *processes = json_array();
    VEC_EACH (order, &orders)
        json_array_append_new(
            processes, json_pack("{sI si sb sb}", "launch", (json_int_t)order->launch, "port",
                                 order->port, "open", order->is_open, "ending", order->is_ending));
    VEC_FREE(&orders);
    put_value(item, "processes", processes);
    request_send(client->responder.request, item);
    request_stream(client->responder.request, NULL);
}

static void on_orders(void *context, const char *name)
{
    struct control *control = context;
    LIST_EACH (entry, &control->fronts) {
        const struct front_client *client = CONTAINER_OF(entry, struct front_client, entry);
        if (!strcmp(client->name, name))
            request_stream(client->responder.request, produce_orders);
    }
}

static void release_client(struct responder *responder)
{
    struct control *control = responder->control;
    list_remove(&CONTAINER_OF(responder, struct front_client, responder)->entry);
    if (list_is_empty(&control->fronts))
        ports_watch(control->launcher, NULL, NULL);
}

static const char *name_in(struct request *request)
{
    const char *name = request_text(request, "name");
    if (!name)
        request_fail(request, OUTCOME_USAGE, "the request has no \"name\"");
    return name;
}

void serve_front(void *context, struct request *request)
{
    struct control *control = context;
    const char *name = name_in(request);
    if (!name || !request_may_linger(request))
        return;
    struct front_client *client = responder_begin(control, request, sizeof *client);
    client->responder.on_release = release_client;
    client->name = name;
    list_append(&control->fronts, &client->entry);
    ports_watch(control->launcher, on_orders, control);
    request_stream(request, produce_orders);
}

static uint64_t count_in(const json_t *value)
{
    return json_integer_value(value) > 0 ? (uint64_t)json_integer_value(value) : 0;
}

void serve_front_load(void *context, struct request *request)
{
    struct control *control = context;
    const char *name = name_in(request);
    if (!name)
        return;
    const json_t *body = request_body(request), *rows = json_object_get(body, "processes");
    struct traffic traffic = {
        count_in(json_object_get(body, "active")), count_in(json_object_get(body, "waiting")),
        count_in(json_object_get(body, "total")), count_in(json_object_get(body, "failed"))};
    process_reports reports = {0};
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        VEC_PUSH(&reports,
                 (struct process_report){.launch = count_in(json_array_get(row, 0)),
                                         .traffic.active = count_in(json_array_get(row, 1)),
                                         .traffic.total = count_in(json_array_get(row, 2)),
                                         .is_drained = json_is_true(json_array_get(row, 3))});
    }
    if (ports_take_report(control->launcher, name, (int)request_number(request, "pid", 0), traffic,
                          &reports))
        request_finish(request, NULL);
    else
        request_fail(request, OUTCOME_FAILED, "that pid is no front of %.200s", name);
    VEC_FREE(&reports);
}

/* ---- status ---- */

static const char *public_address(const struct section *section)
{
    return section->port.text + strlen("tcp:");
}

void describe_port(const struct control *control, const struct node *node, json_t *item)
{
    const struct section *section = node->section;
    if (section->behind)
        put_text(item, "front_of", section->behind->name);
    if (!section->port.kind)
        return;
    struct traffic traffic = ports_traffic(control->launcher, node);
    json_t *requests = json_object();
    put_number(requests, "active", traffic.active);
    put_number(requests, "total", traffic.total);
    if (!node->instance) {
        put_text(item, "port", public_address(section));
        put_text(item, "port_mode", port_mode_names[section->port_mode]);
        put_number(requests, "waiting", traffic.waiting);
        put_number(requests, "failed", traffic.failed);
    }
    put_value(item, "requests", requests);
    if (node->kind == NODE_WORKER) {
        uint16_t port = ports_private(control->launcher, node_launch(node).number);
        put_value(item, "private_port", port ? json_integer(port) : json_null());
    }
}

void note_port(const struct control *control, const struct node *node, struct buf *note)
{
    const struct section *section = node->section;
    if (section->behind && node->state == STATE_RUNNING)
        buf_printf(note, "HAProxy on %s", public_address(section->behind));
    if (!section->port.kind)
        return;
    struct traffic traffic = ports_traffic(control->launcher, node);
    if (node->instance && !traffic.active)
        return;
    buf_printf(note, "%" PRIu64 " %s%s", traffic.active,
               section->port_mode == PORT_TCP ? "connection" : "request", plural(traffic.active));
    if (node->instance)
        return;
    if (traffic.waiting)
        buf_printf(note, ", %" PRIu64 " waiting", traffic.waiting);
    buf_printf(note, ", %" PRIu64 " in all", traffic.total);
    if (traffic.failed)
        buf_printf(note, ", %" PRIu64 " failed", traffic.failed);
}
