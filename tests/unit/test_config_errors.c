/* Each fault gives one message, with its line and a remedy. */
#include "support/configs.h"

#include <setjmp.h>

#include <cmocka.h>
#include <string.h>

#include "base/hash.h"
#include "spec/keys.h"

#define WORKER "[worker:w]\ncommand = a\n"
#define POOL "[pool:p]\ncommand = a\n"

struct fault {
    const char *text;
    unsigned line;
    const char *message;
};

static void assert_faults(const struct fault *faults, size_t count)
{
    for (const struct fault *fault = faults; fault < faults + count; fault++) {
        char *messages = config_messages(fault->text);
        char *place = xasprintf("/srv/shop/app.ini:%u: ", fault->line);
        if (strncmp(messages, place, strlen(place)) != 0 || !strstr(messages, fault->message) ||
            strchr(messages, '\n')[1] ||
            !strstr(messages, "warning") != !strstr(fault->message, "warning"))
            fail_msg("%.300s\ngave:\n%snot line %u: %s", fault->text, messages, fault->line,
                     fault->message);
        free(place);
        free(messages);
    }
}

static void bad_syntax(void **state)
{
    (void)state;
    static const struct fault faults[] = {
        {"[wroker:web]\ncommand = a\n" WORKER "after = web", 1, "did you mean [worker:web]?"},
        {"[service:web]\nanything = a", 1, "write [worker:NAME]"},
        {"[worker]\ncommand = a", 1, "needs a name"},
        {"[worker:w\ncommand = a", 1, "no closing ]"},
        {"[group:g] strategy = x", 1, "a line of its own"},
        {"[supervisor]\n[supervisor]", 2, "repeated"},
        {"command = a\n" WORKER, 1, "outside any section"},
        {WORKER "  --flag", 3, "end it with \\"},
        {WORKER "= 1", 3, "expected KEY = VALUE"},
        {"[worker:w]\ncommand = a \\\n[worker:x]\ncommand = a", 2, "join it to the next section"},
        {"[worker:w]\nshell = a # b \\\n c", 2, "for a comment too"},
        {WORKER "restrat = transient", 3, "did you mean \"restart\"?"},
        {WORKER "autorestart = true", 3, "did you mean \"restart\"?"},
        {"[worker:w]\ncomand = a", 2, "did you mean \"command\"?"},
        {WORKER "size = 2", 3, "it is a key of [pool:NAME]"},
        {POOL "links = p", 3, "it is a key of [worker:NAME]"},
        {WORKER "re\xe2\x80\x8bstart = transient", 3, "re<zero-width space>start"},
        {WORKER "\x1b[2Jx = 1", 3, "\\x1b"},
        {WORKER "Command = b", 3, "already set on line 2"},
        {WORKER "# caf\xe9", 3, "not UTF-8"},
        {"\xff\xfe[", 1, "UTF-16"},
    };
    assert_faults(faults, COUNT_OF(faults));
}

static void bad_names(void **state)
{
    (void)state;
    static const struct fault faults[] = {
        {WORKER "[group:w]", 3, "already taken by the worker at /srv/shop/app.ini:1"},
        {"[group:all]", 1, "reserved"},
        {"[group:a b]", 1, "cannot be a name"},
        {"[group:a/b]", 1, "cannot be a name"},
        {"[group:-a]", 1, "cannot be a name"},
        {"[group:p.12]\n" POOL, 1, "names its routees"},
        {"[group:redis]\n" WORKER "after = reids", 4, "did you mean \"redis\"?"},
        {WORKER "group = nowhere", 3, "unknown name \"nowhere\""},
        {POOL WORKER "group = p", 5, "only a [group:NAME] has members"},
        {POOL WORKER "links = p", 5, "links join only workers"},
        {WORKER "links = w", 3, "itself"},
        {WORKER "[router:r]\nroutees = w", 4, "add `function` or `protocol`"},
        {WORKER "[router:r]\nroutees = w*", 4, "matches no worker"},
        {"[router:r]", 1, "has no routees"},
        {WORKER "protocol = lines\nafter = r\n[router:r]\nroutees = w", 4, "is a router"},
    };
    assert_faults(faults, COUNT_OF(faults));
}

static void bad_values(void **state)
{
    (void)state;
    static const struct fault faults[] = {
        {"[worker:w]\ncommand = a | b", 2, "use `shell = ...`"},
        {"[worker:w]\ncommand = a&&b", 2, "use `shell = ...`"},
        {"[worker:w]\ncommand = a >out", 2, "use `shell = ...`"},
        {"[worker:w]\ncommand = a 2>&1", 2, "use `shell = ...`"},
        {"[worker:w]\ncommand = A=1 b", 2, "move it to `env`"},
        {"[worker:w]\ncommand = a 'b", 2, "never closed"},
        {"[worker:w]\ncommand = a ${B:-c", 2, "never closed"},
        {"[worker:w]\ncommand = a “b c”", 2, "typographic quote"},
        {"[worker:w]\ncommand = a\xc2\xa0-b", 2, "no-break space"},
        {"[worker:w]\ncommand = $EMPTY", 2, "names no program"},
        {"[worker:w]\ncommand = a $NO", 2, "${NO:-VALUE}"},
        {"[worker:w]\ncommand = a $NOTIFY_SOCKET", 2, "is not set"},
        {"[worker:w]\ncommand = a $COPPICE_INSTANCE", 2, "only in a pool"},
        {"[worker:w]\ncommand = ; nothing", 2, "the value is empty"},
        {"[supervisor]\nenv = A=$NO\n" WORKER "env = B=$A\n" POOL, 2, "env A: $NO is not set"},
        {WORKER "  --port=80", 3, "to continue the line above"},
        {WORKER "[worker b]\ncommand = b", 3, "put a colon between"},
        {WORKER "env = A=x y", 3, "\"y\" is not NAME=VALUE"},
        {WORKER "env = A=1,B=2", 3, "warning: env: the comma"},
        {WORKER "env_file = .env", 3, "cannot read /srv/shop/.env"},
        {WORKER "restart = transeint", 3, "did you mean \"transient\"?"},
        {WORKER "autostart = maybe", 3, "true or false"},
        {WORKER "stop_timeout = 1,5", 3, "not a duration"},
        {WORKER "stop_signal = NOPE", 3, "not a signal"},
        {WORKER "umask = 089", 3, "octal"},
        {WORKER "nice = 20", 3, "-20 to 19"},
        {WORKER "success_codes = 0 256", 3, "\"256\" is not an exit code"},
        {WORKER "cpus = 3-1", 3, "range"},
        {WORKER "limit_core = none", 3, "could mean 0 or unlimited"},
        {WORKER "limit_nofile = off", 3, "could mean 0 or unlimited"},
        {WORKER "[supervisor]\nmax_restarts = never", 4, "could mean 0 or unlimited"},
        {WORKER "max_memory = 512", 3, "the least is 64KB"},
        {WORKER "limit_memory = 512", 3, "the least is 1024KB"},
        {WORKER "limit_cpu = 500m", 3, "a number of processors such as 2, 0.5 or 150%"},
        {WORKER "limit_cpu = 0.001", 3, "the least is 0.01"},
        {WORKER "backoff = 5s..1s", 3, "100ms..30s"},
        {WORKER "log = logs/", 3, "is a directory"},
        {WORKER "ready = notfy", 3, "did you mean \"notify\"?"},
        {WORKER "ready = log:(", 3, "regular expression"},
        {WORKER "ready = log:((a{99}){99}){99}", 3, "repeats"},
        {WORKER "ready = log:(a*|b)+", 3, "write a* for (a*)+"},
        {WORKER "ready = log:(\\b|\\B){20}", 3, "limit of 24 anchors"},
        {WORKER "ready = log:(ab)\\1", 3, "refers back"},
        {WORKER "ready = tcp:65536", 3, "not a port"},
        {WORKER "ready = https://a/", 3, "TLS"},
        {WORKER "health = true", 3, "not a probe"},
        {WORKER "listen = 8080", 3, "tcp:[HOST:]PORT"},
        {WORKER "listen = tcp:::1:80", 3, "in brackets"},
        {POOL "size = 0", 3, "at least 1"},
        {POOL "size = 20001", 3, "limit"},
        {POOL "size = 10\nready = tcp:6000$COPPICE_INSTANCE", 4, "\"600010\" is not a port"},
        {POOL "env = P=8$COPPICE_INSTANCE\nlisten = tcp:$P", 4, "differs between routees"},
        {POOL "routing = rr\nsize = 1..2\nwindow = 2", 3, "round_robin"},
    };
    assert_faults(faults, COUNT_OF(faults));
}

static void keys_that_do_not_go_together(void **state)
{
    (void)state;
    static const struct fault faults[] = {
        {"[worker:w]", 1, "nothing to run"},
        {WORKER "shell = b", 3, "keep one"},
        {WORKER "ready = exit\nrestart = permanent", 4, "cannot be permanent"},
        {WORKER "every = 1m\nready = notify", 4, "one-shot"},
        {WORKER "ready = delay:5s\nready_timeout = 2s", 4, "raise it"},
        {WORKER "ready = exit\nprotocol = lines", 3, "cannot take messages"},
        {WORKER "on_demand = true", 3, "add `listen`"},
        {POOL "function = a.rb:f", 3, "is not FILE:NAME"},
        {POOL "function = a.py", 3, "is not FILE:NAME"},
        {POOL "function = a.py:f()", 3, "is not FILE:NAME"},
        {POOL "function = a.py:f\nprotocol = json", 4, "already says how"},
        {POOL "function = a.py:f\nready = spawn", 4, "once its file has loaded"},
        {"[pool:p]\nfunction = a.js:f\nshell = node", 3, "name its interpreter"},
        {WORKER "serve = tcp:80", 3, "add `function` or `protocol`"},
        {WORKER "state = a.db", 3, "protocol = library"},
        {WORKER "timeout = 5s", 3, "warning: timeout has no effect without `function`"},
        {WORKER "listen = tcp:80\n" POOL "serve = tcp:127.0.0.1:80\nprotocol = json", 6,
         "taken by [worker:w]"},
        {POOL "size = 2\nprotocol = library\nstate = a.db", 5, "consistent_hash"},
        {POOL "size = 1..4", 3, "set `function`, `protocol` or `port`"},
        {POOL "size = 1..4\nprotocol = lines\ngrow_at = 20", 5, "less than `grow_at`"},
        {POOL "protocol = lines\nidle_timeout = 1m", 4, "on_demand"},
        {POOL "strategy = rest_for_one", 3, "escalate"},
        {"[group:g]\nstrategy = escalate", 2, "only a pool"},
        {"[supervisor]\nmax_restarts = 11\n" WORKER, 2, "warning: max_restarts is out of reach"},
    };
    assert_faults(faults, COUNT_OF(faults));

    /* Ten restarts have 51.1 s of pauses. */
    char *messages = config_messages("[supervisor]\nmax_restarts = 10\n" WORKER);
    assert_string_equal(messages, "");
    free(messages);
}

static void cycles(void **state)
{
    (void)state;
    static const struct fault faults[] = {
        {WORKER "after = w", 3, "cycle w -> w"},
        {WORKER "requires = p\n" POOL "after = w", 3, "w -> p -> w: w requires p, p is after w"},
        {"[group:g]\n" WORKER "group = g\nafter = g", 5, "g is not ready until its member w is"},
        {"[group:g]\nrequires = w\n" WORKER "group = g", 2, "w starts only with its group g"},
        {"[group:g]\n" WORKER "group = g\nafter = p\n" POOL "group = g", 5,
         "p follows w in the sequential order of [group:g]"},
        {"[supervisor]\nstrategy = one_for_all\n" WORKER "after = p\n[group:g]\n" POOL "group = g",
         5, "w -> p -> g -> w"},
        {"[group:a]\ngroup = b\n[group:b]\ngroup = a", 2, "cycle a -> b -> a"},
    };
    assert_faults(faults, COUNT_OF(faults));

    spec_release(config_load(WORKER "after = p\n" POOL));
    /* Two groups may interleave, so long as no member waits for itself. */
    spec_release(config_load("[group:g]\n[group:h]\n" WORKER "group = g\n" POOL
                             "group = h\nafter = w\n[group:x]\ngroup = g\nafter = p"));
}

static void assert_refused(struct buf *text, const char *message)
{
    char *messages = config_messages(buf_text(text));
    if (!strstr(messages, message))
        fail_msg("%.500s\nlacks: %s", messages, message);
    free(messages);
    buf_free(text);
}

static void limits(void **state)
{
    (void)state;
    struct buf text = {0};
    buf_printf(&text, WORKER "# %0300000d", 0);
    assert_refused(&text, ":3: this line is longer than the limit of 256 KB");

    buf_puts(&text, WORKER "env = A=12345678\n");
    for (int i = 0; i < 60; i++)
        buf_puts(&text, "env = A=$A$A\n");
    assert_refused(&text, "128 KB");

    buf_printf(&text, WORKER "env = A=%0100000d\n", 0);
    for (int i = 0; i < 1000; i++)
        buf_printf(&text, "env = B%d=$A\n", i);
    assert_refused(&text, "limit of 2 MB");

    buf_puts(&text, WORKER "user = ");
    for (int i = 0; i < 10000; i++)
        buf_puts(&text, "${A:-");
    assert_refused(&text, "nested deeper");

    buf_puts(&text, "[group:g1]\n");
    for (int i = 2; i <= MAX_GROUP_DEPTH; i++)
        buf_printf(&text, "[group:g%d]\ngroup = g%d\n", i, i - 1);
    spec_release(config_load(buf_text(&text)));
    buf_printf(&text, "[group:deep]\ngroup = g%d\n", MAX_GROUP_DEPTH);
    assert_refused(&text, "limit of 64");

    for (int i = 0; i < 6; i++)
        buf_printf(&text, "[pool:p%d]\ncommand = a\nsize = 20000\n", i);
    assert_refused(&text, ":18: this takes the tree past the limit of 100000 workers");

    buf_puts(&text, WORKER);
    for (int i = 0; i < 250; i++)
        buf_puts(&text, "junk\nenv = A=1\n");
    assert_refused(&text, "... and 50 more errors\n");

    buf_puts(&text, WORKER);
    for (int i = 0; i < 250; i++)
        buf_puts(&text, "junk = 1\n");
    assert_refused(&text, ":103: after 100 lines in a row with no known key");
}

static void a_long_chain_loads_and_a_long_cycle_is_cut_short(void **state)
{
    (void)state;
    struct buf text = {0};
    for (int i = 0; i < 20000; i++)
        buf_printf(&text, "[worker:w%d]\ncommand = a\nrequires = w%d\n", i, i + 1);
    buf_puts(&text, "[worker:w20000]\ncommand = a\n");
    struct spec *spec = config_load(buf_text(&text));
    assert_string_equal(spec_find(spec, "w19999")->required.items[0]->name, "w20000");
    spec_release(spec);
    buf_puts(&text, "after = w0\n");
    assert_refused(&text, "w15 -> (19985 more) -> w0");
}

/* Whatever loads must also start: no plan may fail later. */
static void random_files_load_fully_or_are_refused(void **state)
{
    (void)state;
    static const char *const headers[] = {
        WORKER, POOL, "[group:g]\n", "[router:r]\n", "[supervisor]\n", "[worker:x]\nshell=a\n"};
    static const char *const values[] = {"w",       "p",    "g",      "2",     "1..3",
                                         "tcp:8",   "log:", "exec:",  "A=",    "$A",
                                         "${",      "'",    "\"",     "\\",    " ",
                                         "exit",    "true", "random", "lines", "$COPPICE_INSTANCE",
                                         "[",       "{",    "none",   "cpus",  " ;",
                                         "library", "\n",   "unix:",  "é",     "http://"};
    uint64_t seed = 1;
    int loaded = 0;
    for (int round = 0; round < 5000; round++) {
        struct buf text = {0}, error = {0};
        for (uint64_t sections = 1 + random_below(&seed, 2); sections; sections--) {
            buf_puts(&text, headers[random_below(&seed, COUNT_OF(headers))]);
            for (uint64_t keys = random_below(&seed, 3); keys; keys--) {
                buf_printf(&text, "%s = ", config_keys[random_below(&seed, config_key_count)].name);
                for (uint64_t parts = 1 + random_below(&seed, 2); parts; parts--)
                    buf_puts(&text, values[random_below(&seed, COUNT_OF(values))]);
                buf_putc(&text, '\n');
            }
        }
        struct diagnostics diagnostics = {0};
        struct spec *spec =
            spec_load_text("/srv/shop/app.ini", buf_text(&text), NULL, &diagnostics);
        assert_int_equal(!spec, diagnostics.errors > 0);
        for (size_t i = 0; spec && i < spec->sections.count; i++) {
            const struct section *section = spec->sections.items[i];
            assert_int_equal(section_compare(section, section, NULL), SECTION_SAME);
            if (section->kind != SECTION_WORKER && section->kind != SECTION_POOL)
                continue;
            struct plan *plan = plan_make(section, section->kind == SECTION_POOL, NULL, &error);
            assert_true(plan && plan->argv[0] && *plan->directory == '/');
            plan_free(plan);
            loaded++;
        }
        spec_release(spec);
        diagnostics_free(&diagnostics);
        buf_free(&text);
    }
    assert_true(loaded > 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_syntax),
        cmocka_unit_test(bad_names),
        cmocka_unit_test(bad_values),
        cmocka_unit_test(keys_that_do_not_go_together),
        cmocka_unit_test(cycles),
        cmocka_unit_test(limits),
        cmocka_unit_test(a_long_chain_loads_and_a_long_cycle_is_cut_short),
        cmocka_unit_test(random_files_load_fully_or_are_refused),
    };
    return cmocka_run_group_tests_name("config errors", tests, NULL, NULL);
}
