/* The supervisor dies, and a new one carries on from its journal. */
#include <stdio.h>

#include "sim.h"

static void release_specs(struct world *world)
{
    VEC_EACH (spec, &world->journal_specs)
        spec_release(*spec);
    world->journal_specs.count = 0;
}

void handover_save_step(struct world *world)
{
    if (pick(world, 50) && tree_save_step(world->tree, &world->journal))
        return;
    buf_clear(&world->journal);
    release_specs(world);
    const spec_list *specs = tree_save_all(world->tree, &world->journal);
    VEC_EACH (spec, specs)
        VEC_PUSH(&world->journal_specs, spec_retain(*spec));
}

/* What was saved step by step must add up to the live tree. */
static void check_nothing_is_lost(struct world *world, struct tree *restored)
{
    struct buf before = {0}, after = {0};
    restored->operation_count = world->tree->operation_count;
    restored->step = world->tree->step;
    tree_save_all(world->tree, &before);
    tree_save_all(restored, &after);
    restored->operation_count = 0;
    if (strcmp(buf_text(&before), buf_text(&after)) != 0)
        violation(world, "the journal lost something. It was:\n%s\nand became:\n%s",
                  buf_text(&before), buf_text(&after));
    UNIT_EACH (unit, restored->root)
        if (unit->node.state != tree_find(world->tree, unit->node.name)->state)
            violation(world, "'%s' changed its state in a handover", unit->node.name);
    buf_free(&before);
    buf_free(&after);
}

void handover(struct world *world)
{
    if (world->is_tracing)
        puts("        the supervisor dies");
    struct tree *restored = tree_restore(bytes_in(&world->journal), &world->journal_specs);
    if (!restored)
        violation(world, "the journal makes no sense:\n%s", buf_text(&world->journal));
    check_nothing_is_lost(world, restored);
    restored->saved.specs.count = 0;
    tree_free(world->tree);
    world->tree = restored;
    world->open_commands.count = 0;
    world->handovers++;

    uint64_t gap = pick(world, 4) ? 0 : pick(world, 3000);
    world->now += gap;
    world->lost += gap;
    world_step(world, &(struct event){.kind = EVENT_BOOT, .ms = gap});
}

void handover_free(struct world *world)
{
    release_specs(world);
    VEC_FREE(&world->journal_specs);
    buf_free(&world->journal);
}
