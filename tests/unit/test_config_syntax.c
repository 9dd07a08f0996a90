/* Lines, quotes, variables and numbers. */
#include "support/configs.h"

#include <setjmp.h>

#include <cmocka.h>

#include "base/hash.h"
#include "base/quantity.h"
#include "spec/env_file.h"
#include "spec/words.h"

struct example {
    const char *text, *expected;
};

static struct plan *plan_of(const char *lines)
{
    char *text = xasprintf("[worker:w]\n%s", lines);
    struct plan *plan = config_plan(text, "w");
    free(text);
    return plan;
}

static void commands_split_as_in_a_shell(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"command = a  b\tc", "a|b|c"},
        {"command = a 'b c' \"d e\" f\\ g '' x'y'\"z\"", "a|b c|d e|f g||xyz"},
        {"command = sh -c 'x ; y # z' ; comment", "sh|-c|x ; y # z"},
        {"command = a b#c d;e # it's a comment", "a|b#c|d;e"},
        {"command = find -exec rm {} \\; '|' \\> a|b", "find|-exec|rm|{}|;|||>|a|b"},
        {"command = a \"\\\" \\$ \\\\ \\n\"", "a|\" $ \\ \\n"},
        {"command = a $WORDS ${WORDS}! \"$EMPTY\" '$WORDS' \\$WORDS",
         "a|two words|two words!||$WORDS|$WORDS"},
        {"command = a ${NO:-b c} ${EMPTY:-d} ${HOME:-$NO} ${NO:-${NO:-$HOME}}",
         "a|b c|d|/home/me|/home/me"},
        {"command = a $ $1 $(x) ${} ${A-b} 5$ *", "a|$|$1|$(x)|${}|${A-b}|5$|*"},
        {"command = ~/bin/a ~ '~/b' $'c\\td\\''", "/home/me/bin/a|~|~/b|c\td'"},
        {"command = a \\\n   b\\\nc \\  \n # not this\n d ; comment \\\n", "a|b|c|d"},
        {"command = a \\ ; why\n b", "a|b"},
        {"command = a 'b \\\n # c'", "a|b # c"},
        {"command = a b\\\\\nready = spawn", "a|b\\"},
        {"Command: ./a=b d:e", "./a=b|d:e"},
        {"env = A=1\ncommand = a $A $COPPICE_NAME", "a|1|w"},
        {"shell = echo \"$NO\" 'a' ; b # c", "/bin/sh|-c|echo \"$NO\" 'a' ; exec b # c"},
        {"shell = a && \\\n # skipped\n b \\\n ; c", "/bin/sh|-c|a && b ; exec c"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct plan *plan = plan_of(examples[i].text);
        assert_words(plan->argv, examples[i].expected);
        plan_free(plan);
    }
}

static void files_read_the_same_however_they_are_saved(void **state)
{
    (void)state;
    static const char *const spellings[] = {
        "[worker:w]\ncommand = a b\nstop_timeout = 2s\nlog = my logs/é.log\n",
        "\xef\xbb\xbf[worker:w]\r\ncommand = a \\\r\n b\r\nstop_timeout = 2s\r\nlog = my "
        "logs/é.log",
        "[worker:w]\rcommand = a b\rstop_timeout = 2s\rlog = my logs/é.log\r",
        "  [ Worker : w ] ; c\n\tCOMMAND=a b\n\n    Stop-Timeout:\t2 S  \n log = 'my logs/é.log'\n",
        "[worker:\"w\"]\n\xc2\xa0\xc2\xa0"
        "command\xc2\xa0=\xc2\xa0"
        "a b\xc2\xa0\nstop_timeout = \"2\"\nlog = ./my logs//é.log # c\n",
    };
    struct spec *clean = config_load(spellings[0]);
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct spec *spec = config_load(spellings[i]);
        assert_int_equal(section_compare(spec_find(clean, "w"), spec_find(spec, "w"), NULL),
                         SECTION_SAME);
        struct plan *plan = config_plan(spellings[i], "w");
        assert_string_equal(plan->log.path, "/srv/shop/my logs/é.log");
        plan_free(plan);
        spec_release(spec);
    }
    spec_release(clean);
}

static void long_lines_and_names_pass_inih_whole(void **state)
{
    (void)state;
    char *name = xasprintf("%0100d", 7), *word = xasprintf("%0100000d", 7);
    char *text = xasprintf("[group:%s]\n[worker:w]\ncommand = %s\ngroup = %s", name, word, name);
    struct plan *plan = config_plan(text, "w");
    assert_words(plan->argv, word);
    plan_free(plan);
    free(text);
    free(word);
    free(name);
}

static void env_values_arrive_byte_for_byte(void **state)
{
    (void)state;
    struct plan *plan = plan_of("command = a\n"
                                "env = A=a@b,c=d%e#f;g B=\"x # y ; z\" C='\"q\"' D= E=\"\"\n"
                                "env = F=1, G=$F$F F=2");
    assert_words(plan->file_env, "A=a@b,c=d%e#f;g|B=x # y ; z|C=\"q\"|D=|E=|F=2|G=11");
    plan_free(plan);
}

static void env_files_read_as_dotenv_does(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"A=1", "A=1"},
        {"# c\n\n  export A = two words  # c", "A=two words"},
        {"export=1", "export=1"},
        {"A: b", "A=b"},
        {"A=", "A="},
        {"A= # c", "A="},
        {"A=#fff", "A=#fff"},
        {"A=it's \"so\" ; C:\\dir\\", "A=it's \"so\" ; C:\\dir\\"},
        {"A='$B # \\n' # c", "A=$B # \\n"},
        {"A='it'\\''s'", "A=it's"},
        {"A=\"$B\\n\\\"\\\\n\\$B\"", "A=b\n\"\\n$B"},
        {"A=\"one\n  # two\n\nthree\"", "A=one\n  # two\n\nthree"},
        {"A=${B}c\\$B${NO:-d}", "A=bc$Bd"},
        {"a.b-c=1,D=2", "a.b-c=1,D=2"},
    };
    struct scope scope = {0};
    scope_put(&scope, "B=b", RANK_GIVEN);
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct arena arena = {0};
        struct diagnostics diagnostics = {0};
        struct buf error = {0};
        struct env_block block =
            env_file_parse(".env", arena_text(&arena, examples[i].text), &arena, &diagnostics);
        assert_int_equal(block.count, 1);
        assert_int_equal(diagnostics.errors, 0);
        assert_words(expand_words(block.items[0].value, SPLIT_ASSIGNMENTS, &scope, &arena, &error),
                     examples[i].expected);
        arena_free(&arena);
    }
    scope_free(&scope);
}

static void random_text(uint64_t *seed, const char *const *pieces, size_t count, struct buf *out)
{
    buf_clear(out);
    for (uint64_t left = random_below(seed, 12); left; left--)
        buf_puts(out, pieces[random_below(seed, count)]);
}

static void any_text_survives_quoting(void **state)
{
    (void)state;
    static const char *const pieces[] = {"a", " ",  "'",  "\"", "\\", "$",  "HOME", "{", "}", ";",
                                         "#", "\n", "\r", "\t", ",",  "~/", "|",    "é", "“", "="};
    uint64_t seed = 1;
    struct buf literal = {0}, lines = {0};
    for (int i = 0; i < 3000; i++) {
        random_text(&seed, pieces, COUNT_OF(pieces), &literal);
        buf_clear(&lines);
        buf_puts(&lines, "command = a ");
        words_quote(buf_text(&literal), &lines);
        buf_puts(&lines, " ; it's a comment\nenv = A=");
        words_quote(buf_text(&literal), &lines);
        struct plan *plan = plan_of(buf_text(&lines));
        assert_string_equal(plan->argv[1], buf_text(&literal));
        assert_null(plan->argv[2]);
        assert_string_equal(plan->file_env[0] + 2, buf_text(&literal));
        plan_free(plan);
    }
    buf_free(&literal);
    buf_free(&lines);
}

static void durations_and_sizes(void **state)
{
    (void)state;
    static const struct {
        bool (*parse)(const char *, uint64_t *);
        const char *text;
        uint64_t value;
    } good[] = {
        {parse_duration, "250ms", 250},      {parse_duration, "10", 10000},
        {parse_duration, "0.3", 300},        {parse_duration, "1.5 Min", 90000},
        {parse_duration, "1h 30m", 5400000}, {parse_duration, "1d", 86400000},
        {parse_duration, "0.1ms", 1},        {parse_size, "100", 100},
        {parse_size, "512KB", 524288},       {parse_size, "1.5 gib", 1610612736},
    };
    uint64_t value = 0;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(good[i].parse(good[i].text, &value));
        assert_int_equal(value, good[i].value);
    }
    static const char *const bad[] = {"",
                                      "s",
                                      "-1",
                                      "1,5",
                                      "1 000",
                                      "1h30",
                                      "1.s",
                                      "1e3",
                                      "10 x",
                                      "0x10",
                                      "99999999999999999999",
                                      "9999999999999d"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(parse_duration(bad[i], &value) || parse_size(bad[i], &value));
}

static void patterns_never_expand(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"log:^up$ ; comment", "^up$"},
        {"LOG:$HOME\\.x", "$HOME\\.x"},
        {"log:can't ; comment", "can't"},
        {"\"log:a #b\"", "a #b"},
        {"log:1) (up) [)]", "1\\) (up) [)]"},
        {"log:'a ;b'", "a ;b"},
        {"log:\\d+ [\\d.]\\\\d", "[0-9]+ [0-9.]\\\\d"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        char *text = xasprintf("[worker:w]\ncommand = a\nready = %s", examples[i].text);
        struct spec *spec = config_load(text);
        assert_string_equal(spec_find(spec, "w")->worker.ready_pattern, examples[i].expected);
        spec_release(spec);
        free(text);
    }
}

static void probes(void **state)
{
    (void)state;
    struct plan *plan = plan_of("command = a\nready = tcp:80\nhealth = http://[::1]:81/a b?c#d");
    assert_int_equal(plan->ready_probe.kind, PROBE_CONNECT);
    assert_string_equal(plan->ready_probe.address.text, "tcp:127.0.0.1:80");
    assert_int_equal(plan->health_probe.kind, PROBE_HTTP);
    assert_string_equal(plan->health_probe.address.host, "::1");
    assert_int_equal(plan->health_probe.address.port, 81);
    assert_string_equal(plan->health_probe.http_path, "/a%20b?c");
    plan_free(plan);

    plan = plan_of("command = a\nenv = P=unix:a.sock\nready = $P\nhealth = exec:test -e $WORDS");
    assert_string_equal(plan->ready_probe.address.path, "/srv/shop/a.sock");
    assert_words(plan->health_probe.argv, "test|-e|two words");
    plan_free(plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commands_split_as_in_a_shell),
        cmocka_unit_test(files_read_the_same_however_they_are_saved),
        cmocka_unit_test(long_lines_and_names_pass_inih_whole),
        cmocka_unit_test(env_values_arrive_byte_for_byte),
        cmocka_unit_test(env_files_read_as_dotenv_does),
        cmocka_unit_test(any_text_survives_quoting),
        cmocka_unit_test(durations_and_sizes),
        cmocka_unit_test(patterns_never_expand),
        cmocka_unit_test(probes),
    };
    return cmocka_run_group_tests_name("config syntax", tests, NULL, NULL);
}
