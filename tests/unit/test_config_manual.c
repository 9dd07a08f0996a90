/* Holds docs/config.md to the key table. Runs from the top of the checkout. */
#include "support/configs.h"

#include <setjmp.h>

#include <cmocka.h>
#include <stdio.h>
#include <unistd.h>

#include "spec/characters.h"
#include "spec/files.h"
#include "spec/keys.h"

enum { KEY, DEFAULT, EXAMPLE, MEANING, RELOAD, COLUMNS };

struct manual {
    char *text;
    const char *rows[MAX_KEYS][COLUMNS];
    size_t count;
    char directory[32];
    char *config, *env_file;
};

static char *without_backticks(char *cell)
{
    cell[strlen(cell) - 1] = '\0';
    return cell + 1;
}

static void read_row(struct manual *manual, char *line)
{
    char *cells[COLUMNS + 2];
    size_t count = 0;
    while (line && count < COUNT_OF(cells))
        cells[count++] = trim(strsep(&line, "|"));
    if (count < COUNT_OF(cells) || *cells[1] != '`' || manual->count == MAX_KEYS)
        return;
    const char **row = manual->rows[manual->count++];
    for (size_t i = 0; i < COLUMNS; i++)
        row[i] = i == KEY || i == EXAMPLE ? without_backticks(cells[i + 1]) : cells[i + 1];
}

static int read_manual(void **state)
{
    static struct manual manual = {.directory = "/tmp/coppice-manual-XXXXXX"};
    struct config_files sources = {0};
    struct diagnostics diagnostics = {0};
    manual.text = sources_read(&sources, "docs/config.md", (struct origin){"", 0}, &diagnostics);
    sources_free(&sources);
    if (!manual.text || !mkdtemp(manual.directory))
        return -1;
    for (char *rest = manual.text, *line; (line = next_line(&rest));)
        read_row(&manual, line);
    manual.config = xasprintf("%s/app.ini", manual.directory);
    manual.env_file = xasprintf("%s/.env", manual.directory);
    *state = &manual;
    FILE *file = fopen(manual.env_file, "w");
    return file ? fclose(file) : -1;
}

static int free_manual(void **state)
{
    struct manual *manual = *state;
    int result = unlink(manual->env_file) | rmdir(manual->directory);
    free(manual->env_file);
    free(manual->config);
    free(manual->text);
    return result;
}

static void every_key_has_its_row_default_and_reload_rule(void **state)
{
    static const char *const changes[] = {"", "apply", "restart"};
    const struct manual *manual = *state;
    assert_int_equal(manual->count, config_key_count);
    for (size_t i = 0; i < manual->count; i++) {
        const struct key *key = &config_keys[i];
        const char *const *row = manual->rows[i];
        assert_string_equal(row[KEY], key->name);
        assert_string_equal(row[RELOAD], changes[key->on_change]);
        char *fallback = xasprintf("`%s`", key->fallback ? key->fallback : "");
        if (key->fallback && !after_prefix(row[DEFAULT], fallback))
            fail_msg("the default of %s is %s, not %s", key->name, fallback, row[DEFAULT]);
        free(fallback);
    }
}

/* Null unless it loads with no message at all. */
static struct spec *load_example(const struct manual *manual, const char *section, const char *line)
{
    char *text = xasprintf("[worker:redis]\ncommand = a\n[worker:thumb-1]\ncommand = a\n"
                           "protocol = lines\n[group:app]\n%s\n%s\n",
                           section, line);
    struct diagnostics diagnostics = {0};
    struct spec *spec = spec_load_text(manual->config, text, NULL, &diagnostics);
    if (diagnostics.warnings) {
        spec_release(spec);
        spec = NULL;
    }
    diagnostics_free(&diagnostics);
    free(text);
    return spec;
}

static const struct section *subject(const struct spec *spec)
{
    return spec_find(spec, "x") ? spec_find(spec, "x") : spec->sections.items[0];
}

/* An example that is not the default must also show in the reload diff. */
static void assert_noticed(const struct key *key, const struct spec *old, const struct spec *new)
{
    if (!old || key->on_change == SECTION_SAME || key->type == VALUE_ENV_FILE)
        return;
    struct buf keys = {0};
    assert_true(section_compare(subject(old), subject(new), &keys) >= key->on_change);
    if (!strstr(buf_text(&keys), key->name))
        fail_msg("a reload would miss a change of %s", key->name);
    buf_free(&keys);
}

static void every_example_loads(void **state)
{
    static const char *const sections[] = {
        "[worker:x]\ncommand = a",
        "[worker:x]\ncommand = a\nport = 80",
        "[worker:x]\ncommand = a\nhealth = tcp:1\nprotocol = library",
        "[worker:x]\ncommand = a\nschedule = @daily",
        "[worker:x]\ncommand = a\nwatch = a",
        "[worker:x]",
        "[group:x]",
        "[router:x]",
        "[supervisor]",
        "[pool:x]\ncommand = a\nprotocol = lines",
        ("[pool:x]\ncommand = a\nprotocol = lines\nrouting = tail_chopping\nsize = 1..2\n"
         "on_demand = true"),
    };
    const struct manual *manual = *state;
    for (size_t i = 0; i < manual->count; i++) {
        char *line = xasprintf("%s = %s", manual->rows[i][KEY], manual->rows[i][EXAMPLE]);
        bool has_loaded = false;
        for (size_t j = 0; j < COUNT_OF(sections) && !has_loaded; j++) {
            struct spec *old = load_example(manual, sections[j], "");
            struct spec *new = load_example(manual, sections[j], line);
            has_loaded = new;
            if (new)
                assert_noticed(&config_keys[i], old, new);
            spec_release(old);
            spec_release(new);
        }
        if (!has_loaded)
            fail_msg("no section takes: %s", line);
        free(line);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_has_its_row_default_and_reload_rule),
        cmocka_unit_test(every_example_loads),
    };
    return cmocka_run_group_tests_name("config manual", tests, read_manual, free_manual);
}
