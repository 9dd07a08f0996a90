/* The text of a handover, and loading a config again from what the first load read. */
#include <setjmp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/record.h"
#include "support/configs.h"

#include <cmocka.h>

struct sample {
    enum { RED, GREEN } colour;
    bool is_set;
    int pid;
    uint64_t large;
};

static const char *const colours[] = {"red", "green"};
static const struct field sample_fields[] = {
    ENUM_FIELD("colour", struct sample, colour, colours),
    NUMBER_FIELD("set", struct sample, is_set),
    NUMBER_FIELD("pid", struct sample, pid),
    NUMBER_FIELD("large", struct sample, large),
    {0},
};

static void a_record_is_whole_or_not_there(void **state)
{
    (void)state;
    static const char odd[] = "a b=1\n\0:";
    struct buf text = {0};
    record_begin(&text, "sample");
    record_put_fields(&text, sample_fields, &(struct sample){GREEN, true, 0, UINT64_MAX});
    record_put_bytes(&text, "odd", (struct bytes){odd, sizeof odd});
    record_end(&text);

    struct record record;
    for (size_t size = 0; size < text.length; size++)
        assert_false(record_next(&(struct bytes){text.data, size}, &record));
    struct bytes rest = bytes_in(&text);
    struct sample sample = {.pid = 7};
    assert_true(record_next(&rest, &record) && !rest.size && record_is(&record, "sample"));
    assert_true(record_get_fields(&record, sample_fields, &sample));
    assert_true(sample.colour == GREEN && sample.is_set && !sample.pid);
    assert_true(sample.large == UINT64_MAX);
    assert_int_equal(record_bytes(&record, "odd").size, sizeof odd);
    assert_memory_equal(record_bytes(&record, "odd").data, odd, sizeof odd);
    assert_null(record_text(&record, "od"));
    buf_free(&text);
}

static void an_unknown_key_is_passed_over_but_not_an_unknown_name(void **state)
{
    (void)state;
    struct bytes rest = bytes_of("other a=1\nsample new:1:x pid=9\nsample colour=blue\n");
    struct record record;
    struct sample sample;
    assert_true(record_find(&rest, "sample", &record));
    assert_true(record_get_fields(&record, sample_fields, &sample));
    assert_int_equal(sample.pid, 9);
    assert_true(record_find(&rest, "sample", &record));
    assert_false(record_get_fields(&record, sample_fields, &sample));
}

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void a_config_loads_again_after_its_files_are_gone(void **state)
{
    (void)state;
    char directory[] = "/tmp/coppice-test-XXXXXX";
    assert_true(mkdtemp(directory) && !chdir(directory));
    write_file("app.ini", "[supervisor]\ninclude = *.conf\n");
    write_file("w.conf", "[worker:w]\ncommand = sleep $LONG\nenv_file = w.env\n");
    write_file("w.env", "LONG=42\n");
    struct diagnostics diagnostics = {0};
    struct spec *first = spec_load("app.ini", (struct dialect){0}, NULL, &diagnostics);
    assert_non_null(first);
    assert_false(unlink("app.ini") || unlink("w.conf") || unlink("w.env") || chdir("/") ||
                 rmdir(directory));

    struct spec *second = spec_load_again(spec_transcript(first), NULL, &diagnostics);
    assert_non_null(second);
    assert_string_equal(second->path, first->path);
    assert_int_equal(section_compare(spec_find(first, "w"), spec_find(second, "w"), NULL),
                     SECTION_SAME);
    struct buf error = {0};
    struct plan *plan = plan_make(spec_find(second, "w"), 0, NULL, &error);
    assert_words(plan->argv, "sleep|42");
    assert_string_equal(spec_changed_file(second), first->path);
    plan_free(plan);
    spec_release(second);
    spec_release(first);
    diagnostics_free(&diagnostics);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_is_whole_or_not_there),
        cmocka_unit_test(an_unknown_key_is_passed_over_but_not_an_unknown_name),
        cmocka_unit_test(a_config_loads_again_after_its_files_are_gone),
    };
    return cmocka_run_group_tests_name("records", tests, NULL, NULL);
}
