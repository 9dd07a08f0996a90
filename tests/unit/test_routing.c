#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "support/rig.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

static int call(struct rig *rig, int key)
{
    return rig_send(rig, 0, SEND_CALL, key);
}

static struct fake_port *port_of(struct rig *rig, int routee)
{
    return rig->routees[routee].port;
}

static void expect_end(struct rig *rig, int number, enum answer_kind kind, enum fault fault)
{
    assert_int_equal(rig->records[number].answers, 1);
    assert_int_equal(rig->records[number].last, kind);
    assert_int_equal(rig->records[number].fault, fault);
}

static void expect_all_replied(struct rig *rig)
{
    rig_reply_to_all(rig);
    for (int i = 0; i < rig->sent; i++)
        expect_end(rig, i, ANSWER_REPLY, FAULT_NONE);
}

static void count_shares(struct rig *rig, int *shares)
{
    expect_all_replied(rig);
    for (int i = 0; i < rig->sent; i++)
        shares[rig->records[i].routee]++;
}

TEST(round_robin_takes_turns)
{
    struct rig *rig = rig_open(ROUTER_POOL, ROUTING_ROUND_ROBIN, 3);
    for (int i = 0; i < 30; i++)
        call(rig, 0);
    expect_all_replied(rig);
    for (int i = 1; i < 30; i++)
        assert_int_equal(rig->records[i].routee, (rig->records[i - 1].routee + 1) % 3);
    rig_close(rig);
}

TEST(random_and_hashing_spread_evenly)
{
    const enum routing routings[] = {ROUTING_RANDOM, ROUTING_CONSISTENT_HASH};
    for (size_t r = 0; r < COUNT_OF(routings); r++) {
        struct rig *rig = rig_open(ROUTER_POOL, routings[r], 8);
        int shares[8] = {0};
        for (int i = 0; i < 7000; i++)
            call(rig, i);
        count_shares(rig, shares);
        for (int i = 0; i < 8; i++)
            assert_in_range(shares[i], 770, 980);
        rig_close(rig);
    }
}

TEST(a_slow_routee_gets_little_when_load_decides)
{
    const enum routing routings[] = {ROUTING_BALANCING, ROUTING_SMALLEST_MAILBOX};
    for (int r = 0; r < 2; r++) {
        struct rig *rig = rig_open(ROUTER_POOL, routings[r], 2);
        for (int i = 0; i < 50; i++)
            call(rig, 0);
        while (port_of(rig, 1)->held.count > 0)
            rig_reply(port_of(rig, 1), 0);
        int shares[2] = {0};
        count_shares(rig, shares);
        assert_int_equal(shares[0], 1 + r);
        rig_close(rig);
    }
}

TEST(a_remote_routee_is_used_once_every_local_one_is_backed_up)
{
    struct rig *rig = rig_open(ROUTER_GROUP, ROUTING_SMALLEST_MAILBOX, 3);
    routee_configure(rig->routees[0].routee,
                     &(struct routee_rules){8, NEVER, PROTOCOL_LIBRARY, true, 0});
    for (int i = 0; i < 4; i++)
        call(rig, 0);
    assert_int_equal(port_of(rig, 0)->held.count, 0);
    call(rig, 0);
    assert_int_equal(port_of(rig, 0)->held.count, 1);
    rig_close(rig);
}

TEST(growing_moves_keys_only_to_the_new_routee)
{
    struct rig *rig = rig_open(ROUTER_POOL, ROUTING_CONSISTENT_HASH, 4);
    for (int key = 0; key < 1000; key++)
        call(rig, key);
    rig_reply_to_all(rig);
    rig_add_routee(rig, 4);
    rig_start(rig, 4);
    for (int key = 0; key < 1000; key++)
        call(rig, key);
    expect_all_replied(rig);

    int moved = 0;
    for (int key = 0; key < 1000; key++) {
        if (rig->records[1000 + key].routee != rig->records[key].routee) {
            assert_int_equal(rig->records[1000 + key].routee, 4);
            moved++;
        }
    }
    assert_in_range(moved, 160, 240);
    assert_int_equal(port_of(rig, 0)->forgets, 1);
    rig_close(rig);
}

TEST(a_key_waits_for_its_routee_in_a_pool_and_moves_in_a_router)
{
    for (enum router_kind kind = ROUTER_POOL; kind <= ROUTER_GROUP; kind++) {
        struct rig *rig = rig_open(kind, ROUTING_CONSISTENT_HASH, 3);
        int owner = rig->records[call(rig, 7)].routee;
        rig_reply_to_all(rig);
        rig_crash(rig, owner, ROUTEE_DELAYED);
        int number = call(rig, 7);
        assert_int_equal(rig->records[number].runs, kind == ROUTER_GROUP);
        rig_start(rig, owner);
        expect_all_replied(rig);
        assert_int_equal(rig->records[number].routee == owner, kind == ROUTER_POOL);
        rig_close(rig);
    }
}

TEST(broadcast_needs_every_reply)
{
    struct rig *rig = rig_open(ROUTER_POOL, ROUTING_BROADCAST, 3);
    call(rig, 0);
    rig_reply(port_of(rig, 0), 0);
    rig_reply(port_of(rig, 1), 0);
    assert_int_equal(rig->records[0].answers, 0);
    expect_all_replied(rig);

    call(rig, 0);
    rig_crash(rig, 1, ROUTEE_COMING);
    rig_reply_to_all(rig);
    expect_end(rig, 1, ANSWER_FAILURE, FAULT_CRASHED);

    rig_send(rig, 0, SEND_BROADCAST, 0);
    rig_start(rig, 1);
    rig_reply_to_all(rig);
    assert_int_equal(rig->records[2].parts, 3);
    expect_end(rig, 2, ANSWER_DONE, FAULT_NONE);
    rig_close(rig);
}

TEST(scatter_gather_takes_the_first_reply_and_withdraws_the_rest)
{
    struct rig *rig = rig_open(ROUTER_POOL, ROUTING_SCATTER_GATHER, 3);
    call(rig, 0);
    call(rig, 0);
    rig_crash(rig, 0, ROUTEE_COMING);
    rig_reply(port_of(rig, 2), 0);
    expect_end(rig, 0, ANSWER_REPLY, FAULT_NONE);
    rig_reply(port_of(rig, 2), 0);
    expect_all_replied(rig);
    assert_int_equal(rig->records[0].runs, 3);
    assert_int_equal(rig->records[1].runs, 1);
    rig_close(rig);
}

TEST(tail_chopping_asks_one_more_at_each_interval)
{
    struct rig *rig = rig_open(ROUTER_POOL, ROUTING_TAIL_CHOPPING, 3);
    call(rig, 0);
    for (int asked = 1; asked <= 3; asked++) {
        assert_int_equal(rig->records[0].runs, asked);
        assert_int_equal(dispatcher_deadline(rig->dispatcher), asked * 10000);
        dispatcher_set_time(rig->dispatcher, dispatcher_deadline(rig->dispatcher));
        dispatcher_run(rig->dispatcher);
    }
    assert_int_equal(dispatcher_deadline(rig->dispatcher), NEVER);
    expect_all_replied(rig);

    call(rig, 0);
    expect_all_replied(rig);
    assert_int_equal(rig->records[1].runs, 1);
    assert_int_equal(dispatcher_deadline(rig->dispatcher), NEVER);
    rig_close(rig);
}

TEST(a_full_mailbox_blocks_its_sender)
{
    struct rig *rig = rig_open(ROUTER_POOL, ROUTING_ROUND_ROBIN, 1);
    rig->rules.mailbox = 2;
    rig_configure(rig);
    for (int i = 0; i < 4; i++)
        rig_send(rig, 0, SEND_CAST, 0);
    assert_int_equal(sender_load(rig->senders[0])->blocked, 1);
    assert_int_equal(rig->records[3].answers, 0);
    rig_reply(port_of(rig, 0), 0);
    expect_end(rig, 3, ANSWER_DONE, FAULT_NONE);

    rig->rules.mailbox = 100;
    rig->rules.mailbox_bytes = 8;
    rig_configure(rig);
    call(rig, 0);
    assert_int_equal(sender_load(rig->senders[0])->blocked, 1);
    rig_close(rig);
}

TEST(a_crash_costs_only_what_was_held)
{
    struct rig *rig = rig_open(ROUTER_POOL, ROUTING_ROUND_ROBIN, 1);
    rig->routee_rules.window = 2;
    rig_configure(rig);
    for (int i = 0; i < 3; i++)
        call(rig, 0);
    rig_end(port_of(rig, 0), 1);
    rig_start(rig, 0);
    rig_reply_to_all(rig);
    expect_end(rig, 0, ANSWER_FAILURE, FAULT_CRASHED);
    assert_int_equal(rig->records[0].dead_letters, 1);
    expect_end(rig, 1, ANSWER_REPLY, FAULT_NONE);
    expect_end(rig, 2, ANSWER_REPLY, FAULT_NONE);
    rig_close(rig);
}

TEST(a_deadly_message_takes_no_other_with_it)
{
    struct rig *rig = rig_open(ROUTER_POOL, ROUTING_ROUND_ROBIN, 1);
    rig->routee_rules.window = 8;
    rig->rules.retries = 2;
    rig_configure(rig);
    for (int i = 0; i < 8; i++)
        call(rig, 0);
    for (int attempt = 0; attempt < 3; attempt++) {
        rig_crash(rig, 0, ROUTEE_COMING);
        rig_start(rig, 0);
        dispatcher_run(rig->dispatcher);
    }
    rig_reply_to_all(rig);
    expect_end(rig, 0, ANSWER_FAILURE, FAULT_CRASHED);
    assert_int_equal(rig->records[0].runs, 3);
    for (int i = 1; i < 8; i++)
        expect_end(rig, i, ANSWER_REPLY, FAULT_NONE);
    rig_close(rig);
}

TEST(a_timeout_counts_from_when_the_routee_could_begin)
{
    struct rig *rig = rig_open(ROUTER_POOL, ROUTING_ROUND_ROBIN, 0);
    rig->routee_rules = (struct routee_rules){2, 100, PROTOCOL_LINES, false, 0};
    rig_add_routee(rig, 0);
    struct fake_port *port = rig_start(rig, 0);
    assert_int_equal(port_deadline(port->port), NEVER);
    rig_configure(rig);
    call(rig, 0);
    call(rig, 0);
    assert_int_equal(port_deadline(port->port), 100);
    dispatcher_set_time(rig->dispatcher, 80);
    rig_reply(port, 0);
    assert_int_equal(port_deadline(port->port), 180);
    port_condemn(port->port, FAULT_TIMEOUT, "hung");
    expect_end(rig, 1, ANSWER_FAILURE, FAULT_TIMEOUT);
    rig_crash(rig, 0, ROUTEE_COMING);
    expect_end(rig, 1, ANSWER_FAILURE, FAULT_TIMEOUT);
    rig_close(rig);
}

TEST(stopping_drains_the_queue_and_refuses_more)
{
    struct rig *rig = rig_open(ROUTER_POOL, ROUTING_ROUND_ROBIN, 1);
    for (int i = 0; i < 4; i++)
        call(rig, 0);
    routee_set_prospect(rig->routees[0].routee, ROUTEE_STOPPED);
    port_drain(port_of(rig, 0)->port, DRAIN_QUEUE);
    expect_end(rig, call(rig, 0), ANSWER_FAILURE, FAULT_STOPPED);
    rig_reply(port_of(rig, 0), 0);
    rig_reply(port_of(rig, 0), 0);
    assert_false(port_of(rig, 0)->is_drained);
    rig_crash(rig, 0, ROUTEE_STOPPED);
    expect_end(rig, 1, ANSWER_REPLY, FAULT_NONE);
    expect_end(rig, 2, ANSWER_FAILURE, FAULT_CRASHED);
    expect_end(rig, 3, ANSWER_FAILURE, FAULT_STOPPED);
    rig_close(rig);
}

TEST(a_stalled_sender_gets_no_replies_and_takes_no_room)
{
    struct rig *rig = rig_open(ROUTER_POOL, ROUTING_ROUND_ROBIN, 1);
    rig->rules.mailbox = 3;
    rig_configure(rig);
    for (int i = 0; i < 4; i++)
        call(rig, 0);
    sender_set_stalled(rig->senders[0], true);
    int other = rig_send(rig, 1, SEND_CALL, 0);
    rig_reply_to_all(rig);
    expect_end(rig, other, ANSWER_REPLY, FAULT_NONE);
    assert_int_equal(rig->records[1].runs, 0);
    sender_set_stalled(rig->senders[0], false);
    expect_all_replied(rig);
    rig_close(rig);
}

TEST(a_message_wakes_an_idle_routee_once)
{
    struct rig *rig = rig_open(ROUTER_POOL, ROUTING_ROUND_ROBIN, 1);
    rig_crash(rig, 0, ROUTEE_IDLE);
    assert_int_equal(rig->routees[0].demands, 0);
    call(rig, 0);
    call(rig, 0);
    assert_int_equal(rig->routees[0].demands, 1);
    rig_start(rig, 0);
    expect_all_replied(rig);
    rig_close(rig);
}

TEST(percentiles_fall_in_the_right_bucket)
{
    struct latency latency = {0};
    assert_int_equal(latency_percentile(&latency, 50), 0);
    for (int i = 0; i < 100; i++)
        latency_record(&latency, i < 90 ? 100 : 5000);
    assert_in_range(latency_percentile(&latency, 50), 97, 103);
    assert_in_range(latency_percentile(&latency, 99), 4850, 5150);
}

static void check_lone_duration(uint64_t us)
{
    struct latency latency = {0};
    uint64_t counts[LATENCY_DOUBLINGS] = {0};
    latency_record(&latency, us);
    assert_in_range(latency_percentile(&latency, 99), us - us / 32, us + us / 32);
    latency_count_doublings(&latency, counts);
    int doubling = 0;
    while (doubling < LATENCY_DOUBLINGS - 1 && us >= UINT64_C(1) << doubling)
        doubling++;
    assert_int_equal(counts[doubling], 1);
}

TEST(any_duration_is_known_to_a_thirty_second)
{
    for (uint64_t us = 0; us < UINT64_C(1) << LATENCY_BITS; us += 1 + us / 50)
        check_lone_duration(us);
    for (int bits = 0; bits < LATENCY_BITS; bits++) {
        check_lone_duration(UINT64_C(1) << bits);
        check_lone_duration((UINT64_C(2) << bits) - 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(round_robin_takes_turns),
        cmocka_unit_test(random_and_hashing_spread_evenly),
        cmocka_unit_test(a_slow_routee_gets_little_when_load_decides),
        cmocka_unit_test(a_remote_routee_is_used_once_every_local_one_is_backed_up),
        cmocka_unit_test(growing_moves_keys_only_to_the_new_routee),
        cmocka_unit_test(a_key_waits_for_its_routee_in_a_pool_and_moves_in_a_router),
        cmocka_unit_test(broadcast_needs_every_reply),
        cmocka_unit_test(scatter_gather_takes_the_first_reply_and_withdraws_the_rest),
        cmocka_unit_test(tail_chopping_asks_one_more_at_each_interval),
        cmocka_unit_test(a_full_mailbox_blocks_its_sender),
        cmocka_unit_test(a_crash_costs_only_what_was_held),
        cmocka_unit_test(a_deadly_message_takes_no_other_with_it),
        cmocka_unit_test(a_timeout_counts_from_when_the_routee_could_begin),
        cmocka_unit_test(stopping_drains_the_queue_and_refuses_more),
        cmocka_unit_test(a_stalled_sender_gets_no_replies_and_takes_no_room),
        cmocka_unit_test(a_message_wakes_an_idle_routee_once),
        cmocka_unit_test(percentiles_fall_in_the_right_bucket),
        cmocka_unit_test(any_duration_is_known_to_a_thirty_second),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
