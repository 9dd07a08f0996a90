/* Starts that fail, under start_retries. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "support/story.h"

static void each_pause_is_a_second_longer_and_then_it_gives_up(void **state)
{
    struct story *story = *state;
    story->slow_to_start = " a ";
    story_boot(story, "[worker:a]|start_retries=2|restart=temporary");
    for (int round = 0; round < 2; round++) {
        for (uint64_t seconds = 1; seconds <= 2; seconds++) {
            assert_string_equal(
                story_exit(story, "a", 0),
                round && seconds == 1 ? "error(a exited with code 0 before it was ready)" : "");
            assert_string_equal(story_wait(story, seconds * 1000 - 1), "");
            assert_string_equal(story_wait(story, 1), "+a");
        }
        story_exit(story, "a", 1);
        assert_string_equal(story_state(story, "a"), "failed");
        assert_true(node_has_given_up(story_node(story, "a")));
        assert_string_equal(story_wait(story, 60000), "");
        assert_string_equal(story_command(story, COMMAND_START, "a"), "+a");
    }
}

static void a_run_that_came_up_clears_the_count_and_follows_restart(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:a]|start_retries=1|ready=spawn|backoff_reset=1s");
    for (int round = 0; round < 3; round++) {
        assert_string_equal(story_exit(story, "a", 1), "");
        assert_string_equal(story_wait(story, 1000), "+a");
        story_wait(story, 1000);
        assert_string_equal(story_exit(story, "a", 1), "+a");
    }
}

static void a_quick_job_that_succeeds_has_not_failed_to_start(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:a]|start_retries=3|ready=spawn|restart=transient");
    story_exit(story, "a", 0);
    assert_string_equal(story_state(story, "a"), "done");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY_TEST(each_pause_is_a_second_longer_and_then_it_gives_up),
        STORY_TEST(a_run_that_came_up_clears_the_count_and_follows_restart),
        STORY_TEST(a_quick_job_that_succeeds_has_not_failed_to_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
