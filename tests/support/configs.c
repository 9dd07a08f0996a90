#include "support/configs.h"

#include <setjmp.h>

#include <cmocka.h>

static struct spec *load(const char *text, struct buf *messages)
{
    char *environment[] = {"HOME=/home/me", "WORDS=two words", "EMPTY=", "NOTIFY_SOCKET=@up", NULL};
    struct diagnostics diagnostics = {0};
    struct spec *spec = spec_load_text("/srv/shop/app.ini", text, environment, &diagnostics);
    diagnostics_render(&diagnostics, messages);
    assert_int_equal(!spec, diagnostics.errors > 0);
    diagnostics_free(&diagnostics);
    return spec;
}

struct spec *config_load(const char *text)
{
    struct buf messages = {0};
    struct spec *spec = load(text, &messages);
    if (!spec)
        fail_msg("%.500s\n%s", text, buf_text(&messages));
    buf_free(&messages);
    return spec;
}

char *config_messages(const char *text)
{
    struct buf messages = {0};
    spec_release(load(text, &messages));
    return buf_take(&messages);
}

struct plan *config_plan(const char *text, const char *name)
{
    struct spec *spec = config_load(text);
    const struct section *section = spec_find(spec, name);
    struct buf error = {0};
    struct plan *plan = plan_make(section, section->kind == SECTION_POOL, NULL, &error);
    assert_non_null(plan);
    spec_release(spec);
    return plan;
}

void assert_words(char *const *words, const char *expected)
{
    struct buf joined = {0};
    for (char *const *word = words; *word; word++)
        buf_printf(&joined, "%s%s", word == words ? "" : "|", *word);
    assert_string_equal(buf_text(&joined), expected);
    buf_free(&joined);
}
