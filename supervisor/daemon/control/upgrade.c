#include "daemon/control/upgrade.h"

#include <unistd.h>

#include "base/duration.h"
#include "daemon/alarm.h"
#include "daemon/control/verbs.h"
#include "daemon/kept.h"
#include "daemon/log/notice.h"

enum { SETTLE_WITHIN_MS = 30000, LOOK_AGAIN_MS = 1, TELL_AFTER_MS = 1000 };

struct upgrade {
    struct daemon *daemon;
    struct request *request; /* null unless one is under way */
    struct alarm *next_look;
    uint64_t deadline, tell_at;
    const char *told; /* the last obstacle that the client heard of */
    bool has_arrived;
};

static void on_release(void *state)
{
    struct upgrade *upgrade = state;
    upgrade->request = NULL;
    alarm_stop(upgrade->next_look);
    daemon_stay(upgrade->daemon);
}

/* Returns only if this supervisor stays. */
static void hand_over(struct upgrade *upgrade, struct buf *why)
{
    int error = daemon_pack(upgrade->daemon);
    if (error) {
        buf_printf(why, "cannot save the tree's state: %s", strerror(-error));
        return;
    }
    keeper_tell_now((struct relay_message){.kind = RELAY_UPGRADE}, -1);
    if (!keeper_await(why))
        buf_puts(why, "Coppice's main process was killed");
}

static void wait_on(struct upgrade *upgrade, const char *obstacle)
{
    uint64_t now = daemon_now(upgrade->daemon);
    alarm_set(upgrade->next_look, LOOK_AGAIN_MS);
    if (now < upgrade->tell_at || obstacle == upgrade->told)
        return;
    upgrade->tell_at = now + TELL_AFTER_MS;
    upgrade->told = obstacle;
    struct buf text = {0};
    buf_printf(&text, "%s, so the upgrade waits, for at most %s", obstacle,
               duration_exact(SETTLE_WITHIN_MS).text);
    json_t *item = new_item("waiting");
    put_buf(item, "text", &text);
    request_send(upgrade->request, item);
    buf_free(&text);
}

static void look(void *context)
{
    struct upgrade *upgrade = context;
    const char *obstacle = daemon_settle(upgrade->daemon);
    struct buf why = {0};
    if (tree_is_stopping(daemon_tree(upgrade->daemon)))
        buf_puts(&why, "Coppice is shutting down");
    else if (!obstacle)
        hand_over(upgrade, &why);
    else if (daemon_now(upgrade->daemon) >= upgrade->deadline)
        buf_printf(&why, "it has waited %s, and %s", duration_exact(SETTLE_WITHIN_MS).text,
                   obstacle);
    else
        wait_on(upgrade, obstacle);

    if (why.length) {
        buf_puts(&why, "; version " COPPICE_VERSION " goes on, and nothing has changed");
        notice("the upgrade failed: %s", buf_text(&why));
        request_fail(upgrade->request, OUTCOME_FAILED, "%s", buf_text(&why));
    }
    buf_free(&why);
}

/* The request comes over to the new supervisor with all the others, and is answered there. */
static void answer_arrival(const struct upgrade *upgrade, struct request *request)
{
    if (!upgrade->has_arrived) {
        request_fail(request, OUTCOME_FAILED, "the supervisor died during the upgrade; try again");
        return;
    }
    json_t *result = json_object();
    put_text(result, "version", COPPICE_VERSION);
    put_number(result, "server_pid", (uint64_t)getpid());
    request_finish(request, result);
}

void serve_upgrade(void *context, struct request *request)
{
    struct upgrade *upgrade = ((struct control *)context)->upgrade;
    if (request_is_resumed(request)) {
        answer_arrival(upgrade, request);
    } else if (upgrade->request) {
        request_fail(request, OUTCOME_FAILED, "an upgrade is under way already");
    } else if (request_may_linger(request)) {
        upgrade->request = request;
        upgrade->deadline = daemon_now(upgrade->daemon) + SETTLE_WITHIN_MS;
        upgrade->tell_at = daemon_now(upgrade->daemon) + TELL_AFTER_MS;
        upgrade->told = NULL;
        request_hold(request, on_release, upgrade);
        alarm_set(upgrade->next_look, 0);
    }
}

struct upgrade *upgrade_open(struct daemon *daemon, bool has_arrived)
{
    struct upgrade *upgrade = xmalloc(sizeof *upgrade);
    *upgrade = (struct upgrade){.daemon = daemon,
                                .next_look = alarm_new(daemon_loop(daemon), look, upgrade),
                                .has_arrived = has_arrived};
    return upgrade;
}

void upgrade_close(struct upgrade *upgrade)
{
    alarm_free(&upgrade->next_look);
    free(upgrade);
}
