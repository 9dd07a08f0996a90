/* Runs one world per seed: faults first, then calm until the tree settles, then a shutdown. */
#include <inttypes.h>
#include <stdio.h>

#include "sim.h"

enum {
    FAULTS_PER_RUN = 120,
    /* Longer than any pause or a front's ready_timeout, shorter than any job's period. */
    QUIET_MS = 100000,
    MOST_STEPS_TO_SETTLE = 100000,
};

static void settle(struct world *world)
{
    world->is_calm = true;
    for (int steps = 0; world_advance(world, world->now + QUIET_MS); steps++)
        if (steps == MOST_STEPS_TO_SETTLE)
            violation(world, "the tree never settles");
    check_settled(world);
    world->is_calm = false;
}

static void let_time_pass(struct world *world)
{
    static const uint64_t spans[] = {0, 1, 10, 30, 100, 400, 2000, 15000};
    uint64_t until =
        world->now + (pick(world, 500) ? spans[pick(world, COUNT_OF(spans))] : 3600000);
    for (int steps = 0; steps < 500; steps++) {
        if (!world_advance(world, until)) {
            world->now = until > world->now ? until : world->now;
            return;
        }
    }
}

static void shut_down(struct world *world)
{
    world_step(world, &(struct event){.kind = EVENT_SHUTDOWN});
    while (!world->has_exited) {
        if (!pick(world, 10))
            inject_fault(world);
        else if (!pick(world, 100))
            world_step(world, &(struct event){.kind = EVENT_ABORT});
        else if (!world_advance(world, NO_DEADLINE))
            violation(world, "the shutdown hangs");
    }
    check_settled(world);
}

static uint64_t handovers;

static uint64_t run(uint64_t seed, bool is_tracing)
{
    struct world world = {.seed = seed, .random = hash_mix(seed), .is_tracing = is_tracing};
    struct spec *spec = blueprint_draw(&world);
    world.tree = tree_create(spec, seed);
    spec_release(spec);

    world_step(&world, &(struct event){.kind = EVENT_BOOT});
    for (int fault = 0; fault < FAULTS_PER_RUN && !world.has_exited; fault++) {
        let_time_pass(&world);
        inject_fault(&world);
        if (!pick(&world, 40))
            settle(&world);
    }
    if (pick(&world, 2))
        settle(&world);
    shut_down(&world);

    tree_free(world.tree);
    handover_free(&world);
    handovers += world.handovers;
    forget_operator_stops(&world);
    VEC_FREE(&world.effects);
    VEC_FREE(&world.pending);
    VEC_FREE(&world.processes);
    VEC_FREE(&world.open_commands);
    return world.incidents;
}

int main(int argc, char **argv)
{
    bool is_replay = argc == 3 && !strcmp(argv[1], "--seed");
    if (argc != 3 || (!is_replay && strcmp(argv[1], "--incidents") != 0)) {
        fputs("usage: sim --incidents COUNT | --seed SEED\n", stderr);
        return 2;
    }
    uint64_t number = strtoull(argv[2], NULL, 10);
    if (is_replay) {
        setvbuf(stdout, NULL, _IOLBF, 0);
        run(number, true);
        return 0;
    }
    uint64_t incidents = 0, seed = 0;
    while (incidents < number)
        incidents += run(++seed, false);
    printf("sim: %" PRIu64 " incidents in %" PRIu64 " trees, with %" PRIu64
           " handovers, broke no invariant\n",
           incidents, seed, handovers);
    return 0;
}
