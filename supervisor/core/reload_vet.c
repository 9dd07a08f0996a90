#include "core/reload_vet.h"

#include "core/reload_action.h"

/* What is known of a section of the new spec. */
struct prospect {
    const struct node *node;           /* null if it is new */
    const struct section *predecessor; /* in a sequential group */
    bool is_changed, gets_new_process;
    bool is_supplied; /* a one-shot runs before it */
    size_t searched[2];
};

/* A section's start, or its readiness, which for a group is that of its members too. */
struct milestone {
    const struct section *section;
    bool is_readiness;
};

struct vetting {
    struct prospect *prospects; /* by index */
    bool stops_what_works;
    size_t search;
    VEC(struct milestone) awaited;
};

static struct prospect *prospect_of(const struct vetting *vetting, const struct section *section)
{
    return &vetting->prospects[section->index];
}

static bool works(const struct node *top)
{
    for (const struct node *node = top; node; node = node_next(node, top))
        if (node->kind == NODE_WORKER && (node_is_ready(node) || node->state == STATE_IDLE))
            return true;
    return false;
}

static void study(struct vetting *vetting, const struct tree *tree, const struct spec *spec,
                  const reload_plan *plan)
{
    VEC_EACH (it, &spec->sections) {
        const struct section *section = *it;
        const struct section_list *members = &section->members;
        if (reload_successor(tree_spec(tree), section))
            prospect_of(vetting, section)->node = tree_find(tree, section->name);
        for (size_t i = 1; i < members->count && section->group.start == START_SEQUENTIAL; i++)
            prospect_of(vetting, members->items[i])->predecessor = members->items[i - 1];
    }
    VEC_EACH (step, plan) {
        const struct node *node = step->action == RELOAD_ADD ? NULL : tree_find(tree, step->name);
        if (node && step->action != RELOAD_UPDATE && works(node))
            vetting->stops_what_works = true;
        const struct section *section = spec_find(spec, step->name);
        if (section && step->action != RELOAD_REMOVE) {
            prospect_of(vetting, section)->is_changed = true;
            prospect_of(vetting, section)->gets_new_process = step->action != RELOAD_UPDATE;
        }
    }
}

static bool starts_anew(const struct vetting *vetting, const struct section *section)
{
    bool is_new = !prospect_of(vetting, section)->node, starts = false;
    for (; section; section = section->parent) {
        const struct prospect *prospect = prospect_of(vetting, section);
        if (is_new &&
            (prospect->node ? prospect->node->state == STATE_STOPPED : !section_boots(section)))
            return false;
        starts |= prospect->gets_new_process;
    }
    return starts;
}

static bool is_yet_to_finish(const struct vetting *vetting, const struct section *section)
{
    const struct node *node = prospect_of(vetting, section)->node;
    return section->worker.ready == READY_EXIT &&
           (!node || !node_is_ready(node) || starts_anew(vetting, section));
}

static void await(struct vetting *vetting, const struct section *section, bool is_readiness)
{
    if (!section || prospect_of(vetting, section)->searched[is_readiness] == vetting->search)
        return;
    prospect_of(vetting, section)->searched[is_readiness] = vetting->search;
    VEC_PUSH(&vetting->awaited, (struct milestone){section, is_readiness});
}

/* Such as a build, or a script that adds the user. */
static bool follows_one_shot(struct vetting *vetting, const struct section *worker)
{
    vetting->search++;
    vetting->awaited.count = 0;
    await(vetting, worker, false);
    for (size_t i = 0; i < vetting->awaited.count; i++) {
        struct milestone next = vetting->awaited.items[i];
        const struct section *section = next.section;
        if (prospect_of(vetting, section)->is_supplied ||
            (next.is_readiness && is_yet_to_finish(vetting, section)))
            return prospect_of(vetting, worker)->is_supplied = true;
        for (size_t m = 0; next.is_readiness && m < section->members.count; m++)
            await(vetting, section->members.items[m], true);
        VEC_EACH (other, &section->after)
            await(vetting, *other, true);
        VEC_EACH (other, &section->required)
            await(vetting, *other, true);
        await(vetting, prospect_of(vetting, section)->predecessor, true);
        await(vetting, section->parent, false);
    }
    return false;
}

/* It may build the program, but needs the user and the directory itself. */
static bool follows_pre_start(const struct obstacle *obstacle)
{
    return section_has_errand(obstacle->section, ERRAND_PRE_START) &&
           strcmp(obstacle->key, "pre_start") != 0 && strcmp(obstacle->key, "user") != 0 &&
           strcmp(obstacle->key, "directory") != 0;
}

static bool does_harm(const struct vetting *vetting, const struct obstacle *obstacle)
{
    const struct prospect *prospect = prospect_of(vetting, obstacle->section);
    if (!starts_anew(vetting, obstacle->section))
        /* A probe applies to the running process. */
        return prospect->is_changed && prospect->node && works(prospect->node) &&
               !strcmp(obstacle->key, "health");
    /* A new section may be an old one renamed, or something that another now waits for. */
    return prospect->node ? works(prospect->node) : vetting->stops_what_works;
}

const struct obstacle *reload_vet(const struct tree *tree, const struct spec *spec,
                                  const reload_plan *plan)
{
    struct obstacle_list obstacles = spec_obstacles(spec);
    if (!obstacles.count)
        return NULL;
    struct vetting vetting = {.prospects = xcalloc(spec->sections.count, sizeof(struct prospect))};
    study(&vetting, tree, spec, plan);
    const struct obstacle *found = NULL;
    VEC_EACH (obstacle, &obstacles)
        if (!found && does_harm(&vetting, obstacle) && !follows_pre_start(obstacle) &&
            !follows_one_shot(&vetting, obstacle->section))
            found = obstacle;
    VEC_FREE(&vetting.awaited);
    free(vetting.prospects);
    return found;
}
