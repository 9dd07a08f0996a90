#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/hash.h"
#include "base/screen.h"

static void lines_read_as_on_a_terminal(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"plain \x1b[31mred\x1b[0m\t\x01\xff", "plain \x1b[31mred\x1b[0m\t\x01\xff"},
        {"10%\r55%\r100%", "100%"},
        {"saved with CRLF\r", "saved with CRLF"},
        {"copying żółw\rdone   ", "done    żółw"},
        {"a long frame\r\x1b[Kshort", "short"},
        {"a long frame\x1b[2K\x1b[1Gshort", "short"},
        {"working |\b/\b-\bok", "working ok"},
        {"\x1b[2J\x1b[3J\x1b[HStarting", "Starting"},
        {"\x1b"
         "cStarting",
         "Starting"},
        {"old screen\x1b[2J\x1b[Hnew", "new"},
        {"last words\x1b[2J\x1b[H", "last words"},
        {"\x1b[?25lspin\x1b[?25h", "spin"},
        {"\x1b]0;title\a\x1b[2J", "\x1b]0;title\a"},
        {"abc\x1b[2DX\x1b[3CY", "aXc  Y"},
        {"abcd\x1b[2D\x1b[1K", "   d"},
        {"\x1b[1m\x1b[31mfail\x1b[m!\r\x1b[32mok", "\x1b[32mok\x1b[0m\x1b[1m\x1b[31mil\x1b[0m!"},
        {"cut\r\x1b[3", "\x1b[3"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct buf out = {0};
        screen_settle(&out, rows[i][0], strlen(rows[i][0]));
        assert_string_equal(buf_text(&out), rows[i][1]);
        buf_free(&out);
    }
}

static void no_return_survives_and_growth_is_bounded(void **state)
{
    (void)state;
    static const char *const parts[] = {"\r",      "\b",      "x",        "ż",      "\x1b[9999C",
                                        "\x1b[1K", "\x1b[2K", "\x1b[31m", "\x1b[m", "\x1b[9999G",
                                        "\x1b[H",  "\x1b",    "[",        "\x1b]",  "\a"};
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        struct buf in = {0}, out = {0};
        for (uint64_t count = random_below(&seed, 40); count; count--)
            buf_puts(&in, parts[random_below(&seed, COUNT_OF(parts))]);
        screen_settle(&out, in.data, in.length);
        assert_null(strpbrk(buf_text(&out), "\r\b"));
        assert_in_range(out.length, 0, 512 + 70 * in.length);
        buf_free(&in);
        buf_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_read_as_on_a_terminal),
        cmocka_unit_test(no_return_survives_and_growth_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
