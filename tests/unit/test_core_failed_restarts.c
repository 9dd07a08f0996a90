/* What becomes of a worker that a reload restarted, when the new version fails. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "support/story.h"

#define A "[worker:a]|ready=spawn"
#define B "[worker:b]|ready=spawn"
#define NEW "|nice=1"
#define DIED(name) name " exited with code 1 after 0ms, short of its min_uptime of 1s"

static void boot(struct story *story, const char *ini)
{
    story_boot(story, ini);
    story_wait(story, 5000);
}

static bool is_new(struct story *story, const char *name)
{
    return node_launch(story_node(story, name)).section->limits->nice == 1;
}

static void it_goes_back_before_the_command_ends_and_stays_back(void **state)
{
    struct story *story = *state;
    boot(story, A);
    assert_string_equal(story_reload(story, A NEW), "-a +a");
    assert_string_equal(story_exit(story, "a", 1), "~a +a");
    assert_string_equal(story_wait(story, 1000), "error(" DIED("a") "; rolled back a)");
    assert_false(is_new(story, "a"));
    story_exit(story, "a", 1);
    story_wait(story, 5000);
    assert_false(is_new(story, "a"));

    story_reload(story, A NEW);
    story_exit(story, "a", 1);
    assert_string_equal(story_wait(story, 1000), "error(" DIED("a") "; rolled back a)");
    story_reload(story, A NEW);
    assert_string_equal(story_wait(story, 1000), "ok");
    assert_true(is_new(story, "a"));
    assert_false(node_is_rolled_back(story_node(story, "a")));
}

static void one_that_works_in_the_new_version_is_left_alone(void **state)
{
    struct story *story = *state;
    boot(story, A B);
    story_reload(story, A NEW B NEW);
    assert_string_equal(story_exit(story, "a", 1), "~a +a");
    assert_string_equal(story_wait(story, 1000), "error(" DIED("a") "; rolled back a)");
    assert_true(is_new(story, "b"));
    story_exit(story, "b", 1);
    assert_true(is_new(story, "b"));
}

static void one_that_fails_later_in_the_same_reload_goes_back_too(void **state)
{
    struct story *story = *state;
    boot(story, A "[worker:b]");
    story->slow_to_start = " b ";
    story_reload(story, A NEW "[worker:b]" NEW);
    story_exit(story, "a", 1);
    assert_string_equal(story_wait(story, 5000), "");
    story->slow_to_start = NULL;
    assert_string_equal(story_exit(story, "b", 1),
                        "~b +b error(" DIED("a") "; b exited with code 1 before it was ready; "
                                                 "rolled back a, b)");
    assert_false(is_new(story, "a") || is_new(story, "b"));
}

static void what_requires_it_returns_with_it(void **state)
{
    struct story *story = *state;
    boot(story, "[worker:a][worker:b]|requires=a[worker:c]|requires=a");
    story->slow_to_start = " a ";
    story_reload(story, "[worker:a]" NEW "[worker:b]|requires=a" NEW "[worker:c]|requires=a");
    story_exit(story, "a", 1);
    assert_string_equal(story_ready(story, "a"), "+c +b error(a exited with code 1 before it was "
                                                 "ready; rolled back a, b)");
    assert_false(is_new(story, "a") || is_new(story, "b"));
}

static void a_critical_one_does_not_end_the_tree(void **state)
{
    struct story *story = *state;
    boot(story, A "|restart=temporary|critical=true");
    story_reload(story, A "|restart=temporary|critical=true" NEW);
    story_exit(story, "a", 1);
    assert_string_equal(story_wait(story, 1000), "error(" DIED("a") "; rolled back a)");
    assert_int_equal(story->exit_code, -1);
    story_exit(story, "a", 3);
    assert_int_equal(story->exit_code, 3);
}

static void it_does_not_make_the_root_give_up(void **state)
{
    struct story *story = *state;
    boot(story, "[supervisor]|max_restarts=0" A);
    story_reload(story, "[supervisor]|max_restarts=0" A NEW);
    assert_string_equal(story_exit(story, "a", 1), "~a +a");
    assert_string_equal(story_wait(story, 1000), "error(" DIED("a") "; rolled back a)");
    assert_false(is_new(story, "a"));
    /* The old version's own crash counts. */
    story_exit(story, "a", 1);
    assert_int_equal(story->exit_code, 1);
}

static void two_bad_reloads_go_back_to_before_both(void **state)
{
    struct story *story = *state;
    boot(story, A);
    const struct section *old = node_launch(story_node(story, "a")).section;
    story_reload(story, A NEW);
    story_reload(story, A "|nice=2");
    story_exit(story, "a", 1);
    story_wait(story, 5000);
    assert_ptr_equal(node_launch(story_node(story, "a")).section, old);
}

static void a_rollback_that_fails_says_so(void **state)
{
    struct story *story = *state;
    boot(story, A);
    story_reload(story, A NEW);
    story_exit(story, "a", 1);
    assert_string_equal(story_exit(story, "a", 1),
                        "error(" DIED("a") "; the rollback failed too: " DIED("a") ") +a");
}

static void assert_stays_new(struct story *story, const char *ini)
{
    story_reload(story, ini);
    assert_string_equal(story_exit(story, "a", 1), "error(" DIED("a") ") +a");
    assert_true(is_new(story, "a"));
}

static void one_that_did_not_work_has_nothing_to_go_back_to(void **state)
{
    struct story *story = *state;
    story_boot(story, A);
    story_exit(story, "a", 1);
    assert_stays_new(story, A NEW);
}

static void nor_has_one_that_changed_its_group(void **state)
{
    boot(*state, A);
    assert_stays_new(*state, "[group:g]" A NEW "|group=g");
}

static void nor_one_whose_address_went_to_another(void **state)
{
    boot(*state, A "|listen=tcp:8000");
    assert_stays_new(*state, A NEW B "|listen=tcp:8000");
}

static void an_old_migration_does_not_run_again(void **state)
{
    struct story *story = *state;
    boot(story, "[worker:m]|ready=exit|restart=temporary");
    story->slow_to_start = " m ";
    story_reload(story, "[worker:m]|ready=exit|restart=temporary" NEW);
    assert_string_equal(story_exit(story, "m", 1), "error(m exited with code 1)");
    assert_string_equal(story_state(story, "m"), "failed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY_TEST(it_goes_back_before_the_command_ends_and_stays_back),
        STORY_TEST(one_that_works_in_the_new_version_is_left_alone),
        STORY_TEST(one_that_fails_later_in_the_same_reload_goes_back_too),
        STORY_TEST(what_requires_it_returns_with_it),
        STORY_TEST(a_critical_one_does_not_end_the_tree),
        STORY_TEST(it_does_not_make_the_root_give_up),
        STORY_TEST(two_bad_reloads_go_back_to_before_both),
        STORY_TEST(a_rollback_that_fails_says_so),
        STORY_TEST(one_that_did_not_work_has_nothing_to_go_back_to),
        STORY_TEST(nor_has_one_that_changed_its_group),
        STORY_TEST(nor_one_whose_address_went_to_another),
        STORY_TEST(an_old_migration_does_not_run_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
