#include "daemon/control/select.h"

#include <fnmatch.h>

#include "base/suggest.h"

bool selection_has(const struct selection *selection, const char *name)
{
    return table_get_name(&selection->index, name) != NULL;
}

bool selection_add(struct selection *selection, const char *name)
{
    if (selection_has(selection, name))
        return false;
    char *copy = xstrdup(name);
    VEC_PUSH(&selection->names, copy);
    table_put_name(&selection->index, copy, copy);
    return true;
}

bool selection_covers(const struct selection *selection, const struct node *node)
{
    while (node && !selection_has(selection, node->name))
        node = node->parent;
    return node != NULL;
}

bool selection_covers_name(const struct selection *selection, const struct tree *tree,
                           const char *name)
{
    return selection_has(selection, "") || selection_has(selection, name) ||
           selection_covers(selection, tree_find(tree, name));
}

void selection_free(struct selection *selection)
{
    VEC_FREE_ALL(&selection->names);
    table_free(&selection->index);
    *selection = (struct selection){0};
}

void selection_expand(struct selection *selection, const struct tree *tree, enum select_depth depth)
{
    struct selection expanded = {0};
    VEC_EACH (name, &selection->names) {
        const struct node *top = tree_find(tree, *name);
        if (!top && depth == SELECT_ALL_BELOW)
            selection_add(&expanded, *name);
        if (!top || selection_covers(selection, top->parent))
            continue;
        for (const struct node *node = top; node; node = node_next(node, top)) {
            if (depth == SELECT_ALL_BELOW || node->kind == NODE_WORKER)
                selection_add(&expanded, node->name);
        }
    }
    selection_free(selection);
    *selection = expanded;
}

static bool is_router(const struct tree *tree, const char *name)
{
    const struct section *section = spec_find(tree_spec(tree), name);
    return section && section->kind == SECTION_ROUTER;
}

static bool is_glob(const char *name)
{
    return strpbrk(name, "*?[") != NULL;
}

void select_refuse(struct request *request, const struct tree *tree, const char *name)
{
    const char *colon = strrchr(name, ':');
    struct guess nearest = {.typed = colon && colon[1] && !is_glob(colon) ? colon + 1 : name};
    const struct node *root = tree_root(tree);
    for (const struct node *node = node_next(root, root); node; node = node_next(node, root))
        guess_offer(&nearest, node->name);
    VEC_EACH (section, &tree_spec(tree)->sections) {
        if ((*section)->kind == SECTION_ROUTER)
            guess_offer(&nearest, (*section)->name);
    }
    if (nearest.best)
        request_fail(request, OUTCOME_NO_SUCH_NAME,
                     "nothing is called \"%.200s\"; did you mean \"%s\"?", name, nearest.best);
    else
        request_fail(request, OUTCOME_NO_SUCH_NAME,
                     "nothing %s \"%.200s\"; `coppicectl status` lists the names",
                     is_glob(name) ? "matches" : "is called", name);
}

/* What is under a match is not matched again: `thumb*` means the pool, not also each routee. */
static bool add_matches_below(struct selection *selection, const struct node *top,
                              const char *pattern)
{
    bool found = false;
    VEC_EACH (member, &top->members) {
        if (fnmatch(pattern, (*member)->name, 0) == 0) {
            selection_add(selection, (*member)->name);
            found = true;
        } else {
            found |= add_matches_below(selection, *member, pattern);
        }
    }
    return found;
}

static bool add_matching_routers(struct selection *selection, const struct tree *tree,
                                 const char *pattern)
{
    bool found = false;
    VEC_EACH (section, &tree_spec(tree)->sections) {
        if ((*section)->kind == SECTION_ROUTER && fnmatch(pattern, (*section)->name, 0) == 0) {
            selection_add(selection, (*section)->name);
            found = true;
        }
    }
    return found;
}

/* supervisord's GROUP:NAME and GROUP:*. To it, a lone program is a group of one. */
static bool add_qualified(struct selection *selection, const struct tree *tree, const char *name)
{
    const char *member = strchr(name, ':') + 1;
    /* One that was added while another had its name keeps the colon. */
    char *group_name = xstrndup(name, (size_t)(member - name));
    const struct node *group = tree_find(tree, group_name);
    *strchr(group_name, ':') = '\0';
    if (!group && *group_name)
        group = tree_find(tree, group_name);
    free(group_name);
    if (!group)
        return false;
    bool is_whole = !*member || strcmp(member, "*") == 0;
    if (!is_whole && add_matches_below(selection, group, member))
        return true;
    if (!is_whole && strcmp(member, group->name) != 0)
        return false;
    selection_add(selection, group->name);
    return true;
}

bool select_name(struct selection *selection, const struct tree *tree, enum select_scope scope,
                 const char *name)
{
    bool takes_routers = scope == SELECT_NODES_AND_ROUTERS;
    /* An empty name is more likely an unset shell variable than a wish to reach everything. */
    if (*name && (tree_find(tree, name) || (takes_routers && is_router(tree, name)))) {
        selection_add(selection, name);
        return true;
    }
    if (strcmp(name, "all") == 0) {
        selection_add(selection, "");
        if (takes_routers)
            add_matching_routers(selection, tree, "*");
        return true;
    }
    if (strchr(name, ':') && add_qualified(selection, tree, name))
        return true;
    if (!is_glob(name))
        return false;
    bool found = add_matches_below(selection, tree_root(tree), name);
    return (takes_routers && add_matching_routers(selection, tree, name)) || found;
}

bool select_names(struct request *request, const struct tree *tree, enum select_scope scope,
                  struct selection *selection)
{
    const json_t *names = request_names(request);
    if (json_array_size(names) == 0)
        return select_name(selection, tree, scope, "all");
    size_t searches = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        searches += is_glob(name) || strchr(name, ':') || strcmp(name, "all") == 0;
        if (searches > PATTERNS_MAX)
            request_fail(request, OUTCOME_USAGE, "a request may have at most %d patterns",
                         PATTERNS_MAX);
        else if (select_name(selection, tree, scope, name))
            continue;
        else if (is_router(tree, name))
            request_fail(request, OUTCOME_FAILED,
                         "%s is a router, which has no process; name its routees", name);
        else
            select_refuse(request, tree, name);
        selection_free(selection);
        return false;
    }
    return true;
}

bool request_has_names(struct request *request)
{
    if (json_array_size(request_names(request)))
        return true;
    request_fail(request, OUTCOME_USAGE, "name a worker, a group, or `all`");
    return false;
}
