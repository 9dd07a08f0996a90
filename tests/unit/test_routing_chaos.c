/* Seeded runs in which routees crash, roll, come and go while senders send, stall and wait. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/hash.h"
#include "support/rig.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

enum { SEEDS = 40, STEPS = 3000, KEYS = 12, MOST_ROUTEES = 5 };

static uint64_t dice;
static int newest[RIG_SENDERS][KEYS];
/* Who last had each key, and how often each routee had been told to forget when it had it. */
static int last_holder[KEYS], forgets_then[MOST_ROUTEES][KEYS];
static uint64_t port_then[MOST_ROUTEES][KEYS], port_serial[MOST_ROUTEES];

static int roll(int sides)
{
    return (int)random_below(&dice, (uint64_t)sides);
}

static void check_keyed_delivery(struct fake_port *port, int number)
{
    struct rig *rig = port->rig;
    const struct record *record = &rig->records[number];
    int key = record->key, routee = port->routee;
    if (record->kind == SEND_BROADCAST)
        return;
    VEC_EACH (other, &rig->ports)
        VEC_EACH (held, &(*other)->held) {
            const struct record *rival = &rig->records[held->number];
            assert_true(*other == port || rival->key != key || rival->kind == SEND_BROADCAST);
        }
    if (rig->rules.retries == 0) {
        assert_true(number >= newest[record->sender][key]);
        newest[record->sender][key] = number;
    }
    if (last_holder[key] != routee && port_then[routee][key] == port_serial[routee])
        assert_true(port->forgets > forgets_then[routee][key]);
    last_holder[key] = routee;
    forgets_then[routee][key] = port->forgets;
    port_then[routee][key] = port_serial[routee];
}

static void start(struct rig *rig, int routee)
{
    port_serial[routee]++;
    rig_start(rig, routee);
}

static bool has_port(const struct rig *rig, int routee)
{
    VEC_EACH (port, &rig->ports)
        if ((*port)->routee == routee)
            return true;
    return false;
}

static void disturb(struct rig *rig, int routee)
{
    struct fake_routee *fake = &rig->routees[routee];
    struct fake_port *port = fake->port;
    if (!fake->routee) {
        rig_add_routee(rig, routee);
    } else if (!port) {
        if (roll(6) == 0 && !has_port(rig, routee))
            rig_remove_routee(rig, routee);
        else
            start(rig, routee);
    } else if (roll(2)) {
        rig_crash(rig, routee, (enum prospect)roll(ROUTEE_STOPPED + 1));
    } else if (roll(2)) {
        start(rig, routee);
        port_drain(port->port, DRAIN_HELD);
    } else {
        bool is_leaving = roll(2);
        routee_set_prospect(fake->routee, is_leaving ? ROUTEE_LEAVING : ROUTEE_STOPPED);
        port_drain(port->port, is_leaving ? DRAIN_HELD : DRAIN_QUEUE);
    }
}

static void step(struct rig *rig)
{
    int what = roll(100);
    if (what < 35) {
        enum send_kind kind = roll(20) == 0 ? SEND_BROADCAST : (enum send_kind)(roll(4) == 0);
        rig_send(rig, roll(RIG_SENDERS), kind, roll(KEYS));
    } else if (what < 88 && rig->ports.count > 0) {
        struct fake_port *port = rig->ports.items[roll((int)rig->ports.count)];
        if (port->is_drained)
            rig_end(port, 0);
        else if (port->held.count > 0)
            rig_reply(port, (size_t)roll((int)port->held.count));
    } else if (what < 92) {
        sender_set_stalled(rig->senders[roll(RIG_SENDERS)], roll(3) == 0);
    } else {
        disturb(rig, roll(MOST_ROUTEES));
    }
    if (roll(2))
        dispatcher_run(rig->dispatcher);
}

static void calm_down(struct rig *rig)
{
    for (int i = 0; i < RIG_SENDERS; i++)
        sender_set_stalled(rig->senders[i], false);
    for (int i = 0; i < MOST_ROUTEES; i++)
        if (rig->routees[i].routee)
            start(rig, i);
    rig_reply_to_all(rig);
}

static void check_accounts(const struct rig *rig, bool runs_once)
{
    const struct router_counters *counters = router_counters(rig->router);
    assert_int_equal(counters->queued + counters->held + counters->blocked + counters->busy, 0);
    assert_int_equal(counters->accepted + counters->refused, rig->sent);
    assert_int_equal(counters->accepted, counters->replied + counters->failed);
    assert_true(counters->replied > 0);
    int dead_letters = 0;
    for (int i = 0; i < rig->sent; i++) {
        const struct record *record = &rig->records[i];
        assert_int_equal(record->answers, 1);
        assert_in_range(record->dead_letters, 0, 1);
        dead_letters += record->dead_letters;
        if (record->kind == SEND_CAST && record->last == ANSWER_DONE)
            assert_true(record->runs + record->dead_letters > 0);
        if (runs_once && record->kind != SEND_BROADCAST)
            assert_in_range(record->runs, 0, rig->rules.retries + 1);
    }
    assert_int_equal(dead_letters, counters->failed);
}

static void run(enum routing routing, uint64_t seed)
{
    dice = seed * 100 + routing;
    memset(newest, 0, sizeof newest);
    memset(port_then, 0xff, sizeof port_then);
    struct rig *rig = rig_open((enum router_kind)roll(2), routing, 3);
    rig->rules.mailbox = 1 + (uint64_t)roll(8);
    rig->rules.retries = (uint64_t)roll(3);
    rig->routee_rules.window = 1 + (uint64_t)roll(4);
    rig_configure(rig);
    if (routing == ROUTING_CONSISTENT_HASH)
        rig->on_delivery = check_keyed_delivery;
    for (uint64_t i = 0; i < STEPS; i++) {
        dispatcher_set_time(rig->dispatcher, i * 2000);
        step(rig);
    }
    calm_down(rig);
    check_accounts(rig, routing <= ROUTING_CONSISTENT_HASH);
    rig_close(rig);
}

TEST(every_message_ends_exactly_once)
{
    for (enum routing routing = ROUTING_ROUND_ROBIN; routing <= ROUTING_TAIL_CHOPPING; routing++)
        for (uint64_t seed = 0; seed < SEEDS; seed++)
            run(routing, seed);
}

TEST(senders_may_leave_and_routings_change_at_any_moment)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        dice = seed;
        struct rig *rig = rig_open(ROUTER_POOL, ROUTING_ROUND_ROBIN, 3);
        for (uint64_t i = 0; i < STEPS; i++) {
            dispatcher_set_time(rig->dispatcher, i * 2000);
            step(rig);
            if (roll(50) == 0) {
                int sender = roll(RIG_SENDERS);
                sender_close(rig->senders[sender]);
                rig->senders[sender] = sender_open(rig->dispatcher, rig);
                rig->rules.routing = (enum routing)(1 + roll(ROUTING_TAIL_CHOPPING));
                rig->rules.mailbox = 1 + (uint64_t)roll(8);
                rig->rules.retries = (uint64_t)roll(3);
                rig_configure(rig);
            }
        }
        calm_down(rig);
        const struct router_counters *counters = router_counters(rig->router);
        assert_int_equal(counters->accepted,
                         counters->replied + counters->failed + counters->cancelled);
        rig_close(rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_message_ends_exactly_once),
        cmocka_unit_test(senders_may_leave_and_routings_change_at_any_moment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
