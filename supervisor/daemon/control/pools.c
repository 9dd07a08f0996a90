/* The verbs for pools and routers. */
#include <inttypes.h>

#include "core/history.h"
#include "daemon/control/verbs.h"
#include "daemon/messages/targets.h"

/* The request's one name: a node, a router, or neither if that has failed the request. */
struct named {
    const struct node *node;
    const struct section *router;
};

static struct named find_named(struct messaging *messaging, struct request *request)
{
    const struct tree *tree = targets_tree(messaging);
    const json_t *names = request_names(request);
    const char *name = json_string_value(json_array_get(names, 0));
    if (!name || !*name || json_array_size(names) != 1) {
        request_fail(request, OUTCOME_USAGE, "give one name");
        return (struct named){0};
    }
    if (target_of_router(messaging, name))
        return (struct named){.router = spec_find(tree_spec(tree), name)};
    const struct node *node = tree_find(tree, name);
    if (!node)
        select_refuse(request, tree, name);
    return (struct named){.node = node};
}

static void send_routee(struct request *request, const struct node *node,
                        const struct member *member)
{
    json_t *item = new_item("routee");
    put_text(item, "name", node->name);
    put_text(item, "state", state_name(node->state));
    put_pid(item, "pid", node_launch(node).pid);
    put_number(item, "restarts", node->restarts);
    if (member)
        describe_member(member, item);
    request_send(request, item);
}

static void send_member(void *request, void *member)
{
    send_routee(request, ((struct member *)member)->node, member);
}

void serve_routees(void *context, struct request *request)
{
    struct control *control = context;
    struct messaging *messaging = control->messaging;
    struct named named = find_named(messaging, request);
    json_t *result = NULL;
    if (named.router) {
        targets_refresh_routers(messaging);
        const struct target *target = target_of_router(messaging, named.router->name);
        router_each_routee(target->router, send_member, request);
        describe_routing(messaging, named.router, result = json_object());
    } else if (named.node && named.node->kind == NODE_POOL) {
        VEC_EACH (routee, &named.node->members)
            send_routee(request, *routee, member_of(messaging, *routee));
        describe_messages(messaging, named.node, result = json_object());
        put_number(result, "size", node_size(named.node));
    } else if (named.node) {
        request_fail(request, OUTCOME_FAILED, "%s is neither a pool nor a router",
                     named.node->name);
    }
    if (result)
        request_finish(request, result);
}

static void run_command(struct control *control, struct request *request, const struct node *node,
                        struct command command)
{
    const char *names[] = {node->name};
    command.names = names;
    command.name_count = 1;
    control_run_command(control, request, command);
}

void serve_scale(void *context, struct request *request)
{
    struct control *control = context;
    struct named named = find_named(control->messaging, request);
    if (!named.node && !named.router)
        return;
    if (named.router || named.node->kind != NODE_POOL) {
        request_fail(request, OUTCOME_FAILED, "%s is not a pool, so it has no size",
                     named.router ? named.router->name : named.node->name);
        return;
    }
    const struct section *section = named.node->section;
    bool resizes = section->min_size < section->max_size;
    uint64_t least = resizes ? section->min_size : 0;
    uint64_t most = resizes ? section->max_size : MAX_POOL_SIZE;
    int64_t size = request_number(request, "size", -1);
    if (size < 0 || (uint64_t)size < least || (uint64_t)size > most)
        request_fail(request, OUTCOME_FAILED,
                     "the size of %s must be from %" PRIu64 " to %" PRIu64 "%s", section->name,
                     least, most, resizes ? ", as its `size` says" : "");
    else
        run_command(control, request, named.node,
                    (struct command){.verb = COMMAND_SCALE, .size = (uint64_t)size});
}

struct pending_poison {
    struct responder responder;
    uint64_t id;
};

static void on_poison_effect(struct responder *responder, const struct effect *effect)
{
    if (effect->kind != EFFECT_OUTCOME ||
        effect->command != CONTAINER_OF(responder, struct pending_poison, responder)->id)
        return;
    if (effect->ok)
        request_finish(responder->request, NULL);
    else
        request_fail(responder->request, OUTCOME_FAILED, "%s", effect->text);
}

void serve_poison(void *context, struct request *request)
{
    struct control *control = context;
    struct messaging *messaging = control->messaging;
    struct named named = find_named(messaging, request);
    if (named.router)
        request_fail(request, OUTCOME_FAILED,
                     "%s is a router, and its routees are not its to stop; poison those",
                     named.router->name);
    if (!named.node)
        return;
    struct target *target = target_of(messaging, named.node);
    if (!target) {
        run_command(control, request, named.node, (struct command){.verb = COMMAND_STOP});
        return;
    }
    uint64_t id = target_poison(target);
    if (request_flag(request, "no_wait")) {
        request_finish(request, NULL);
        return;
    }
    if (!request_may_linger(request))
        return;
    struct pending_poison *pending = responder_begin(control, request, sizeof *pending);
    pending->id = id;
    pending->responder.on_effect = on_poison_effect;
}
