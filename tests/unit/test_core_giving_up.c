/* A worker's own restart limit, and a tree that exits when all is done. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "support/story.h"

#define DONE "[supervisor]|exit_when_done=true|backoff=0"

static void a_worker_gives_up_alone_until_it_is_started(void **state)
{
    struct story *story = *state;
    story_boot(story,
               "[supervisor]|backoff=0[worker:a]|max_restarts=1[worker:b][worker:c]|requires=a");
    assert_string_equal(story_exit(story, "a", 1), "-c +a +c");
    assert_string_equal(story_exit(story, "a", 0), "-c");
    assert_string_equal(story_state(story, "a"), "failed");
    assert_string_equal(story_state(story, "b"), "running");
    assert_string_equal(story_wait(story, 3600000), "");
    assert_string_equal(story_command(story, COMMAND_START, "a"), "+a +c ok");
    assert_string_equal(story_exit(story, "a", 1), "-c +a +c");
}

static void its_restarts_age_out(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:a]|max_restarts=1|max_seconds=10|backoff=0");
    for (int i = 0; i < 3; i++) {
        assert_string_equal(story_exit(story, "a", 1), "+a");
        story_wait(story, 10001);
    }
}

static void a_strategy_neither_clears_its_count_nor_brings_it_back(void **state)
{
    struct story *story = *state;
    story_boot(story,
               "[supervisor]|strategy=one_for_all|backoff=0[worker:a]|max_restarts=1[worker:b]");
    assert_string_equal(story_exit(story, "a", 1), "-b +a +b");
    assert_string_equal(story_exit(story, "b", 1), "-a +a +b");
    assert_string_equal(story_exit(story, "a", 1), "");
    assert_string_equal(story_exit(story, "b", 1), "+b");
    assert_string_equal(story_state(story, "a"), "failed");
}

static void a_critical_worker_uses_up_its_restarts_first(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:a]|critical=true|max_restarts=1[worker:b]");
    assert_string_equal(story_exit(story, "a", 3), "+a");
    assert_string_equal(story_exit(story, "a", 4), "-b");
    assert_int_equal(story->exit_code, 4);
}

static void the_tree_exits_with_the_first_failure_that_stands(void **state)
{
    struct story *story = *state;
    story_boot(story,
               DONE "[worker:a]|restart=transient[worker:b]|restart=temporary"
                    "[worker:c]|restart=temporary[worker:d]|requires=c[worker:e]|autostart=no");
    story_exit(story, "a", 3);
    story_exit(story, "c", 4);
    story_exit(story, "b", 5);
    assert_int_equal(story->exit_code, -1);
    story_exit(story, "a", 0);
    assert_int_equal(story->exit_code, 4);
}

static void giving_up_after_normal_ends_is_no_success(void **state)
{
    struct story *story = *state;
    story_boot(story, DONE "[worker:a]|max_restarts=0");
    story_exit(story, "a", 0);
    assert_int_equal(story->exit_code, 1);
}

static void what_is_yet_to_run_keeps_the_tree_up(void **state)
{
    struct story *story = *state;
    story->slow_to_start = " job ";
    story_boot(story, DONE "[worker:a]|backoff=1m[worker:job]|ready=exit|every=1h"
                           "[worker:lazy]|listen=tcp:80|on_demand=true");
    story_exit(story, "job", 0);
    story_exit(story, "a", 1);
    story_exit(story, "a", 1);
    const char *names[] = {"a", "job", "lazy"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(story->exit_code, -1);
        assert_string_equal(story_command(story, COMMAND_STOP, names[i]), "ok");
    }
    assert_int_equal(story->exit_code, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY_TEST(a_worker_gives_up_alone_until_it_is_started),
        STORY_TEST(its_restarts_age_out),
        STORY_TEST(a_strategy_neither_clears_its_count_nor_brings_it_back),
        STORY_TEST(a_critical_worker_uses_up_its_restarts_first),
        STORY_TEST(the_tree_exits_with_the_first_failure_that_stands),
        STORY_TEST(giving_up_after_normal_ends_is_no_success),
        STORY_TEST(what_is_yet_to_run_keeps_the_tree_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
