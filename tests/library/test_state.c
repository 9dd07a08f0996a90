/* Keyed state: updates, other writers, the cache, maintenance and files that cannot be used. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "stage.h"

#define FILE_NAME "state.db"

enum { HUGE_BYTES = 9000000 }; /* enough for a checkpoint */

static struct coppice_actor actor;
static unsigned versions_kept = 3;
static const char *meddling; /* SQL for a handler to run once, as if another process had */

/* Runs SQL as another process would, and returns the last row's first column. */
static const char *sql(const char *text)
{
    static _Thread_local char value[128];
    value[0] = '\0';
    sqlite3 *db;
    sqlite3_open(FILE_NAME, &db);
    sqlite3_busy_timeout(db, 30000);
    for (sqlite3_stmt *statement; *text; sqlite3_finalize(statement)) {
        if (sqlite3_prepare_v2(db, text, -1, &statement, &text) != SQLITE_OK)
            abort();
        while (sqlite3_step(statement) == SQLITE_ROW)
            snprintf(value, sizeof value, "%s", (const char *)sqlite3_column_text(statement, 0));
    }
    sqlite3_close(db);
    return value;
}

static const char *kept(void)
{
    return sql("SELECT group_concat(data) FROM (SELECT data FROM versions ORDER BY version)");
}

static void note_stored(struct coppice_message *message, UNUSED void *context)
{
    note("sent %.*s with %s stored", (int)message->body.size, message->body.data,
         sql("SELECT data FROM documents"));
}

static struct coppice_actor observer(void)
{
    return (struct coppice_actor){note_stored, NULL, coppice_main_mailbox(runtime), false};
}

/* A message is a row of letters, each a step. Unless a step answers, the reply is VERSION:DATA. */
static void obey(struct coppice_message *message, struct coppice_state *state, UNUSED void *context)
{
    static char too_large[MESSAGE_MAX_BODY + 1];
    struct coppice_actor other = observer();
    for (size_t i = 0; i < message->body.size; i++) {
        char step = message->body.data[i];
        if (step == '+')
            coppice_updatef(state, "%ld", strtol(state->data.data, NULL, 10) + 1);
        else if (step == 'E')
            coppice_erase(state);
        else if (step == 'M')
            coppice_maintain(state, true);
        else if (step == 'T' || step == 't' || step == '0' || step == 'N')
            coppice_expire(state, step == 'T'   ? 3600 * 1000
                                  : step == 'N' ? COPPICE_NEVER
                                  : step == 't' ? 20
                                                : 0);
        else if (step == 'Y')
            coppice_reply(message, coppice_text("too soon"));
        else if (step == 'L' || step == 'l')
            coppice_update(state, coppice_data(too_large, step == 'L' ? sizeof too_large : 300000));
        else if (step == 'H')
            coppice_update(state, coppice_data(too_large, HUGE_BYTES));
        else if (step == 'S')
            coppice_send(&other, state->data, NULL, NULL);
        else if (step == 'C')
            coppice_cast(runtime, "other", state->data, note_result, "cast");
        else if (step == 'O' && !state->version)
            sql("INSERT INTO documents VALUES (NULL, 'test', 'k', 1, '100')");
        else if (step == 'X' && meddling)
            sql(meddling), meddling = NULL;
    }
    if (memchr(message->body.data, 'F', message->body.size))
        coppice_fail(message, "as asked");
    else if (memchr(message->body.data, 'R', message->body.size))
        coppice_reply(message, coppice_data(too_large, sizeof too_large));
    else if (memchr(message->body.data, 'D', message->body.size))
        coppice_send(&(struct coppice_actor){echo, NULL, other.mailbox, false}, state->data,
                     coppice_relay, coppice_defer(message));
    else
        coppice_replyf(message, "%d:%s", (int)state->version, state->data.data);
}

/* Counts down, and at zero erases the key. */
static void wear_out(struct coppice_state *state, UNUSED void *context)
{
    long left = strtol(state->data.data, NULL, 10) - 1;
    struct coppice_actor witness = {echo, NULL, coppice_main_mailbox(runtime), false};
    if (left > 0)
        coppice_updatef(state, "%ld", left);
    else
        coppice_erase(state);
    if (left <= 0 && coppice_equals(state->key, "z"))
        coppice_send(&witness, state->key, note_result, "wore out");
}

static int open_service(unsigned maintenance_ms)
{
    options.state = FILE_NAME;
    stage_open();
    struct coppice_service service = {"test", obey, wear_out, NULL, maintenance_ms, versions_kept};
    return coppice_service_open(runtime, &service, &actor);
}

static void begin(void)
{
    assert_int_equal(open_service(2), 0);
    stage_start();
}

static void post(const char *line)
{
    assert_int_equal(coppice_send(&actor, coppice_text(line), note_result, ">"), 0);
}

#define ASK(line, answer) (post(line), assert_string_equal(next_note(), "> " answer))

static void each_key_has_a_document_that_outlasts_the_runtime(UNUSED void **state)
{
    begin();
    ASK("a\t", "0:");
    ASK("a\t+", "1:1");
    ASK("a\t+++", "2:4");
    coppice_send_keyed(&actor, coppice_data("a\0\xff", 3), coppice_text("+"), note_result, ">");
    EXPECT("> 1:1");
    ASK("\t+", "1:1");
    assert_int_equal(stage_close(), 0);
    begin();
    ASK("a", "2:4");
    ASK("\t+", "2:2");
    assert_string_equal(sql("PRAGMA journal_mode"), "wal");
    assert_string_equal(sql("SELECT data FROM documents WHERE key = 'a'"), "4");
}

static void nothing_leaves_before_the_commit(UNUSED void **state)
{
    begin();
    post("k\t+SC");
    EXPECT("sent 1 with 1 stored", "> 1:1");
    tree_expect(MESSAGE_CAST, 1, "1");
    tree_send((struct wire_message){.type = MESSAGE_DONE, .id = 1});
    EXPECT("cast ");
    ASK("k\t+D", "2");
}

static void a_failed_handler_changes_and_sends_nothing(UNUSED void **state)
{
    begin();
    ASK("k\t+", "1:1");
    post("k\t+SCEF");
    EXPECT("cast ECANCELED", "> EREMOTEIO");
    ASK("k\t+L", "EMSGSIZE");
    ASK("k\t+R", "EMSGSIZE");
    post("k\t+YSC0F");
    EXPECT("cast ECANCELED", "> EREMOTEIO");
    ASK("k\t", "1:1");
}

static void waiting_updates_share_a_commit_and_old_versions_are_bounded(UNUSED void **state)
{
    assert_int_equal(open_service(0), 0);
    for (int i = 0; i < 199; i++)
        coppice_send(&actor, coppice_text("k\t+"), NULL, NULL);
    post("k\t+");
    stage_start();
    EXPECT("> 200:200");
    assert_int_equal(coppice_count_state(runtime).updates, 200);
    assert_in_range(coppice_count_state(runtime).commits, 1, 20);
    assert_string_equal(kept(), "198,199,200");
    ASK("k\t+", "201:201");
    assert_string_equal(kept(), "199,200,201");
    ASK("k\tE+", "1:1");
    assert_string_equal(kept(), "1");
    ASK("k\tE", "0:");
    assert_string_equal(sql("SELECT count(*) + (SELECT count(*) FROM history) FROM documents"),
                        "0");
}

static void a_cached_key_that_another_process_changed_is_read_again(UNUSED void **state)
{
    begin();
    ASK("k\t+", "1:1");
    sql("UPDATE documents SET data = '50'");
    ASK("k\t", "1:50");
    sql("DELETE FROM documents");
    ASK("k\t+", "1:1");
}

static void an_overtaken_handler_runs_again_and_takes_effect_once(UNUSED void **state)
{
    begin();
    post("k\tO+S");
    EXPECT("sent 101 with 101 stored", "> 2:101");
    assert_int_equal(coppice_count_state(runtime).conflicts, 1);
    ASK("k\tE", "0:");
    ASK("k\tO+D", "101");
}

static void any_edit_between_a_handler_and_its_commit_is_noticed(UNUSED void **state)
{
    static const struct {
        const char *sql, *answer;
        uint64_t conflicts;
    } edits[] = {
        {"INSERT INTO documents VALUES (NULL, 'test', 'other', 1, '1')", "> 2:2", 0},
        {"UPDATE documents SET data = CAST(data AS TEXT)", "> 2:2", 0},
        {"UPDATE documents SET id = id + 5", "> 2:2", 0},
        {"UPDATE documents SET data = CAST(7 AS BLOB)", "> 2:8", 1},
        {"UPDATE documents SET version = 5", "> 6:2", 1},
        {"UPDATE documents SET key = 'other'", "> 1:1", 1},
        {"UPDATE documents SET service = 'other'", "> 1:1", 1},
        {"DELETE FROM documents", "> 1:1", 1},
    };
    begin();
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        sql("DELETE FROM documents");
        ASK("k\t+", "1:1");
        uint64_t before = coppice_count_state(runtime).conflicts;
        meddling = edits[i].sql;
        post("k\tX+");
        assert_string_equal(next_note(), edits[i].answer);
        assert_int_equal(coppice_count_state(runtime).conflicts - before, edits[i].conflicts);
        assert_string_equal(sql("SELECT '> ' || version || ':' || data FROM documents"
                                " WHERE service = 'test' AND key = 'k'"),
                            edits[i].answer);
    }
}

static void add_keeping(unsigned versions, int adds)
{
    versions_kept = versions;
    assert_int_equal(open_service(0), 0);
    versions_kept = 3;
    for (int i = 0; i < adds; i++)
        coppice_send(&actor, coppice_text("k\t+"), NULL, NULL);
    assert_int_equal(stage_close(), 0);
}

static void the_number_of_versions_may_change_between_runs(UNUSED void **state)
{
    add_keeping(6, 7);
    assert_string_equal(kept(), "2,3,4,5,6,7");
    add_keeping(2, 1);
    assert_string_equal(kept(), "7,8");
    add_keeping(4, 3);
    assert_string_equal(kept(), "8,9,10,11");
    add_keeping(1, 1);
    assert_string_equal(kept(), "12");
    add_keeping(20, 30);
    assert_string_equal(kept(), "23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42");

    stage_open();
    struct coppice_service hoarder = {.name = "test", .handler = obey, .versions = 65537};
    assert_int_equal(coppice_service_open(runtime, &hoarder, &actor), -EINVAL);
}

static void idle_keys_leave_memory_and_return(UNUSED void **state)
{
    options.cache_bytes = 10000;
    begin();
    for (int i = 0; i < 1000; i++) {
        char line[16];
        snprintf(line, sizeof line, "%d\t+", i);
        coppice_send(&actor, coppice_text(line), NULL, NULL);
    }
    ASK("999\t", "1:1");
    assert_in_range(coppice_count_state(runtime).cached_bytes, 5000, 10000);
    assert_in_range(coppice_count_state(runtime).cached_keys, 1, 100);
    ASK("0\t+", "2:2");
}

static void maintenance_visits_just_the_keys_that_asked_even_after_a_restart(UNUSED void **state)
{
    assert_int_equal(open_service(3600 * 1000), 0);
    stage_start();
    sql("INSERT INTO rounds VALUES ('test', unixepoch() * 1000)");
    for (int i = 0; i < 600; i++) {
        char line[16];
        snprintf(line, sizeof line, "%d\t++M", i);
        coppice_send(&actor, coppice_text(line), NULL, NULL);
    }
    ASK("plain\t++", "1:2");
    ASK("z\t++M", "1:2");
    assert_int_equal(stage_close(), 0);
    assert_string_equal(sql("SELECT count(*) FROM documents WHERE data = CAST(2 AS BLOB)"), "602");

    begin();
    EXPECT("wore out z");
    assert_string_equal(sql("SELECT group_concat(key || '=' || data) FROM documents"), "plain=2");
    ASK("z\t+++M", "1:3");
    EXPECT("wore out z");
}

static void maintenance_is_taken_over_from_a_routee_that_left(UNUSED void **state)
{
    begin();
    ASK("k\t", "0:");
    sql("INSERT INTO maintained VALUES ('test', 'z')");
    tree_send((struct wire_message){.type = MESSAGE_INHERIT});
    EXPECT("wore out z");
}

static void await_sql(const char *query, const char *value)
{
    for (struct pollfd step = {is_invoker() ? coppice_fd(runtime) : -1, POLLIN, 0};
         strcmp(sql(query), value) != 0;)
        if (poll(&step, 1, 5) > 0)
            coppice_step(runtime);
}

#define EVERY_ROW                                                             \
    "SELECT (SELECT count(*) FROM versions) + (SELECT count(*) FROM history)" \
    " + (SELECT count(*) FROM maintained) + (SELECT count(*) FROM expiries)"

static void a_key_is_gone_as_soon_as_it_has_expired(UNUSED void **state)
{
    assert_int_equal(open_service(3600 * 1000), 0);
    post("k\t++0");
    post("k\t");
    post("k\t+");
    stage_start();
    EXPECT("> 1:2", "> 0:", "> 1:1");
    ASK("k\t+T", "2:2");
    sql("UPDATE expiries SET at_ms = 0");
    ASK("k\t+", "1:1");
    assert_string_equal(kept(), "1");
    assert_string_equal(sql("SELECT count(*) FROM expiries"), "0");
}

static void an_expiry_stays_until_it_is_replaced_or_its_key_is_erased(UNUSED void **state)
{
    static const char tens_of_minutes[] =
        "SELECT round((at_ms / 1000 - unixepoch()) / 600.0) FROM expiries";
    begin();
    ASK("k\t+0T", "1:1");
    ASK("k\t+", "2:2");
    ASK("k\tNF", "EREMOTEIO");
    assert_string_equal(sql(tens_of_minutes), "6.0");
    ASK("k\tN", "2:2");
    assert_string_equal(sql(tens_of_minutes), "");
    ASK("k\tT", "2:2");
    ASK("k\tE+", "1:1");
    assert_string_equal(sql(tens_of_minutes), "");
    ASK("k\tE+T", "1:1");
    assert_string_equal(sql(tens_of_minutes), "6.0");
    sql("DELETE FROM documents");
    assert_string_equal(sql(tens_of_minutes), "");
}

static void expired_keys_leave_the_file_unasked_even_after_a_restart(UNUSED void **state)
{
    assert_int_equal(open_service(3600 * 1000), 0);
    stage_start();
    sql("INSERT INTO rounds VALUES ('test', unixepoch() * 1000)");
    ASK("late\t+T", "1:1");
    ASK("k\t+", "1:1");
    ASK("k\t+Mt", "2:2");
    await_sql(EVERY_ROW, "2");
    ASK("other\t+", "1:1"); /* in the row that `k` had, which is still in the cache */
    ASK("k\t+", "1:1");
    ASK("other\t", "1:1");
    assert_int_equal(stage_close(), 0);

    sql("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 3000)"
        " INSERT INTO documents SELECT NULL, 'test', i, 1, '1' FROM n;"
        "INSERT INTO expiries SELECT service, key, 5 FROM documents WHERE key != 'late'");
    begin();
    await_sql(EVERY_ROW, "2");
    assert_string_equal(sql("SELECT key FROM documents"), "late");

    ASK("no document\tT", "0:");
    sql("UPDATE expiries SET at_ms = 5");
    tree_send((struct wire_message){.type = MESSAGE_INHERIT});
    await_sql(EVERY_ROW, "0");
}

static void an_expiry_that_another_process_moved_is_noticed_at_the_commit(UNUSED void **state)
{
    begin();
    ASK("k\t++T", "1:2");
    meddling = "UPDATE expiries SET at_ms = 5";
    ASK("k\tX+", "1:1");
    assert_int_equal(coppice_count_state(runtime).conflicts, 1);
}

static void a_worker_sleeps_while_no_key_is_due(UNUSED void **state)
{
    if (!is_invoker())
        skip();
    assert_int_equal(open_service(0), 0);
    stage_start();
    ASK("k\t+T", "1:1");
    /* It looks once whether any key wants maintenance, and then has no cause to wake. */
    struct pollfd step = {coppice_fd(runtime), POLLIN, 0};
    for (int steps = 0; poll(&step, 1, 1200) > 0; steps++) {
        assert_in_range(steps, 0, 10);
        coppice_step(runtime);
    }
}

static sqlite3 *rival;

/* It runs on the service's mailbox, and so between the commit and the checkpoint. */
static void take_write_lock(UNUSED const struct coppice_result *result, UNUSED void *context)
{
    sqlite3_open(FILE_NAME, &rival);
    note("locked %d", sqlite3_exec(rival, "BEGIN IMMEDIATE", NULL, NULL, NULL));
}

static void fill_log(UNUSED struct coppice_message *message, UNUSED void *context)
{
    coppice_send(&actor, coppice_text("k\tH"), take_write_lock, NULL);
}

static off_t size_of(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_size;
}

static void no_checkpoint_runs_while_another_process_may_write(UNUSED void **state)
{
    begin();
    run_on(actor.mailbox, fill_log, NULL);
    EXPECT("locked 0");
    ASK("other\t", "0:");
    assert_in_range(size_of(FILE_NAME), 0, HUGE_BYTES / 10);
    sqlite3_close(rival);
    ASK("other\t", "0:");
    ASK("other\t", "0:");
    assert_true(size_of(FILE_NAME) > HUGE_BYTES);
    off_t log = size_of(FILE_NAME "-wal");
    ASK("other\t+", "1:1");
    assert_int_equal(size_of(FILE_NAME "-wal"), log); /* it was started afresh */
}

static void services_share_the_file_but_not_their_keys(UNUSED void **state)
{
    struct coppice_actor second;
    struct coppice_service service = {.name = "test", .handler = obey};
    assert_int_equal(open_service(0), 0);
    assert_int_equal(coppice_service_open(runtime, &service, &second), -EEXIST);
    service.name = "second";
    assert_int_equal(coppice_service_open(runtime, &service, &second), 0);
    assert_int_equal(coppice_serve(runtime, &second), 0);
    stage_start();
    ASK("k\t+++", "1:3");
    tree_deliver(1, "k", "+");
    tree_expect(MESSAGE_REPLY, 1, "1:1");
    tree_deliver(2, "", "k\t+M");
    tree_expect(MESSAGE_FAILURE, 2, "the service has no maintenance function");
}

static void a_full_disk_fails_the_update_and_nothing_else(UNUSED void **state)
{
    begin();
    ASK("k\t+", "1:1");
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, before.rlim_max});
    post("k\tlS");
    const char *answer = next_note();
    setrlimit(RLIMIT_FSIZE, &before);
    assert_string_equal(answer, "> EIO");
    ASK("k\t+", "2:2");
}

/* Once it has answered, it reads the file only when asked, and so cannot stop before that. */
static void begin_without_maintenance(void)
{
    options.state = FILE_NAME;
    stage_open();
    struct coppice_service service = {"test", obey, NULL, NULL, 0, versions_kept};
    assert_int_equal(coppice_service_open(runtime, &service, &actor), 0);
    stage_start();
}

static void a_file_that_goes_away_or_is_upgraded_stops_the_worker(UNUSED void **state)
{
    begin_without_maintenance();
    ASK("k\t+", "1:1");
    sql("PRAGMA user_version = 2");
    ASK("k\t+", "EPROTONOSUPPORT");
    assert_int_equal(stage_close(), -EPROTONOSUPPORT);
    sql("PRAGMA user_version = 1");
    begin_without_maintenance();
    ASK("k", "1:1");
    unlink(FILE_NAME);
    ASK("k\t+", "ESTALE");
    assert_int_equal(stage_close(), -ESTALE);
}

static size_t read_file(char *bytes, size_t size)
{
    int fd = open(FILE_NAME, O_RDONLY);
    ssize_t count = read(fd, bytes, size);
    close(fd);
    assert_in_range(count, 1, size - 1);
    return (size_t)count;
}

static void expect_refusal(int error, const char *words)
{
    static char before[100000], after[sizeof before];
    size_t size = read_file(before, sizeof before);
    assert_int_equal(open_service(0), error);
    assert_non_null(strstr(coppice_error(), FILE_NAME));
    assert_non_null(strstr(coppice_error(), words));
    stage_close();
    assert_int_equal(read_file(after, sizeof after), size);
    assert_memory_equal(before, after, size);
    assert_int_equal(access(FILE_NAME "-wal", F_OK), -1);
}

static void overwrite(off_t at)
{
    int fd = open(FILE_NAME, O_WRONLY);
    assert_int_equal(pwrite(fd, "rubbish!", 8, at), 8);
    close(fd);
}

static void a_file_that_cannot_be_used_is_left_as_it_is(UNUSED void **state)
{
    sql("CREATE TABLE theirs (a)");
    expect_refusal(-EBADMSG, "another program's");
    unlink(FILE_NAME);
    begin();
    ASK("k\t+", "1:1");
    stage_close();

    chmod(FILE_NAME, 0444);
    if (access(FILE_NAME, W_OK) < 0)
        expect_refusal(-EACCES, "cannot be written");
    chmod(FILE_NAME, 0644);
    sql("PRAGMA user_version = 2");
    expect_refusal(-EPROTONOSUPPORT, "has format 2");
    sql("PRAGMA user_version = 1");
    overwrite(4096);
    expect_refusal(-EBADMSG, "is damaged");
    assert_int_equal(truncate(FILE_NAME, 5000), 0);
    expect_refusal(-EBADMSG, "is damaged");
    overwrite(0);
    expect_refusal(-EBADMSG, "is damaged");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGE_TEST(each_key_has_a_document_that_outlasts_the_runtime),
        STAGE_TEST(nothing_leaves_before_the_commit),
        STAGE_TEST(a_failed_handler_changes_and_sends_nothing),
        STAGE_TEST(waiting_updates_share_a_commit_and_old_versions_are_bounded),
        STAGE_TEST(a_cached_key_that_another_process_changed_is_read_again),
        STAGE_TEST(an_overtaken_handler_runs_again_and_takes_effect_once),
        STAGE_TEST(any_edit_between_a_handler_and_its_commit_is_noticed),
        STAGE_TEST(the_number_of_versions_may_change_between_runs),
        STAGE_TEST(idle_keys_leave_memory_and_return),
        STAGE_TEST(maintenance_visits_just_the_keys_that_asked_even_after_a_restart),
        STAGE_TEST(maintenance_is_taken_over_from_a_routee_that_left),
        STAGE_TEST(a_key_is_gone_as_soon_as_it_has_expired),
        STAGE_TEST(an_expiry_stays_until_it_is_replaced_or_its_key_is_erased),
        STAGE_TEST(expired_keys_leave_the_file_unasked_even_after_a_restart),
        STAGE_TEST(an_expiry_that_another_process_moved_is_noticed_at_the_commit),
        STAGE_TEST(a_worker_sleeps_while_no_key_is_due),
        STAGE_TEST(no_checkpoint_runs_while_another_process_may_write),
        STAGE_TEST(services_share_the_file_but_not_their_keys),
        STAGE_TEST(a_full_disk_fails_the_update_and_nothing_else),
        STAGE_TEST(a_file_that_goes_away_or_is_upgraded_stops_the_worker),
        STAGE_TEST(a_file_that_cannot_be_used_is_left_as_it_is),
    };
    return stage_run(tests, COUNT_OF(tests), false);
}
