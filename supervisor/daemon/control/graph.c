#include "daemon/control/graph.h"

#include "daemon/control/describe.h"
#include "spec/keys.h"

enum relation { REQUIRES, AFTER, LINKS, ROUTEES, RELATIONS };

static const char *const relation_names[RELATIONS] = {"requires", "after", "links", "routees"};

static const struct section_list *related(const struct section *section, enum relation relation)
{
    const struct section_list *const lists[RELATIONS] = {&section->required, &section->after,
                                                         &section->links, &section->routees};
    return lists[relation];
}

static json_t *describe_section(const struct section *section)
{
    json_t *item = new_item(section->index ? section_type(section->kind) : "tree");
    put_text(item, "name", section->index ? section->name : section->spec->name);
    put_text(item, "group",
             section->parent && section->parent->index ? section->parent->name : NULL);
    if (section->kind == SECTION_GROUP || section->kind == SECTION_POOL)
        put_text(item, "strategy", strategy_names[section->group.strategy]);
    if (section->kind == SECTION_POOL)
        put_number(item, "size", section->min_size);
    if (section->routing != ROUTING_NONE)
        put_text(item, "routing", routing_names[section->routing]);
    if (section->kind == SECTION_WORKER) {
        put_flag(item, "one_shot", section->worker.ready == READY_EXIT);
        put_flag(item, "critical", section->worker.critical != CRITICAL_NEVER);
        put_flag(item, "trap_exit", section->worker.trap_exit);
    }
    for (enum relation relation = 0; relation < RELATIONS; relation++) {
        json_t *names = json_array();
        VEC_EACH (other, related(section, relation))
            json_array_append_new(names, json_string((*other)->name));
        put_value(item, relation_names[relation], names);
    }
    return item;
}

json_t *graph_of_spec(const struct spec *spec)
{
    json_t *items = json_array();
    VEC_EACH (section, &spec->sections)
        json_array_append_new(items, describe_section(*section));
    return items;
}

/* ---- The running tree ---- */

enum role { ROLE_HIDDEN, ROLE_CONTEXT, ROLE_CHOSEN };

struct tour {
    struct responder responder;
    struct spec *spec;
    uint8_t *roles; /* by section index */
    size_t next;
};

static void show(struct tour *tour, const struct section *section)
{
    if (tour->roles[section->index] == ROLE_HIDDEN)
        tour->roles[section->index] = ROLE_CONTEXT;
    if (section->parent && tour->roles[section->parent->index] == ROLE_HIDDEN)
        show(tour, section->parent);
}

static bool is_within_choice(const struct tour *tour, const struct section *section)
{
    while (tour->roles[section->index] != ROLE_CHOSEN && section->parent)
        section = section->parent;
    /* A router has no parent, but is part of the whole tree. */
    return tour->roles[section->index] == ROLE_CHOSEN || tour->roles[0] == ROLE_CHOSEN;
}

static void show_pair(struct tour *tour, const struct section *one, const struct section *other)
{
    /* A node that was rolled back, or is being removed, has a section of an earlier config. */
    if (!(one = spec_find(tour->spec, one->name)) || !(other = spec_find(tour->spec, other->name)))
        return;
    if (tour->roles[one->index] == ROLE_CHOSEN)
        show(tour, other);
    if (tour->roles[other->index] == ROLE_CHOSEN)
        show(tour, one);
}

static void show_neighbours(struct tour *tour, const struct tree *tree)
{
    VEC_EACH (section, &tour->spec->sections) {
        for (enum relation relation = 0; relation < RELATIONS; relation++) {
            VEC_EACH (other, related(*section, relation))
                show_pair(tour, *section, *other);
        }
    }
    node_list peers = {0};
    for (const struct node *node = tree_root(tree); node; node = node_next(node, tree_root(tree))) {
        peers.count = 0;
        node_list_bonds(node, &peers);
        VEC_EACH (peer, &peers)
            show_pair(tour, node->section, (*peer)->section);
    }
    VEC_FREE(&peers);
}

/* What was named, all within it, their direct neighbours, and the groups around all of those. */
static void assign_roles(struct tour *tour)
{
    const struct tree *tree = control_tree(tour->responder.control);
    const struct selection *named = &tour->responder.selection;
    VEC_EACH (name, &named->names) {
        const struct node *node = tree_find(tree, *name);
        const struct section *section = spec_find(tour->spec, node ? node->section->name : *name);
        /* The root has no name, and comes first. */
        if (section || !**name)
            tour->roles[section ? section->index : 0] = ROLE_CHOSEN;
    }
    VEC_EACH (section, &tour->spec->sections) {
        if (is_within_choice(tour, *section)) {
            tour->roles[(*section)->index] = ROLE_CHOSEN;
            show(tour, *section);
        }
    }
    show_neighbours(tour, tree);
    show(tour, tour->spec->sections.items[0]);
}

/* A pool stands for its routees, at either end of a link that was made at run time. */
static void add_state(const struct node *node, json_t *item)
{
    put_text(item, "state", state_name(node->state));
    if (node->kind == NODE_GROUP)
        return;
    size_t down = 0;
    node_list peers = {0};
    for (const struct node *worker = node; worker; worker = node_next(worker, node)) {
        if (worker->kind == NODE_WORKER) {
            down += node_is_down(worker);
            node_list_bonds(worker, &peers);
        }
    }
    VEC_EACH (peer, &peers)
        json_array_append_new(json_object_get(item, "links"), json_string((*peer)->section->name));
    VEC_FREE(&peers);
    if (node->kind == NODE_POOL) {
        put_number(item, "size", node_size(node));
        put_number(item, "down", down);
    }
}

static void add_router_state(struct control *control, const char *name, json_t *item)
{
    const struct section *router = spec_find(tree_spec(control_tree(control)), name);
    json_t *status = json_object();
    if (router && router->kind == SECTION_ROUTER)
        describe_routing(control->messaging, router, status);
    json_object_set(item, "state", json_object_get(status, "state"));
    json_decref(status);
}

static void produce_section(void *state)
{
    struct tour *tour = state;
    const struct section *section = tour->spec->sections.items[tour->next++];
    if (tour->roles[section->index] != ROLE_HIDDEN) {
        json_t *item = describe_section(section);
        const struct node *node = tree_find(control_tree(tour->responder.control), section->name);
        if (node)
            add_state(node, item);
        else
            add_router_state(tour->responder.control, section->name, item);
        request_send(tour->responder.request, item);
    }
    if (tour->next == tour->spec->sections.count)
        request_finish(tour->responder.request, NULL);
}

static void end_tour(struct responder *responder)
{
    struct tour *tour = CONTAINER_OF(responder, struct tour, responder);
    spec_release(tour->spec);
    free(tour->roles);
}

void serve_graph(void *context, struct request *request)
{
    struct tour *tour = responder_names(context, request, sizeof *tour, SELECT_NODES_AND_ROUTERS);
    if (!tour)
        return;
    tour->spec = spec_retain(tree_spec(control_tree(context)));
    tour->roles = xcalloc(tour->spec->sections.count, sizeof *tour->roles);
    tour->responder.on_release = end_tour;
    assign_roles(tour);
    request_stream(request, produce_section);
}
