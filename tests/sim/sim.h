/* A seeded world of fake processes and operators around the real core. */
#ifndef SIM_H
#define SIM_H

#include "base/hash.h"
#include "core/internal.h"

enum { RELEASES = 3, MAX_ROWS = 14, STOP_TIMEOUT_MS = 300, HEALTH_FAILURES = 3 };

/* A config, as one seed per row and per aspect, so that a reload can change a little of it. */
struct blueprint {
    size_t rows;
    struct row {
        uint64_t shape, rules, edges, version;
        bool omitted;
    } row[MAX_ROWS];
};

/* What the world knows of a launch, from effects alone. */
struct process {
    uint64_t launch;
    char name[16];
    uint64_t patron; /* of an errand */
    enum errand errand;
    bool has_stop_command_failed;
    bool spawned, serving, draining, signalled, exited, unkillable, is_judged, is_being_probed;
    uint64_t failed_probes, passed_probes, watchdog_ms;
    uint64_t proving_since;          /* when it got ready beside an old process, or 0 */
    uint64_t alive_at, signalled_at; /* on a clock that stands still while all is frozen */
};

struct pending {
    uint64_t at;
    struct event event;
};

struct world {
    uint64_t seed, random, now;
    uint64_t lost; /* the time for which everything has been frozen */
    bool is_tracing, is_calm, has_reloaded, has_exited;
    bool is_in_doubt; /* the last supervisor died among the effects of a step */
    struct blueprint blueprint;
    struct tree *tree;
    size_t release;       /* where the link `current` leads */
    uint64_t clock_shift; /* of the wall clock, which is stepped now and then */
    effect_list effects;
    struct buf journal;
    spec_list journal_specs;
    VEC(struct pending) pending;
    VEC(struct process) processes; /* with those of errands */
    VEC(uint64_t) open_commands;
    VEC(char *) stopped_by_operator;
    uint64_t last_command, incidents, steps, handovers;
    uint64_t last_start; /* the last `start` or `restart`, and the first name that it gave */
    char last_started[16];
    uint64_t last_refresh, reloads_at_refresh, reloads; /* of programs, that succeeded */
};

static inline uint64_t pick(struct world *world, uint64_t bound)
{
    return random_below(&world->random, bound);
}

/* blueprint.c. Both draw until the config is valid. */
struct spec *blueprint_draw(struct world *world);
struct spec *blueprint_mutate(struct world *world);

/* world.c */
void world_step(struct world *world, const struct event *event);
/* Delivers the next event or tick. Returns false if there is none up to `until`. */
bool world_advance(struct world *world, uint64_t until);
struct process *world_process(struct world *world, uint64_t launch);

/* faults.c */
void inject_fault(struct world *world);
void forget_operator_stops(struct world *world);

/* handover.c */
void handover_save_step(struct world *world);
void handover(struct world *world);
void handover_free(struct world *world);

/* invariants.c */
_Noreturn void violation(const struct world *world, const char *format, ...) PRINTF_LIKE(2, 3);
void check_effect(struct world *world, const struct effect *effect);
void check_step(struct world *world);
void check_settled(struct world *world);

#endif
