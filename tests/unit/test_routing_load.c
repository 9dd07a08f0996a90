/* Senders' turns, a pool's load through other names, and idleness. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "support/rig.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

static void reply(struct rig *rig, int routee)
{
    rig_reply(rig->routees[routee].port, 0);
}

static int count_replies_before(struct rig *rig, int number)
{
    int count = 0;
    for (; rig->records[number].runs == 0; count++)
        reply(rig, 0);
    return count;
}

TEST(one_call_behind_a_batch_is_next_under_every_routing)
{
    for (enum routing routing = ROUTING_NONE; routing <= ROUTING_TAIL_CHOPPING; routing++) {
        struct rig *rig = rig_open(ROUTER_POOL, routing, 1);
        for (int i = 0; i < 500; i++)
            rig_send(rig, 0, SEND_CALL, i);
        reply(rig, 0);
        int number = rig_send(rig, 1, SEND_CALL, 0);
        assert_int_equal(count_replies_before(rig, number),
                         1 + (routing == ROUTING_SMALLEST_MAILBOX));
        rig_close(rig);
    }
}

TEST(batches_share_a_routee_evenly_and_each_stays_in_order)
{
    struct rig *rig = rig_open(ROUTER_POOL, ROUTING_BALANCING, 1);
    for (int i = 0; i < 300; i++)
        rig_send(rig, i / 100, SEND_CALL, 0);
    for (int i = 0; i < 89; i++)
        reply(rig, 0);
    for (int i = 0; i < 300; i++)
        if (i % 100 < 29 || i % 100 > 30)
            assert_int_equal(rig->records[i].runs, i % 100 < 29);
    rig_close(rig);
}

TEST(senders_take_turns_at_a_full_mailbox)
{
    struct rig *rig = rig_open(ROUTER_POOL, ROUTING_BALANCING, 1);
    rig->rules.mailbox = 10;
    rig_configure(rig);
    for (int i = 0; i < 500; i++)
        rig_send(rig, 0, SEND_CALL, 0);
    assert_in_range(count_replies_before(rig, rig_send(rig, 1, SEND_CALL, 0)), 1, 3);
    rig_close(rig);
}

TEST(nothing_overtakes_a_cast_where_routees_keep_state)
{
    const enum routing routings[] = {ROUTING_NONE, ROUTING_CONSISTENT_HASH, ROUTING_BALANCING};
    for (size_t r = 0; r < COUNT_OF(routings); r++) {
        struct rig *rig = rig_open(ROUTER_POOL, routings[r], 1);
        for (int i = 0; i < 20; i++)
            rig_send(rig, 0, SEND_CAST, 7);
        reply(rig, 0);
        int number = rig_send(rig, 1, SEND_CALL, 7);
        assert_int_equal(count_replies_before(rig, number), r < 2 ? 19 : 1);
        rig_close(rig);
    }
}

TEST(a_pool_bears_the_load_of_a_router_in_front_of_it)
{
    const enum routing routings[] = {ROUTING_BALANCING, ROUTING_ROUND_ROBIN};
    for (size_t r = 0; r < COUNT_OF(routings); r++) {
        struct rig *rig = rig_open(ROUTER_GROUP, routings[r], 2);
        struct router *pool = router_open(rig->dispatcher, ROUTER_POOL, "behind", rig);
        for (int i = 0; i < 2; i++)
            router_add(pool, rig->routees[i].routee);
        for (int i = 0; i < 10; i++)
            rig_send(rig, 0, SEND_CALL, 0);
        struct router_load load = router_load(pool);
        assert_int_equal(load.busy, 2);
        assert_int_equal(load.held, 2);
        assert_int_equal(load.queued, 8);
        assert_int_equal(load.last_busy, 2);
        while (rig->routees[1].port->held.count > 0)
            reply(rig, 1);
        assert_int_equal(router_load(pool).last_busy, 1);
        router_close(pool);
        rig_close(rig);
    }
}

static void run_until(struct rig *rig, uint64_t time)
{
    while (dispatcher_deadline(rig->dispatcher) <= time) {
        dispatcher_set_time(rig->dispatcher, dispatcher_deadline(rig->dispatcher));
        dispatcher_run(rig->dispatcher);
    }
    dispatcher_set_time(rig->dispatcher, time);
}

TEST(idleness_counts_from_the_last_reply)
{
    struct rig *rig = rig_open(ROUTER_POOL, ROUTING_BALANCING, 2);
    dispatcher_set_time(rig->dispatcher, 1000);
    router_watch_idleness(rig->router, 100);
    dispatcher_run(rig->dispatcher);
    run_until(rig, 1099);
    rig_send(rig, 0, SEND_CALL, 0);
    run_until(rig, 5050);
    rig_reply_to_all(rig);
    run_until(rig, 5149);
    assert_int_equal(rig->idles, 0);
    run_until(rig, 5150);
    assert_int_equal(rig->idles, 1);
    assert_int_equal(dispatcher_deadline(rig->dispatcher), NEVER);
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_call_behind_a_batch_is_next_under_every_routing),
        cmocka_unit_test(batches_share_a_routee_evenly_and_each_stays_in_order),
        cmocka_unit_test(senders_take_turns_at_a_full_mailbox),
        cmocka_unit_test(nothing_overtakes_a_cast_where_routees_keep_state),
        cmocka_unit_test(a_pool_bears_the_load_of_a_router_in_front_of_it),
        cmocka_unit_test(idleness_counts_from_the_last_reply),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
