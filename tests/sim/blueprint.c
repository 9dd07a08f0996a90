/* Random configs. They go through the real loader, which also rejects those with a cycle. */
#include <stdio.h>

#include "sim.h"
#include "spec/load.h"

#define ONE_OF(state, ...) \
    ((const char *[]){__VA_ARGS__})[random_below(state, COUNT_OF(((const char *[]){__VA_ARGS__})))]

static enum section_kind kind_of(const struct row *row)
{
    uint64_t draw = hash_mix(row->shape) % 10;
    return draw < 2 ? SECTION_GROUP : draw < 3 ? SECTION_POOL : SECTION_WORKER;
}

static void write_limits(struct buf *text, uint64_t *state, bool is_root)
{
    if (random_below(state, is_root ? 8 : 2) == 0)
        buf_printf(text, "max_restarts = %s\nmax_seconds = %s\n", ONE_OF(state, "0", "1", "2", "5"),
                   ONE_OF(state, "1", "60"));
    buf_puts(text, ONE_OF(state, "", "", "backoff = 0\n", "backoff = 10ms..200ms\n"));
    buf_puts(text, ONE_OF(state, "", "", "min_uptime = 0\n", "min_uptime = 30ms\n"));
    buf_puts(text, ONE_OF(state, "", "", "backoff_reset = 0\n"));
}

static void write_group(struct buf *text, uint64_t *state, bool is_root)
{
    buf_printf(text, "strategy = %s\n",
               ONE_OF(state, "one_for_one", "one_for_one", "one_for_all", "rest_for_one"));
    buf_puts(text, ONE_OF(state, "", "start = sequential\n", "start = parallel\n",
                          "start = staggered\n"));
    buf_puts(text, ONE_OF(state, "", "", "", "stop_order = reverse\n", "stop_order = together\n",
                          "stop_order = reverse_at_shutdown\n"));
    if (!is_root)
        buf_puts(text, ONE_OF(state, "", "", "restart = transient\n", "restart = temporary\n"));
    write_limits(text, state, is_root);
}

static void write_schedule(struct buf *text, uint64_t *state)
{
    buf_printf(text, "schedule = %s * * * *\ntimezone = UTC\ncatch_up = %s\n",
               ONE_OF(state, "*/2", "0"), ONE_OF(state, "true", "false"));
}

static void write_port(struct buf *text, uint64_t *state, size_t index)
{
    buf_printf(text, "port = %s%zu\non_demand = %s\n", ONE_OF(state, "", "1"), 8000 + index,
               ONE_OF(state, "false", "false", "true"));
}

static void write_process(struct buf *text, uint64_t *state, const struct row *row, size_t index)
{
    buf_printf(text, "command = run %u\nstop_timeout = %dms\n", (unsigned)(row->version % 1000),
               STOP_TIMEOUT_MS);
    const char *ready = ONE_OF(state, "spawn", "notify", "notify", "delay:50ms", "exit", "fork");
    bool is_one_shot = !strcmp(ready, "exit");
    buf_printf(text, "ready = %s\nready_timeout = 1s\n", ready);
    buf_puts(text, ONE_OF(state, "", "", "", "restart = transient\n", "restart = temporary\n"));
    buf_puts(text, ONE_OF(state, "", "", "", "pre_start = prepare\n"));
    buf_puts(text, ONE_OF(state, "", "", "", "stop_command = stop $COPPICE_PID\n"));
    buf_puts(text, ONE_OF(state, "", "reload_command = reload\n", "reload_signal = HUP\n"));
    buf_puts(text, ONE_OF(state, "", "canary = 0\n", "canary = 200ms\n", "canary = 2s\n"));
    if (!is_one_shot)
        buf_puts(text, ONE_OF(state, "", "", "health = exec:check\n"));
    if (kind_of(row) == SECTION_POOL) {
        buf_printf(text, "size = %s\nstrategy = %s\n", ONE_OF(state, "1", "2", "3"),
                   ONE_OF(state, "one_for_one", "one_for_all", "escalate"));
        if (!is_one_shot && !random_below(state, 4))
            write_port(text, state, index);
        else if (!is_one_shot)
            buf_puts(text, ONE_OF(state, "", "protocol = lines\n",
                                  "protocol = lines\non_demand = true\n"));
        else if (!random_below(state, 3))
            write_schedule(text, state);
        write_limits(text, state, false);
        return;
    }
    if (!random_below(state, 6))
        buf_printf(text, "max_restarts = %s\n", ONE_OF(state, "0", "1", "3"));
    uint64_t extra = random_below(state, 40);
    if (extra == 0)
        buf_printf(text, "critical = %s\n", ONE_OF(state, "true", "on_failure"));
    else if (extra < 6)
        buf_puts(text, "trap_exit = true\n");
    else if (extra < 16 && is_one_shot)
        buf_puts(text, "every = 1h\n");
    else if (extra < 30 && is_one_shot)
        write_schedule(text, state);
    else if (extra < 16)
        buf_printf(text, "listen = tcp:%zu\non_demand = %s\n", 8000 + index,
                   ONE_OF(state, "false", "false", "true"));
    else if (extra < 22 && !is_one_shot)
        write_port(text, state, index);
}

static void write_edges(struct buf *text, const struct blueprint *blueprint, size_t index)
{
    const struct row *row = &blueprint->row[index];
    uint64_t state = row->edges;
    size_t parent = random_below(&state, index);
    for (size_t tries = 0; tries < 3 && kind_of(&blueprint->row[parent]) != SECTION_GROUP; tries++)
        parent = random_below(&state, index);
    if (parent && kind_of(&blueprint->row[parent]) == SECTION_GROUP &&
        !blueprint->row[parent].omitted)
        buf_printf(text, "group = n%zu\n", parent);

    static const char *const keys[] = {"after", "requires", "links"};
    for (size_t key = 0; key < COUNT_OF(keys); key++) {
        const char *lead = keys[key], *separator = " = ";
        for (size_t other = 1; other < index; other++) {
            bool can_link =
                kind_of(row) == SECTION_WORKER && kind_of(&blueprint->row[other]) == SECTION_WORKER;
            if (random_below(&state, 2 * index) || blueprint->row[other].omitted ||
                other == parent || (key == 2 && !can_link))
                continue;
            buf_printf(text, "%s%sn%zu", lead, separator, other);
            lead = "";
            separator = ", ";
        }
        buf_putc(text, '\n');
    }
}

static struct spec *load(const struct world *world, const struct blueprint *blueprint)
{
    struct buf text = {0};
    uint64_t state = blueprint->row[0].rules;
    buf_puts(&text, "[supervisor]\n");
    write_group(&text, &state, true);
    if (!random_below(&state, 8))
        buf_puts(&text, "exit_when_done = true\n");
    for (size_t i = 1; i < blueprint->rows; i++) {
        const struct row *row = &blueprint->row[i];
        if (row->omitted)
            continue;
        static const char *const kinds[] = {"group", "worker", "pool"};
        buf_printf(&text, "[%s:n%zu]\n", kinds[kind_of(row)], i);
        state = row->rules;
        if (!random_below(&state, 12))
            buf_puts(&text, "autostart = false\n");
        if (kind_of(row) == SECTION_GROUP)
            write_group(&text, &state, false);
        else
            write_process(&text, &state, row, i);
        write_edges(&text, blueprint, i);
    }

    struct diagnostics diagnostics = {0};
    struct spec *spec = spec_load_text("/sim.ini", buf_text(&text), NULL, &diagnostics);
    if (spec && world->is_tracing)
        printf("%s\n", buf_text(&text));
    diagnostics_free(&diagnostics);
    buf_free(&text);
    return spec;
}

static uint64_t any(struct world *world)
{
    return pick(world, UINT64_MAX);
}

struct spec *blueprint_draw(struct world *world)
{
    struct blueprint *blueprint = &world->blueprint;
    for (;;) {
        blueprint->rows = 2 + pick(world, MAX_ROWS - 1);
        for (size_t i = 0; i < blueprint->rows; i++) {
            struct row *row = &blueprint->row[i];
            row->shape = any(world);
            row->rules = any(world);
            row->edges = any(world);
            row->omitted = !pick(world, 10);
        }
        struct spec *spec = load(world, blueprint);
        if (spec)
            return spec;
    }
}

struct spec *blueprint_mutate(struct world *world)
{
    for (;;) {
        struct blueprint changed = world->blueprint;
        for (uint64_t edits = pick(world, 4); edits; edits--) {
            struct row *row = &changed.row[pick(world, changed.rows)];
            uint64_t *aspects[] = {&row->shape, &row->rules, &row->edges, &row->version,
                                   &row->version};
            if (pick(world, 5))
                *aspects[pick(world, COUNT_OF(aspects))] += any(world) | 1;
            else
                row->omitted = !row->omitted;
        }
        struct spec *spec = load(world, &changed);
        if (spec) {
            world->blueprint = changed;
            return spec;
        }
    }
}
