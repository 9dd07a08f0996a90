#include "core/refresh.h"

static bool can_reload(const struct unit *worker)
{
    const struct section *section = worker->launch ? worker->launch->section : worker->node.section;
    return unit_is_worker(worker) &&
           (section->worker.reload_signal || section_has_errand(section, ERRAND_RELOAD));
}

static bool is_running(const struct unit *worker)
{
    return worker->launch && !worker->launch->cause && health_is_at_work(worker->launch);
}

const char *refresh_admit(struct tree *tree, const unit_list *named)
{
    size_t able = 0, running = 0;
    for (size_t i = 0; i < named->count; i++) {
        struct unit *const *top = &named->items[i];
        const char *name = (*top)->node.name;
        if (unit_is_worker(*top) && !can_reload(*top))
            return step_text(tree,
                             "%s has no reload_command or reload_signal; add one, or use "
                             "`restart`. To apply Coppice's own config, give `reload` no name",
                             name);
        if (unit_is_worker(*top) && !is_running(*top))
            return step_text(tree, "%s is not running; its state is %s", name,
                             state_name((*top)->node.state));
        UNIT_EACH (unit, *top) {
            able += can_reload(unit);
            running += can_reload(unit) && is_running(unit);
        }
    }
    if (!able)
        return "no worker there has a reload_command or reload_signal; add one, or use `restart`";
    return running ? NULL : "no worker there that can be reloaded is running";
}

void refresh_plan(struct tree *tree, struct refresh *refresh, const unit_list *named)
{
    uint64_t mark = ++tree->last_mark;
    VEC_EACH (top, named) {
        UNIT_EACH (unit, *top) {
            if (unit->mark != mark && can_reload(unit) && is_running(unit))
                VEC_PUSH(&refresh->workers, xstrdup(unit->node.name));
            unit->mark = mark;
        }
    }
}

const char *refresh_advance(struct tree *tree, struct refresh *refresh)
{
    for (; refresh->done < refresh->workers.count; refresh->done++, refresh->errand = 0) {
        const char *name = refresh->workers.items[refresh->done];
        struct unit *worker = unit_find(tree, name);
        if (table_get(&tree->launches, &refresh->errand, sizeof refresh->errand))
            return NULL;
        const struct cause *outcome = worker ? worker->outcomes[ERRAND_RELOAD] : NULL;
        if (outcome && outcome->launch == refresh->errand) {
            if (outcome->kind == CAUSE_FAILURE)
                return step_text(tree, "%s was not reloaded: %s", name, outcome->text);
            continue;
        }
        if (!worker || !can_reload(worker) || !is_running(worker))
            return step_text(tree, "%s was not reloaded: it has stopped or changed meanwhile",
                             name);
        /* One that began earlier may have read an older config, so this waits for its turn. */
        if (!worker->launch->errands[ERRAND_RELOAD])
            refresh->errand = errand_start(tree, worker->launch, ERRAND_RELOAD)->number;
        return NULL;
    }
    return NULL;
}
