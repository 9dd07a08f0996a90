#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "route/resizer.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

static const struct message_rules rules = {.resizer = {100, 30, 20, 10, 100, 5000}};
static const struct section pool = {.min_size = 1, .max_size = 12, .messages = &rules};

struct trial {
    struct resizer resizer;
    uint64_t size, now;
    int changes;
};

/* `jobs` at once for a time, observed only when the load changes and at deadlines. */
static void offer(struct trial *trial, uint64_t jobs, uint64_t duration)
{
    uint64_t end = trial->now + duration;
    while (trial->now < end) {
        uint64_t busy = jobs < trial->size ? jobs : trial->size;
        struct pool_load load = {trial->size, trial->size, 0, busy, jobs - busy, busy};
        uint64_t size = resizer_observe(&trial->resizer, &pool, &load, trial->now);
        uint64_t deadline = resizer_deadline(&trial->resizer, &pool);
        if (size == trial->size)
            trial->now = deadline < end ? deadline : end;
        trial->changes += size != trial->size;
        trial->size = size;
    }
}

TEST(it_grows_by_a_fifth_at_each_interval_up_to_the_limit)
{
    struct trial trial = {.size = 5};
    const uint64_t sizes[] = {6, 8, 10, 12, 12};
    offer(&trial, 100, 50);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        offer(&trial, 100, 100);
        assert_int_equal(trial.size, sizes[i]);
    }
    assert_int_equal(resizer_deadline(&trial.resizer, &pool), UNLIMITED);
}

TEST(a_short_burst_grows_nothing)
{
    struct trial trial = {.size = 1};
    for (int i = 0; i < 100; i++) {
        offer(&trial, 50, 90);
        offer(&trial, 0, 10);
    }
    assert_int_equal(trial.changes, 0);
}

TEST(it_waits_for_routees_that_are_starting)
{
    struct resizer resizer = {0};
    struct pool_load load = {.size = 3, .up = 2, .coming = 1, .busy = 2, .queued = 50};
    assert_int_equal(resizer_observe(&resizer, &pool, &load, 0), 3);
    assert_int_equal(resizer_observe(&resizer, &pool, &load, 60000), 3);
}

TEST(a_quiet_pool_shrinks_to_its_least_and_then_sleeps)
{
    struct trial trial = {.size = 12};
    offer(&trial, 0, 4999);
    assert_int_equal(trial.size, 12);
    offer(&trial, 0, 2);
    assert_int_equal(trial.size, 10);
    offer(&trial, 0, 10000);
    assert_int_equal(trial.size, 1);
    assert_int_equal(resizer_deadline(&trial.resizer, &pool), UNLIMITED);
}

TEST(only_idle_routees_are_shrunk)
{
    struct resizer resizer = {0};
    struct pool_load load = {.size = 12, .up = 12, .busy = 1, .last_busy = 12};
    assert_int_equal(resizer_observe(&resizer, &pool, &load, 0), 12);
    assert_int_equal(resizer_observe(&resizer, &pool, &load, 5000), 12);
    assert_int_equal(resizer_deadline(&resizer, &pool), UNLIMITED);
    load.last_busy = 11;
    assert_int_equal(resizer_observe(&resizer, &pool, &load, 5001), 11);
}

TEST(it_does_not_flap)
{
    for (uint64_t jobs = 0; jobs < 15; jobs++) {
        for (uint64_t size = 1; size <= 12; size++) {
            struct trial trial = {.size = size};
            offer(&trial, jobs, 60000);
            trial.changes = 0;
            offer(&trial, jobs, 600000);
            assert_int_equal(trial.changes, 0);
            assert_true(trial.size >= (jobs < 12 ? jobs : 12));
        }
    }
    struct trial bursts = {.size = 12};
    for (int i = 0; i < 100; i++) {
        offer(&bursts, 40, 200);
        offer(&bursts, 0, 3000);
    }
    assert_int_equal(bursts.changes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_grows_by_a_fifth_at_each_interval_up_to_the_limit),
        cmocka_unit_test(a_short_burst_grows_nothing),
        cmocka_unit_test(it_waits_for_routees_that_are_starting),
        cmocka_unit_test(a_quiet_pool_shrinks_to_its_least_and_then_sleeps),
        cmocka_unit_test(only_idle_routees_are_shrunk),
        cmocka_unit_test(it_does_not_flap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
