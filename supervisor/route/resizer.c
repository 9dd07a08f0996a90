#include "route/resizer.h"

/* Once a pool has proved quiet, each further step waits only this part of `shrink_after`. */
enum { FURTHER_STEP_DIVISOR = 5 };

static uint64_t step_of(uint64_t size, uint64_t percent)
{
    return (size * percent + 99) / 100;
}

static void enter(struct resizer *resizer, enum resizer_phase phase, uint64_t size, uint64_t now)
{
    resizer->phase = phase;
    resizer->since = now;
    resizer->size = size;
    resizer->busy_ms = 0;
}

static uint64_t grow(struct resizer *resizer, const struct section *pool,
                     const struct pool_load *load, uint64_t now)
{
    /* Routees that are on their way have not had their chance to help yet. */
    if (load->size >= pool->max_size || load->coming > 0 || load->up < load->size) {
        enter(resizer, RESIZER_RESTING, load->size, now);
        return load->size;
    }
    if (resizer->phase != RESIZER_PRESSED)
        enter(resizer, RESIZER_PRESSED, load->size, now);
    if (now < resizer_deadline(resizer, pool))
        return load->size;

    uint64_t size = load->size + step_of(load->size, pool->messages->resizer.grow_by);
    enter(resizer, RESIZER_RESTING, size, now);
    return size < pool->max_size ? size : pool->max_size;
}

static uint64_t shrink(struct resizer *resizer, const struct section *pool,
                       const struct pool_load *load, uint64_t now)
{
    uint64_t size = load->size;
    const struct resizer_rules *rules = &pool->messages->resizer;
    if (size <= pool->min_size) {
        enter(resizer, RESIZER_RESTING, size, now);
        return size;
    }
    bool is_measuring = resizer->phase != RESIZER_RESTING && resizer->phase != RESIZER_PRESSED;
    if (!is_measuring || resizer->size != size)
        enter(resizer, RESIZER_MEASURING, size, now);
    if (resizer->phase != RESIZER_OVERDUE && now < resizer_deadline(resizer, pool))
        return size;

    uint64_t elapsed = now > resizer->since ? now - resizer->since : 1;
    uint64_t busy_percent = resizer->busy_ms * 100 / elapsed; /* of one routee */
    uint64_t step = step_of(size, rules->shrink_by);
    /* Keep enough routees that the same load would not grow the pool again. */
    uint64_t needed = busy_percent / rules->grow_at + 1;
    uint64_t least = needed > pool->min_size ? needed : pool->min_size;
    if (busy_percent >= rules->shrink_below * size || least >= size) {
        enter(resizer, RESIZER_MEASURING, size, now);
        return size;
    }
    if (load->last_busy >= size) {
        resizer->phase = RESIZER_OVERDUE;
        return size;
    }
    least = load->last_busy > least ? load->last_busy : least;
    size = size - least > step ? size - step : least;
    enter(resizer, size > pool->min_size ? RESIZER_SHRINKING : RESIZER_RESTING, size, now);
    return size;
}

uint64_t resizer_observe(struct resizer *resizer, const struct section *pool,
                         const struct pool_load *load, uint64_t now)
{
    resizer->busy_ms += resizer->busy * (now - resizer->observed_at);
    resizer->busy = load->busy;
    resizer->observed_at = now;

    bool is_pressed =
        load->queued > 0 && load->busy * 100 >= pool->messages->resizer.grow_at * load->up;
    return is_pressed ? grow(resizer, pool, load, now) : shrink(resizer, pool, load, now);
}

uint64_t resizer_deadline(const struct resizer *resizer, const struct section *pool)
{
    const struct resizer_rules *rules = &pool->messages->resizer;
    uint64_t wait = UNLIMITED;
    switch (resizer->phase) {
    case RESIZER_RESTING:
    case RESIZER_OVERDUE:
        break;
    case RESIZER_PRESSED:
        wait = rules->grow_after_ms;
        break;
    case RESIZER_MEASURING:
        wait = rules->shrink_after_ms;
        break;
    case RESIZER_SHRINKING:
        wait = rules->shrink_after_ms / FURTHER_STEP_DIVISOR;
        break;
    }
    return wait == UNLIMITED ? UNLIMITED : resizer->since + (wait ? wait : 1);
}
