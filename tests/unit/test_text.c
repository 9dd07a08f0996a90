#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/text.h"

static void expect(void (*convert)(struct buf *, const char *, size_t), const char *input,
                   const char *wanted)
{
    struct buf out = {0};
    convert(&out, input, strlen(input));
    assert_string_equal(buf_text(&out), wanted);
    buf_free(&out);
}

static void bad_bytes_are_replaced(void **state)
{
    (void)state;
    expect(text_utf8, "żółw 🌳", "żółw 🌳");
    expect(text_utf8, "a\xffz", "a\uFFFDz");
    expect(text_utf8, "\xc0\xaf", "\uFFFD\uFFFD");
    expect(text_utf8, "\xed\xa0\x80", "\uFFFD\uFFFD\uFFFD");
    expect(text_utf8, "cut \xe2\x82", "cut \uFFFD\uFFFD");
}

static void controls_cannot_reach_a_terminal(void **state)
{
    (void)state;
    expect(text_plain, "\x1b[1;31mred\x1b[0m\tż\r", "red\tż");
    expect(text_plain, "\x1b]0;title\a", "\\x1b]0;title\\x07");
    expect(text_plain, "a\rz\n\x7f", "a\\x0dz\\x0a\\x7f");
    expect(text_plain, "\xc2\x9bJ", "\\xc2\\x9bJ");
    expect(text_plain, (char[]){'\xe2', '\x80', '\xae', 'z', '\0'}, "\\xe2\\x80\\xaez");
    expect(text_coloured, "\x1b[31mred\x1b[2J", "\x1b[31mred\\x1b[2J\x1b[0m");
    expect(text_coloured, "\x1b[>4;2m", "\\x1b[>4;2m");
}

static void expect_printed(char *printed, const char *wanted)
{
    assert_string_equal(printed, wanted);
    free(printed);
}

static void a_limit_in_a_format_cuts_between_characters(void **state)
{
    (void)state;
    expect_printed(xasprintf("%.2s|%.3s|%.4s|%.5s|", "a🌳b", "a🌳b", "a🌳b", "a🌳b"), "a|a|a|a🌳|");
    expect_printed(xasprintf("%d%% %.1f %.3s%.5s", 7, 0.5, "éé", "日本"), "7% 0.5 é日");
    expect_printed(xasprintf("%%.1s%s %.1s", "é", "é"), "%.1sé ");
    /* What was not cut is left for text_plain() to show. */
    expect_printed(xasprintf("%.5s %s %.*s", "caf\xe9", "\xc3", 1, "é"), "caf\xe9 \xc3 \xc3");
    char *wide = xasprintf("%300s%.3s.", "", "éé");
    assert_string_equal(wide + 300, "é.");
    free(wide);
}

static void cuts_fall_between_characters(void **state)
{
    (void)state;
    assert_int_equal(text_fit("a🌳b", 6, 4), 1);
    assert_int_equal(text_fit("a🌳b", 6, 5), 5);
    assert_int_equal(text_fit("a🌳b", 6, 9), 6);
    assert_int_equal(text_fit("\x80\x80\x80\x80\x80\x80", 6, 5), 5);
}

static bool jansson_accepts(const char *bytes, size_t size)
{
    json_t *string = json_stringn(bytes, size);
    json_decref(string);
    return string != NULL;
}

static void validity_agrees_with_jansson(void **state)
{
    (void)state;
    static const char edges[] =
        "\0a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5";
    uint64_t seed = 1;
    struct buf out = {0};
    for (int round = 0; round < 100000; round++) {
        char bytes[5];
        size_t size = 1 + random_below(&seed, sizeof bytes);
        for (size_t i = 0; i < size; i++)
            bytes[i] = edges[random_below(&seed, sizeof edges - 1)];
        assert_int_equal(text_is_utf8(bytes, size), jansson_accepts(bytes, size));
        buf_clear(&out);
        text_utf8(&out, bytes, size);
        text_plain(&out, bytes, size);
        assert_true(jansson_accepts(out.data, out.length));
    }
    buf_free(&out);
}

static void json_strings_are_as_jansson_writes_them(void **state)
{
    (void)state;
    uint64_t seed = 2;
    struct buf ours = {0}, valid = {0};
    for (int round = 0; round < 50000; round++) {
        char bytes[40];
        size_t size = random_below(&seed, sizeof bytes);
        for (size_t i = 0; i < size; i++)
            bytes[i] = (char)(random_below(&seed, 8) ? ' ' + random_below(&seed, 95)
                                                     : random_below(&seed, 256));
        buf_clear(&ours);
        buf_clear(&valid);
        text_json(&ours, bytes, size);
        text_utf8(&valid, bytes, size);
        json_t *string = json_stringn(buf_text(&valid), valid.length);
        char *theirs = json_dumps(string, JSON_ENCODE_ANY);
        assert_non_null(theirs);
        assert_string_equal(buf_text(&ours), theirs);
        free(theirs);
        json_decref(string);
    }
    buf_free(&ours);
    buf_free(&valid);
}

static void a_control_is_found_anywhere_in_ordinary_text(void **state)
{
    (void)state;
    struct buf out = {0};
    for (int byte = 0; byte < 256; byte++) {
        for (size_t at = 0; at < 16; at++) {
            char bytes[] = "ordinary text, and more";
            bytes[at] = (char)byte;
            buf_clear(&out);
            text_plain(&out, bytes, sizeof bytes - 1);
            bool is_printable = byte == '\t' || (byte >= ' ' && byte <= '~');
            assert_int_equal(out.length, sizeof bytes - 1 + (is_printable ? 0 : 3));
        }
    }
    buf_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_bytes_are_replaced),
        cmocka_unit_test(controls_cannot_reach_a_terminal),
        cmocka_unit_test(a_limit_in_a_format_cuts_between_characters),
        cmocka_unit_test(cuts_fall_between_characters),
        cmocka_unit_test(validity_agrees_with_jansson),
        cmocka_unit_test(json_strings_are_as_jansson_writes_them),
        cmocka_unit_test(a_control_is_found_anywhere_in_ordinary_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
