/* Defaults, inheritance, plans and the reload diff. */
#include "support/configs.h"

#include <setjmp.h>

#include <cmocka.h>
#include <signal.h>

#define WORKER "[worker:w]\ncommand = a\n"
#define POOL "[pool:w]\ncommand = a\n"

static void defaults(void **state)
{
    (void)state;
    struct spec *spec = config_load(WORKER "[group:g]");
    const struct section *root = spec->sections.items[0], *worker = spec_find(spec, "w");
    assert_string_equal(spec->name, "app");
    assert_int_equal(root->group.start, START_PARALLEL);
    assert_true(root->group.max_restarts == UNLIMITED && root->group.period_ms == 60000);
    assert_int_equal(spec_find(spec, "g")->group.start, START_SEQUENTIAL);
    assert_true(worker->parent == root && root->members.items[0] == worker && worker->autostart);
    assert_int_equal(worker->restart, RESTART_PERMANENT);
    assert_true(worker->backoff.first_ms == 100 && worker->backoff.longest_ms == 30000);
    assert_true(section_is_success(worker, 0) && !section_is_success(worker, 1));
    assert_int_equal(worker->worker.stop_signal, SIGTERM);
    assert_int_equal(worker->worker.umask, -1);
    assert_true(worker->limits->nofile == LIMIT_INHERITED && !worker->health->has_probe);
    assert_int_equal(worker->protocol, PROTOCOL_NONE);
    spec_release(spec);
}

static void defaults_that_follow_from_other_keys(void **state)
{
    (void)state;
    struct spec *spec = config_load("[supervisor]\nstrategy = One-For-All\nbackoff = 1s..2s\n"
                                    "[worker:once]\ncommand = a\nready = exit\ngroup = g\n"
                                    "[worker:cron]\ncommand = a\nevery = 1h\n"
                                    "[worker:main]\ncommand = a\ncritical = on_failure\n"
                                    "[pool:routed]\nfunction = a.py:f\nrouting = random\n"
                                    "[pool:served]\nfunction = a.js:f\nserve = tcp:80\n"
                                    "[group:g]\nbackoff = 0\n");
    assert_int_equal(spec->sections.items[0]->group.start, START_SEQUENTIAL);
    assert_int_equal(spec_find(spec, "once")->restart, RESTART_TRANSIENT);
    assert_true(spec_find(spec, "once")->worker.ready_timeout_ms == UNLIMITED);
    assert_int_equal(spec_find(spec, "once")->backoff.longest_ms, 0);
    assert_int_equal(spec_find(spec, "cron")->worker.ready, READY_EXIT);
    assert_int_equal(spec_find(spec, "cron")->backoff.longest_ms, 2000);
    assert_int_equal(spec_find(spec, "main")->worker.critical, CRITICAL_ON_FAILURE);
    assert_int_equal(spec_find(spec, "main")->restart, RESTART_TEMPORARY);
    assert_int_equal(spec_find(spec, "routed")->protocol, PROTOCOL_LIBRARY);
    assert_int_equal(spec_find(spec, "routed")->worker.ready, READY_NOTIFY);
    assert_int_equal(spec_find(spec, "routed")->group.start, START_PARALLEL);
    assert_int_equal(spec_find(spec, "served")->routing, ROUTING_ROUND_ROBIN);
    spec_release(spec);
}

static void lists(void **state)
{
    (void)state;
    struct spec *spec = config_load("[router:r]\nroutees = 日本, w*\nroutees = w\n" WORKER
                                    "protocol = lines\nsuccess_codes = 2, 4-5\ncpus = 3 0-1\n"
                                    "listen = tcp:80, unix:a\nlisten = unix:b c\n"
                                    "[worker:wordless]\ncommand = a\n"
                                    "[pool:日本]\ncommand = a\nprotocol = lines\n");
    const struct section *router = spec_find(spec, "r"), *worker = spec_find(spec, "w");
    assert_null(router->parent);
    assert_int_equal(spec->sections.items[0]->members.count, 3);
    assert_int_equal(router->routees.count, 2);
    assert_ptr_equal(router->routees.items[0], worker);
    for (int code = 0; code < 256; code++)
        assert_int_equal(section_is_success(worker, code), code == 2 || code == 4 || code == 5);
    assert_int_equal(worker->limits->cpus.count, 3);
    assert_memory_equal(worker->limits->cpus.items, ((uint16_t[]){0, 1, 3}), 3 * sizeof(uint16_t));
    assert_int_equal(worker->listen.count, 3);
    assert_string_equal(worker->listen.items[2].path, "/srv/shop/b c");
    spec_release(spec);
}

static void a_plan_layers_its_environment(void **state)
{
    (void)state;
    struct spec *spec = config_load("[supervisor]\nenv = A=root B=root\n"
                                    "[group:g]\nenv = B=$B/g PORT=800$COPPICE_INSTANCE\n"
                                    "[pool:p]\ngroup = g\nsize = 3\nuser = app\n"
                                    "env = WORDS=own COPPICE_NAME=ignored\n"
                                    "command = a $PORT $HOME\nlog = $COPPICE_NAME.log\n"
                                    "protocol = library\nrouting = consistent_hash\nstate = s.db");
    struct buf error = {0};
    char *given[] = {"HOME=/home/app", "A=given", NULL};
    struct plan *plan = plan_make(spec_find(spec, "p"), 2, given, &error);
    spec_release(spec);
    assert_words(plan->argv, "a|8002|/home/app");
    assert_words(plan->file_env, "A=root|B=root/g|PORT=8002|WORDS=own");
    assert_words(plan->envp, "EMPTY=|HOME=/home/app|A=root|COPPICE_NAME=p.2|COPPICE_INSTANCE=2|"
                             "COPPICE_THREADING=shared|COPPICE_IDLE=block|"
                             "COPPICE_STATE=/srv/shop/s.db|B=root/g|PORT=8002|WORDS=own");
    assert_string_equal(plan->directory, "/srv/shop");
    assert_string_equal(plan->stderr_log.path, "/srv/shop/p.2.log");
    plan_free(plan);
}

static void equal_sections_share_their_rules(void **state)
{
    (void)state;
    struct spec *spec = config_load(WORKER "[worker:x]\ncommand = a");
    const struct section *w = spec_find(spec, "w"), *x = spec_find(spec, "x");
    assert_true(w->messages == x->messages && w->health == x->health && w->limits == x->limits &&
                w->templates == x->templates);
    spec_release(spec);
}

static void a_reload_restarts_only_what_it_must(void **state)
{
    (void)state;
    static const struct {
        const char *old, *new;
        enum section_change change;
        const char *keys;
    } edits[] = {
        {WORKER, "[worker:w]\ncommand = 'a'\nstop_timeout = 10000ms", SECTION_SAME, ""},
        {WORKER "env = A=1 B=2", WORKER "env = B=2\nenv = A=1", SECTION_SAME, ""},
        {WORKER, WORKER "restart = transient\nstop_timeout = 1", SECTION_APPLY,
         "stop_timeout, restart"},
        {WORKER, "[supervisor]\nbackoff = 0\n" WORKER, SECTION_APPLY, "backoff"},
        {WORKER, WORKER "requires = g\n[group:g]", SECTION_APPLY, "requires"},
        {POOL, POOL "size = 3", SECTION_APPLY, "size"},
        {POOL "protocol = lines", POOL "protocol = lines\nrouting = balancing\nmailbox = 1",
         SECTION_APPLY, "routing, mailbox"},
        {POOL, POOL "protocol = lines", SECTION_RESTART, "routing, protocol"},
        {WORKER, "[worker:w]\nshell = a", SECTION_RESTART, "shell"},
        {WORKER "env = A=1 export=2", WORKER "env = export A=1\nenv = export=2", SECTION_SAME, ""},
        {WORKER "env = A=1", WORKER, SECTION_RESTART, "env"},
        {WORKER, "[supervisor]\nenv = A=1\n" WORKER, SECTION_RESTART, "env"},
        {WORKER, WORKER "log = a.log", SECTION_RESTART, "log"},
        {POOL "size = 2\nenv = A=1", POOL "size = 2\nenv = A=$COPPICE_INSTANCE", SECTION_RESTART,
         "env"},
        {"[group:w]", "[group:w]\nenv = A=1", SECTION_SAME, ""},
        {WORKER, POOL, SECTION_RESTART, "kind"},
    };
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        struct spec *old = config_load(edits[i].old), *new = config_load(edits[i].new);
        struct buf keys = {0};
        enum section_change change =
            section_compare(spec_find(old, "w"), spec_find(new, "w"), &keys);
        assert_string_equal(buf_text(&keys), edits[i].keys);
        assert_int_equal(change, edits[i].change);
        buf_free(&keys);
        spec_release(old);
        spec_release(new);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults),
        cmocka_unit_test(defaults_that_follow_from_other_keys),
        cmocka_unit_test(lists),
        cmocka_unit_test(a_plan_layers_its_environment),
        cmocka_unit_test(equal_sections_share_their_rules),
        cmocka_unit_test(a_reload_restarts_only_what_it_must),
    };
    return cmocka_run_group_tests_name("config meaning", tests, NULL, NULL);
}
