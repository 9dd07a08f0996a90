/* CPU time over a changing family of processes. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "base/alloc.h"
#include "daemon/control/tally.h"

#include <cmocka.h>

static uint64_t update(struct tally *tally, const struct cpu_reading *readings, size_t count)
{
    return tally_update(
        tally, memcpy(xcalloc(count, sizeof *readings), readings, count * sizeof *readings), count);
}

/* Each reading is {pid, started, own, children}. */
#define GAIN(tally, ...)                               \
    update(tally, (struct cpu_reading[]){__VA_ARGS__}, \
           COUNT_OF(((struct cpu_reading[]){__VA_ARGS__})))

static void a_child_counts_once_when_its_parent_waits_for_it(void **state)
{
    (void)state;
    struct tally tally = {0};
    assert_int_equal(GAIN(&tally, {20, 1, 10, 0}, {11, 2, 500, 0}), 510);
    assert_int_equal(GAIN(&tally, {20, 1, 15, 530}), 5 + 30);
    assert_int_equal(tally_close(&tally, 600), 600 - 545);
}

static void a_wait_that_shows_a_measurement_late_counts_once(void **state)
{
    (void)state;
    struct tally tally = {0};
    assert_int_equal(GAIN(&tally, {10, 1, 0, 0}, {11, 2, 500, 0}), 500);
    assert_int_equal(GAIN(&tally, {10, 1, 0, 0}), 0);
    assert_int_equal(GAIN(&tally, {10, 1, 0, 520}), 20);
    assert_int_equal(tally_close(&tally, 520), 0);
}

static void an_orphans_end_hides_nobody_elses_time(void **state)
{
    (void)state;
    struct tally tally = {0};
    assert_int_equal(GAIN(&tally, {10, 1, 0, 0}, {11, 2, 9000, 0}), 9000);
    assert_int_equal(GAIN(&tally, {10, 1, 70, 0}), 70);
    assert_int_equal(GAIN(&tally, {10, 1, 100, 0}), 30);
    assert_int_equal(GAIN(&tally, {10, 1, 100, 40}), 40);
    assert_int_equal(tally_close(&tally, 150), 10);
}

static void a_process_is_known_by_pid_and_start_together(void **state)
{
    (void)state;
    struct tally tally = {0};
    assert_int_equal(GAIN(&tally, {11, 2, 300, 0}, {10, 1, 0, 0}, {11, 2, 300, 0}), 300);
    assert_int_equal(GAIN(&tally, {10, 1, 0, 300}, {11, 7, 40, 0}), 40);
    assert_int_equal(tally_close(&tally, 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_counts_once_when_its_parent_waits_for_it),
        cmocka_unit_test(a_wait_that_shows_a_measurement_late_counts_once),
        cmocka_unit_test(an_orphans_end_hides_nobody_elses_time),
        cmocka_unit_test(a_process_is_known_by_pid_and_start_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
