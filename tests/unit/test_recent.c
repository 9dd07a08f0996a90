#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/hash.h"
#include "core/history.h"
#include "daemon/log/pattern.h"
#include "daemon/log/recent.h"

enum { SHARE = 2048 };

static struct buf seen;

static void add(struct recent *recent, uint64_t launch, const char *text)
{
    static uint64_t serial;
    struct lines lines = {.launch = launch, .serial = ++serial, .text = text, .size = strlen(text)};
    recent_add(recent, &lines, SHARE);
}

static void collect(void *context, const struct log_line *line)
{
    (void)context;
    buf_printf(&seen, "%s%.*s\n", line->name, (int)line->length, line->text);
}

static const char *of_launch(struct recent *recent, uint64_t launch, size_t limit)
{
    buf_clear(&seen);
    recent_replay_launch(recent, launch, limit, collect, NULL);
    return buf_text(&seen);
}

static void assert_ends_with(const struct buf *all, const char *tail)
{
    size_t length = strlen(tail);
    assert_in_range(length, 1, all->length);
    assert_memory_equal(all->data + all->length - length, tail, length);
    assert_true(length == all->length || all->data[all->length - length - 1] == '\n');
}

static void what_is_kept_is_a_bounded_tail_with_no_gap(void **state)
{
    (void)state;
    struct recent recent;
    recent_init(&recent, "");
    struct buf all = {0};
    uint64_t seed = 7;
    for (uint64_t launch = 1, number = 0; launch <= 300; launch++) {
        for (uint64_t reads = 1 + random_below(&seed, 8); reads; reads--) {
            size_t start = all.length;
            for (uint64_t lines = 1 + random_below(&seed, reads % 2 ? 3 : 90); lines; lines--)
                buf_printf(&all, "%*d\n", (int)random_below(&seed, 80), (int)number++);
            add(&recent, launch, buf_text(&all) + start);
            assert_in_range(recent.cost, 1, SHARE);
            assert_ends_with(&all, of_launch(&recent, launch, SIZE_MAX));
        }
        recent_keep_last_words(&recent, launch, SHARE);
        assert_ends_with(&all, of_launch(&recent, launch, SIZE_MAX));
        assert_in_range(seen.length, 1, SHARE / 4);
    }
    buf_free(&all);
    recent_free(&recent);
}

static void last_words_outlast_later_floods(void **state)
{
    (void)state;
    struct recent recent;
    recent_init(&recent, "");
    for (uint64_t launch = 1; launch <= ENDS_KEPT + 1; launch++) {
        add(&recent, launch, "one\ntwo\n");
        add(&recent, launch, "three\n");
        recent_keep_last_words(&recent, launch, SHARE);
    }
    for (int i = 0; i < SHARE; i++)
        add(&recent, 99, "flood\n");
    assert_string_equal(of_launch(&recent, 1, 2), "");
    assert_string_equal(of_launch(&recent, 2, 2), "two\nthree\n");
    recent_free(&recent);
}

static void a_huge_line_keeps_its_start(void **state)
{
    (void)state;
    struct recent recent;
    recent_init(&recent, "");
    char *huge = xasprintf("earlier\n%-*s\n", 3 * SHARE, "start");
    add(&recent, 1, huge);
    assert_memory_equal(of_launch(&recent, 1, 9), "start ", 6);
    assert_in_range(seen.length, SHARE / 2, SHARE);
    free(huge);
    recent_free(&recent);
}

static void workers_merge_in_the_order_of_reading(void **state)
{
    (void)state;
    struct recent a, b;
    recent_init(&a, "a");
    recent_init(&b, "b");
    add(&a, 1, "1\n2\n");
    add(&b, 2, "3\n\n");
    add(&a, 1, "4\n");
    buf_clear(&seen);
    recent_replay((struct recent *[]){&a, &b}, 2, 4, collect, NULL);
    assert_string_equal(buf_text(&seen), "a2\nb3\nb\na4\n");
    recent_free(&a);
    recent_free(&b);
}

static bool is_ready_line(const char *expression, const char *text)
{
    struct pattern *pattern = pattern_create(expression);
    assert_non_null(pattern);
    bool is_match =
        pattern_matches_lines(pattern, &(struct lines){.text = text, .size = strlen(text)});
    pattern_free(pattern);
    return is_match;
}

static void ready_patterns_match_one_line_as_it_is_shown(void **state)
{
    (void)state;
    assert_true(is_ready_line("^up$", "no\n\x1b[32mup\x1b[0m\r\n"));
    assert_true(is_ready_line("never|port [0-9]+", "\xff on port 80.\n"));
    assert_false(is_ready_line("^up", "not up\n"));
    assert_false(is_ready_line("a.b", "a\nb\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_kept_is_a_bounded_tail_with_no_gap),
        cmocka_unit_test(last_words_outlast_later_floods),
        cmocka_unit_test(a_huge_line_keeps_its_start),
        cmocka_unit_test(workers_merge_in_the_order_of_reading),
        cmocka_unit_test(ready_patterns_match_one_line_as_it_is_shown),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    buf_free(&seen);
    return failed;
}
