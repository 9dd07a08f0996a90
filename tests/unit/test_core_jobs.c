/* Housekeeping waits for jobs, and nothing urgent waits for housekeeping. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "support/story.h"

#define POOL "[pool:p]|size = 2|routing = balancing|protocol = lines|stop_timeout = 5s|"

enum { HOUR = 3600 * 1000 };

static const char *post(struct story *story, enum event_kind kind, const char *name)
{
    return story_post(
        story, (struct event){.kind = kind, .launch = node_launch(story_node(story, name)).number});
}

static void scale_down_during_a_job(struct story *story, const char *ini)
{
    story->at_work = " p.2 ";
    story_boot(story, ini);
    assert_string_equal(story_scale(story, "p", 1), "");
    assert_string_equal(story_wait(story, HOUR), "~p.2");
}

static void a_scale_waits_however_long_the_job_takes(void **state)
{
    struct story *story = *state;
    scale_down_during_a_job(story, POOL);
    assert_string_equal(post(story, EVENT_DRAINED, "p.2"), "-p.2 ok");
}

static void a_stop_leaves_the_job_only_its_stop_timeout(void **state)
{
    struct story *story = *state;
    scale_down_during_a_job(story, POOL);
    assert_string_equal(story_command(story, COMMAND_STOP, "p"), "-p.1");
    assert_string_equal(story_wait(story, 4999), "");
    assert_string_equal(story_wait(story, 1), "-p.2 ok ok");
}

static void a_sick_worker_does_not_wait_for_the_job_of_its_follower(void **state)
{
    struct story *story = *state;
    scale_down_during_a_job(story, "[supervisor]|start = sequential|[worker:a]|" POOL "after = a|");
    struct event sick = {EVENT_FAILED, node_launch(story_node(story, "a")).number,
                         .failure = FAILURE_HEALTH};
    assert_string_equal(story_post(story, sick), "-a +a");
    assert_string_equal(story_wait(story, HOUR), "");
}

static void what_a_job_requires_lasts_through_its_wait(void **state)
{
    struct story *story = *state;
    story->at_work = " p.2 ";
    story_boot(story, "[worker:db]|" POOL "requires = db|");
    assert_string_equal(post(story, EVENT_OVERGROWN, "db"), "-p.1");
    assert_string_equal(story_wait(story, HOUR), "~p.2");
    assert_string_equal(story_command(story, COMMAND_STOP, "db"), "");
    assert_string_equal(story_wait(story, 5000), "-p.2 -db ok");
}

static void an_answer_clears_the_backoff(void **state)
{
    struct story *story = *state;
    story_boot(story, POOL);
    for (int i = 0; i < 5; i++) {
        post(story, EVENT_ANSWERED, "p.1");
        assert_string_equal(story_exit(story, "p.1", 1), "+p.1");
    }
    assert_string_equal(story_exit(story, "p.1", 1), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY_TEST(a_scale_waits_however_long_the_job_takes),
        STORY_TEST(a_stop_leaves_the_job_only_its_stop_timeout),
        STORY_TEST(a_sick_worker_does_not_wait_for_the_job_of_its_follower),
        STORY_TEST(what_a_job_requires_lasts_through_its_wait),
        STORY_TEST(an_answer_clears_the_backoff),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
