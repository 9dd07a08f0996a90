/* Which directory a tree gets, and when it is refused one. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/state_dir.h"

static char top[64];
static struct buf error;

static void shell(const char *command)
{
    assert_int_equal(system(command), 0);
}

static int enter(void **state)
{
    strcpy(top, "/tmp/coppice-test-XXXXXX");
    assert_true(mkdtemp(top) && chdir(top) == 0);
    setenv("COPPICE_STATE_DIR", "base", 1);
    shell("mkdir 1 2 && touch 1/a.ini 1/b.ini 2/a.ini && ln -s 1 current && ln -s 1 staging");
    return *state != NULL;
}

static int leave(void **state)
{
    char *command = xasprintf("rm -r %s", top);
    shell(command);
    free(command);
    buf_free(&error);
    return *state != NULL;
}

static struct state_dir *find(const char *chosen, const char *config)
{
    char *paths[] = {xasprintf("%s/%s", top, chosen ? chosen : ""),
                     xasprintf("%s/%s", top, config)};
    struct state_dir *dir = state_dir_find(chosen ? paths[0] : NULL, paths[1]);
    free(paths[0]);
    free(paths[1]);
    return dir;
}

/* Runs a tree that leaves a file, and tells whether it found that file there already. */
static bool meets(const char *chosen, const char *config, const char *name)
{
    struct state_dir *dir = find(chosen, config);
    bool had = state_dir_has(dir, name);
    char *path = state_dir_file(dir, name, &error);
    assert_string_equal(buf_text(&error), "");
    fclose(fopen(path, "a"));
    free(path);
    state_dir_free(dir);
    return had;
}

static void expect_refusal(const char *chosen, const char *config, const char *reason)
{
    struct state_dir *dir = find(chosen, config);
    assert_null(state_dir_file(dir, "x", &error));
    assert_non_null(strstr(buf_text(&error), reason));
    buf_clear(&error);
    state_dir_free(dir);
}

#define TEST(name) static void name(__attribute__((unused)) void **state)

TEST(it_is_made_only_when_needed_and_is_private)
{
    struct state_dir *dir = find(NULL, "1/a.ini");
    assert_false(state_dir_has(dir, "x"));
    assert_int_equal(access("base", F_OK), -1);
    free(state_dir_file(dir, "x", &error));
    struct stat status;
    assert_int_equal(stat(state_dir_path(dir), &status), 0);
    assert_int_equal(status.st_mode & 0777, 0700);
    state_dir_free(dir);
}

TEST(different_trees_get_different_ones)
{
    assert_false(meets(NULL, "current/a.ini", "x"));
    assert_false(meets(NULL, "staging/a.ini", "x"));
    assert_false(meets(NULL, "1/b.ini", "x"));
    assert_false(meets(NULL, "2/a.ini", "x"));
}

TEST(a_tree_finds_its_own_by_any_spelling_and_in_a_new_release)
{
    assert_false(meets(NULL, "1/a.ini", "x"));
    assert_true(meets(NULL, "2/../current/a.ini", "x"));
    assert_true(meets(NULL, "1/a.ini", "x"));
    shell("ln -sfn 2 current");
    assert_true(meets(NULL, "current/a.ini", "x"));
    assert_false(meets(NULL, "1/a.ini", "x"));
}

TEST(a_chosen_one_follows_its_file_and_serves_one_tree)
{
    assert_false(meets("kept/state", "1/a.ini", "x"));
    assert_true(meets("kept/state", "2/a.ini", "x"));
    expect_refusal("kept/state", "1/b.ini", "it belongs to");
    struct state_dir *running = find("kept/state", "2/a.ini");
    free(state_dir_file(running, "x", &error));
    expect_refusal("kept/state", "1/a.ini", "another Coppice is using it");
    state_dir_free(running);
}

TEST(one_that_is_newer_damaged_or_open_to_others_is_refused)
{
    shell("mkdir -m 700 new odd && mkdir -m 777 open && echo coppice state 2 >new/tree && "
          "echo nonsense >odd/tree");
    expect_refusal("new", "1/a.ini", "a newer Coppice");
    expect_refusal("odd", "1/a.ini", "damaged");
    expect_refusal("open", "1/a.ini", "only this user");
    shell("grep -qx 'coppice state 2' new/tree && grep -qx nonsense odd/tree");
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, enter, leave)
    const struct CMUnitTest tests[] = {
        CASE(it_is_made_only_when_needed_and_is_private),
        CASE(different_trees_get_different_ones),
        CASE(a_tree_finds_its_own_by_any_spelling_and_in_a_new_release),
        CASE(a_chosen_one_follows_its_file_and_serves_one_tree),
        CASE(one_that_is_newer_damaged_or_open_to_others_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
