/* Health counts, the watchdog, and deadlines that move. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "support/story.h"

static const char *report(struct story *story, struct event event)
{
    event.launch = node_launch(story_node(story, "a")).number;
    return story_post(story, event);
}

static const char *probe(struct story *story, const char *failure)
{
    return report(story, (struct event){.kind = EVENT_PROBED, .text = failure});
}

static void only_failures_in_a_row_count(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:a]|health=tcp:1|health_failures=2");
    assert_string_equal(probe(story, "refused"), "");
    assert_string_equal(probe(story, NULL), "");
    assert_string_equal(probe(story, "refused"), "");
    assert_string_equal(probe(story, "refused"), "-a +a");
    assert_string_equal(probe(story, "refused"), "");
}

static void the_watchdog_runs_from_readiness_and_from_each_sign_of_life(void **state)
{
    struct story *story = *state;
    story->slow_to_start = " a ";
    story_boot(story, "[worker:a]|watchdog=1s");
    assert_string_equal(story_wait(story, 5000), "");
    story_ready(story, "a");
    assert_string_equal(story_wait(story, 999), "");
    report(story, (struct event){.kind = EVENT_ALIVE});
    assert_string_equal(story_wait(story, 999), "");
    assert_string_equal(story_wait(story, 1), "-a +a");
}

static void an_extension_never_shortens_a_deadline(void **state)
{
    struct story *story = *state;
    story->slow_to_start = " a ";
    story_boot(story, "[worker:a]|ready_timeout=2s");
    report(story, (struct event){.kind = EVENT_EXTEND, .ms = 1});
    assert_string_equal(story_wait(story, 1999), "");
    report(story, (struct event){.kind = EVENT_EXTEND, .ms = 3000});
    report(story, (struct event){.kind = EVENT_UNWATCHED, .ms = 500});
    assert_string_equal(story_wait(story, 3499), "");
    assert_string_equal(story_wait(story, 1), "-a +a");
}

static void lost_time_puts_off_a_deadline_but_no_periodic_run(void **state)
{
    struct story *story = *state;
    story->slow_to_stop = " a ";
    story_boot(story, "[worker:a]|stop_timeout=10s[worker:job]|ready=exit|every=11s");
    assert_string_equal(story_command(story, COMMAND_STOP, "a"), "-a");
    story->now += 11000;
    story_post(story, (struct event){.kind = EVENT_LATE, .ms = 11000});
    assert_string_equal(story_wait(story, 0), "+job");
    assert_string_equal(story_wait(story, 9999), "");
    assert_string_equal(story_wait(story, 1), "!a");
}

static void readiness_takes_back_a_word_of_stopping(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:a]|stop_timeout=1s");
    report(story, (struct event){.kind = EVENT_STOPPING});
    assert_string_equal(story_state(story, "a"), "stopping");
    story_ready(story, "a");
    assert_string_equal(story_wait(story, 5000), "");
    assert_string_equal(story_state(story, "a"), "running");
    assert_false(tree_times_a_process(story->tree));
    report(story, (struct event){.kind = EVENT_STOPPING});
    assert_string_equal(story_wait(story, 1000), "!a +a");
}

static void no_deadline_expires_while_someone_is_attached(void **state)
{
    struct story *story = *state;
    story->slow_to_start = " a ";
    story_boot(story, "[worker:a]|watchdog=1s|ready_timeout=2s");
    report(story, (struct event){.kind = EVENT_ATTENDED});
    assert_string_equal(story_wait(story, 9000), "");
    story_ready(story, "a");
    assert_string_equal(story_wait(story, 9500), "");
    report(story, (struct event){.kind = EVENT_UNATTENDED});
    assert_string_equal(story_wait(story, 999), "");
    assert_string_equal(story_wait(story, 1), "-a +a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY_TEST(only_failures_in_a_row_count),
        STORY_TEST(the_watchdog_runs_from_readiness_and_from_each_sign_of_life),
        STORY_TEST(an_extension_never_shortens_a_deadline),
        STORY_TEST(lost_time_puts_off_a_deadline_but_no_periodic_run),
        STORY_TEST(readiness_takes_back_a_word_of_stopping),
        STORY_TEST(no_deadline_expires_while_someone_is_attached),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
