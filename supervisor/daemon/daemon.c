#include "daemon/daemon.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/list.h"
#include "daemon/alarm.h"

/* After a step with more effects than this, such as a large tree's boot, memory is given back. */
enum { MANY_EFFECTS = 256 };
/* A tick that is later than this shows that Coppice was frozen, starved or busy. */
enum { ON_TIME_MS = 20 };
/* While one party keeps an upgrade waiting for longer, those behind it go back to work. */
enum { BRIEF_WAIT_MS = 100 };

struct subscriber {
    effect_handler *handler;
    void *context;
};

struct queued_event {
    struct list in_queue;
    struct event event;
};

enum activity { DAEMON_RESTING, DAEMON_STEPPING, DAEMON_HALTED };

struct daemon {
    uv_loop_t loop;
    struct alarm *tick;
    uint64_t tick_due, stepped_at;
    uint64_t late_until; /* the core has heard of the time that was lost before this */
    struct tree *tree;
    struct legacy *legacy;
    struct journal *journal;
    const struct settings *settings;
    struct state_dir *state_dir;
    enum activity activity;
    bool has_ended;
    struct list queue;
    effect_list effects;
    VEC(struct subscriber) subscribers;
    VEC(struct party) parties;
    size_t unsettled; /* how many parties have been waiting behind another, since `unsettled_at` */
    uint64_t unsettled_at;
    uint64_t last_command;
    int pid;
};

static void on_tick(void *context);

struct daemon *daemon_create(struct legacy *legacy, const struct settings *settings,
                             struct journal *journal, int pid)
{
    struct daemon *daemon = xcalloc(1, sizeof *daemon);
    if (uv_loop_init(&daemon->loop) < 0) {
        free(daemon);
        return NULL;
    }
    daemon->tick = alarm_new(&daemon->loop, on_tick, daemon);
    daemon->tick_due = NO_DEADLINE;
    daemon->tree = legacy->tree;
    legacy->tree = NULL;
    daemon->legacy = legacy;
    daemon->journal = journal;
    daemon->settings = settings;
    daemon->state_dir = state_dir_find(settings->state_dir, settings->given_config);
    daemon->pid = pid;
    list_init(&daemon->queue);
    return daemon;
}

void daemon_boot(struct daemon *daemon)
{
    uint64_t left_at = daemon->legacy->written_at, now = daemon_now(daemon);
    daemon_post(daemon, &(struct event){.kind = EVENT_BOOT, .ms = left_at ? now - left_at : 0});
    VEC_EACH (party, &daemon->parties)
        if (party->unpack && daemon_parting(daemon).size)
            party->unpack(party->context, daemon_parting(daemon));
    buf_free(&daemon->legacy->parting);
}

void daemon_run(struct daemon *daemon)
{
    /* At least once, which clears a uv_stop() from before. */
    do
        uv_run(&daemon->loop, UV_RUN_DEFAULT);
    while (!daemon->has_ended);
}

void daemon_halt(struct daemon *daemon)
{
    daemon->activity = DAEMON_HALTED;
    alarm_stop(daemon->tick);
}

void daemon_free(struct daemon *daemon)
{
    alarm_free(&daemon->tick);
    uv_run(&daemon->loop, UV_RUN_DEFAULT);
    uv_loop_close(&daemon->loop);
    tree_free(daemon->tree);
    state_dir_free(daemon->state_dir);
    VEC_FREE(&daemon->parties);
    VEC_FREE(&daemon->effects);
    VEC_FREE(&daemon->subscribers);
    free(daemon);
}

int daemon_pid(const struct daemon *daemon)
{
    return daemon->pid;
}

uv_loop_t *daemon_loop(struct daemon *daemon)
{
    return &daemon->loop;
}

const struct tree *daemon_tree(const struct daemon *daemon)
{
    return daemon->tree;
}

const struct settings *daemon_settings(const struct daemon *daemon)
{
    return daemon->settings;
}

struct state_dir *daemon_state_dir(const struct daemon *daemon)
{
    return daemon->state_dir;
}

uint64_t daemon_now(struct daemon *daemon)
{
    uv_update_time(&daemon->loop);
    return uv_now(&daemon->loop);
}

uint64_t daemon_wall_time(struct daemon *daemon, uint64_t time)
{
    return wall_clock_ms() - daemon_now(daemon) + time;
}

uint64_t daemon_command_id(struct daemon *daemon)
{
    return ++daemon->last_command;
}

uint64_t daemon_last_command(const struct daemon *daemon)
{
    return daemon->last_command;
}

void daemon_subscribe(struct daemon *daemon, effect_handler *handler, void *context)
{
    VEC_PUSH(&daemon->subscribers, (struct subscriber){handler, context});
}

static struct queued_event *copy_event(const struct event *event)
{
    struct queued_event *queued = xmalloc(sizeof *queued);
    struct event *copy = &queued->event;
    *copy = *event;
    copy->name = event->name ? xstrdup(event->name) : NULL;
    copy->text = event->text ? xstrdup(event->text) : NULL;
    copy->links = event->links ? xstrdup(event->links) : NULL;
    copy->command.spec = event->command.spec ? spec_retain(event->command.spec) : NULL;

    size_t count = event->command.name_count;
    const char **names = count ? xcalloc(count, sizeof *names) : NULL;
    for (size_t i = 0; i < count; i++)
        names[i] = xstrdup(event->command.names[i]);
    copy->command.names = names;
    return queued;
}

static void free_event(struct queued_event *queued)
{
    struct event *event = &queued->event;
    for (size_t i = 0; i < event->command.name_count; i++)
        free((void *)event->command.names[i]);
    free((void *)event->command.names);
    if (event->command.spec)
        spec_release(event->command.spec);
    free((void *)event->name);
    free((void *)event->text);
    free((void *)event->links);
    free(queued);
}

static void set_tick(struct daemon *daemon)
{
    uint64_t now = daemon->stepped_at, due = tree_deadline(daemon->tree);
    if (due > now && tree_times_a_process(daemon->tree))
        due = now + alarm_stride(due - now);
    /* A tick that is due is on its way, and must not be put off by each event that comes first. */
    if (due == daemon->tick_due || daemon->tick_due <= now)
        return;
    daemon->tick_due = due > now ? due : now;
    now = daemon_now(daemon);
    if (due == NO_DEADLINE)
        alarm_stop(daemon->tick);
    else
        alarm_set(daemon->tick, due > now ? due - now : 0);
}

static void step(struct daemon *daemon, const struct event *event, uint64_t now)
{
    tree_step(daemon->tree, event, now, &daemon->effects);
    if (daemon->journal)
        journal_note_step(daemon->journal, daemon->tree, now);
    daemon->stepped_at = now;
    set_tick(daemon);
    VEC_EACH (effect, &daemon->effects) {
        if (effect->kind == EFFECT_EXIT) {
            daemon->has_ended = true;
            uv_stop(&daemon->loop);
        }
        VEC_EACH (subscriber, &daemon->subscribers)
            subscriber->handler(subscriber->context, effect);
    }
    if (daemon->journal)
        journal_note_done(daemon->journal, daemon->tree, now);
}

static void report_lateness(struct daemon *daemon, uint64_t now)
{
    uint64_t since = daemon->tick_due > daemon->late_until ? daemon->tick_due : daemon->late_until;
    if (now > since && now - since > ON_TIME_MS) {
        daemon->late_until = now;
        step(daemon, &(struct event){.kind = EVENT_LATE, .ms = now - since}, now);
    }
}

static void on_tick(void *context)
{
    struct daemon *daemon = context;
    daemon_post(daemon, &(struct event){.kind = EVENT_TICK});
    daemon->tick_due = NO_DEADLINE;
    set_tick(daemon);
}

void daemon_post(struct daemon *daemon, const struct event *event)
{
    if (daemon->activity == DAEMON_HALTED)
        return;
    list_append(&daemon->queue, &copy_event(event)->in_queue);
    if (daemon->activity == DAEMON_STEPPING)
        return;

    daemon->activity = DAEMON_STEPPING;
    while (!list_is_empty(&daemon->queue)) {
        struct queued_event *next = CONTAINER_OF(daemon->queue.next, struct queued_event, in_queue);
        list_remove(&next->in_queue);
        uint64_t now = daemon_now(daemon);
        report_lateness(daemon, now);
        next->event.wall_ms = wall_clock_ms() - (daemon_now(daemon) - now);
        step(daemon, &next->event, now);
        free_event(next);
    }
    daemon->activity = DAEMON_RESTING;
    if (daemon->effects.capacity > MANY_EFFECTS) {
        VEC_FREE(&daemon->effects);
        return_free_memory();
    }
}

void daemon_add_party(struct daemon *daemon, struct party party)
{
    VEC_PUSH(&daemon->parties, party);
}

struct bytes daemon_parting(const struct daemon *daemon)
{
    return bytes_in(&daemon->legacy->parting);
}

static void let_stay(struct daemon *daemon, size_t count)
{
    for (const struct party *party = daemon->parties.items; count--; party++)
        if (party->stay)
            party->stay(party->context);
}

const char *daemon_settle(struct daemon *daemon)
{
    const char *obstacle = tree_command_under_way(daemon->tree);
    size_t behind = daemon->parties.count;
    while (behind && !obstacle) {
        const struct party *party = &daemon->parties.items[--behind];
        obstacle = party->settle ? party->settle(party->context) : NULL;
    }
    if (behind != daemon->unsettled)
        daemon->unsettled_at = daemon_now(daemon);
    else if (daemon_now(daemon) - daemon->unsettled_at > BRIEF_WAIT_MS)
        let_stay(daemon, behind);
    daemon->unsettled = behind;
    return obstacle;
}

static int rewrite_journal(struct daemon *daemon, struct bytes parting)
{
    if (!daemon->journal)
        return -ENOENT;
    return journal_rewrite(daemon->journal, daemon->tree, daemon_now(daemon), parting);
}

int daemon_pack(struct daemon *daemon)
{
    struct buf records = {0};
    VEC_EACH (party, &daemon->parties)
        if (party->pack)
            party->pack(party->context, &records);
    int error = rewrite_journal(daemon, bytes_in(&records));
    buf_free(&records);
    return error;
}

void daemon_stay(struct daemon *daemon)
{
    if (daemon->activity == DAEMON_HALTED)
        return;
    /* First, since what was packed is about to go out of date. */
    rewrite_journal(daemon, (struct bytes){0});
    let_stay(daemon, daemon->parties.count);
}
