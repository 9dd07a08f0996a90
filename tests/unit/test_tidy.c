/* What a log gets of a terminal's output, however the reads fall. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "daemon/log/tidy.h"

static void each_size_of_read_gives_the_same(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a\r\nb\r\r\n", "a\nb\n"},
        {"10%\r100%\r\n", "10%\r100%\n"},
        {"\r\x1b[K\x1b[1mbold\a\r\n", "\r\x1b[K\x1b[1mbold\n"},
        {"\x1b]0;title\aa\x1b]8;;url\x1b\\b\r\n", "ab\n"},
        {"\x1b]0;never closed\r\nnext\r\n", "\nnext\n"},
        {"\x1b]0;cut short\x1b[0ma", "\x1b[0ma"},
        {"a\r\n\r\n\r\n\r\n\r\nb\r\n\r\nc", "a\n\n\nb\n\nc"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t size = strlen(cases[i][0]);
        for (size_t step = 1; step <= size; step++) {
            struct tidier tidier = {0};
            char out[64] = "";
            for (size_t at = 0, length = 0; at < size; at += step) {
                size_t part = size - at < step ? size - at : step;
                size_t got = tidy(&tidier, cases[i][0] + at, part, out + length);
                assert_true(got <= part + 1);
                length += got;
            }
            assert_string_equal(out, cases[i][1]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_size_of_read_gives_the_same)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
