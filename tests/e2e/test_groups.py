"""Strategies, order, restart limits and pauses, beyond what the OTP traces show."""

import time

import pytest
from harness import sketch, wait_for

NEVER_READY = "command = dummy hang"
LONG_PAUSE = "backoff = 1h..1h"


def test_a_one_for_one_root_starts_and_stops_its_members_side_by_side(tree):
    tree.up(sketch(
        a="command = dummy touch=a await=b on-stop await=b-stops touch=a-stops",
        b="command = dummy touch=b await=a on-stop touch=b-stops await=a-stops",
    ))
    assert tree.stop() == 0
    assert sorted(tree.events("exit")) == ["exit a", "exit b"]


@pytest.mark.parametrize("root", ["strategy = one_for_all", "start = sequential"])
def test_sequential_members_take_turns(tree, root):
    tree.start(sketch(
        root=root, a="command = dummy await=go", b="command = dummy on-stop sleep=50"
    ))
    tree.wait_event("start a")
    assert tree.states() == {"a": "starting", "b": "waiting"}
    tree.write("go", "")
    tree.settle()
    assert tree.stop() == 0
    assert tree.events("stop", "exit") == ["stop b", "exit b", "stop a", "exit a"]


def test_a_group_is_sequential_unless_it_says_parallel(tree):
    tree.start(sketch(
        s="strategy = one_for_one",
        s1=f"group = s; {NEVER_READY}",
        s2="group = s",
        p="strategy = one_for_all; start = parallel",
        p1=f"group = p; {NEVER_READY}",
        p2="group = p",
    ))
    tree.wait_state("p2")
    assert tree.states() == {"s1": "starting", "s2": "waiting", "p1": "starting", "p2": "running"}


def test_by_default_a_crash_takes_nothing_else_down(tree):
    tree.up(sketch(a="", b="")).end("a").settle()
    assert tree.events() == ["start a"]


@pytest.mark.parametrize(
    "keys, code, state",
    [
        ("restart = permanent", 0, "running"),
        ("restart = transient", 0, "done"),
        ("restart = transient", 3, "running"),
        ("restart = transient; success_codes = 0, 3", 3, "done"),
        ("restart = transient; success_codes = 3", 0, "running"),
        ("restart = temporary", 0, "done"),
        ("restart = temporary", 3, "failed"),
    ],
)
def test_restart_types(tree, keys, code, state):
    assert tree.up(sketch(a=keys)).end("a", code).settle() == {"a": state}
    assert tree.status()["a"]["last_exit"] == {"code": code, "signal": None}


def test_a_strategy_starts_finished_members_again_but_not_temporary_ones(tree):
    tree.up(sketch(
        root="strategy = one_for_all", finished="restart = transient", a="", t="restart = temporary"
    ))
    tree.end("finished", 0).end("a").settle()
    assert tree.events() == ["stop t", "start finished", "start a"]


def test_a_strategy_counts_once_however_many_members_it_restarts(tree):
    tree.up(sketch(root="strategy = one_for_all; max_restarts = 2; backoff = 0", a="", b="", c=""))
    for name in "ab":
        assert set(tree.end(name).settle().values()) == {"running"}
    tree.tell("c", "exit=1")
    assert tree.wait_exit() == 1


@pytest.mark.parametrize(
    "failing",
    [
        "command = dummy exit=0; restart = transient",
        f"{NEVER_READY}; ready_timeout = 50ms",
        "command = ./no-such-program",
    ],
)
def test_a_failed_start_counts_as_a_crash(tree, failing):
    root = "strategy = one_for_all; max_restarts = 2; backoff = 0"
    tree.launch(sketch(root=root, a="", b=failing))
    assert tree.wait_exit() == 1
    assert len(tree.journal("start", "a")) == 3


def test_restarts_age_out_of_the_period(tree):
    tree.start(sketch(
        root="max_restarts = 1; max_seconds = 1; backoff = 0",
        a="command = dummy ready sleep=1100 exit=1",
    ))
    tree.wait_event("start a", times=3)


@pytest.mark.parametrize("restart, returns", [("permanent", True), ("transient", False)])
def test_giving_up_is_a_normal_end(tree, restart, returns):
    tree.up(sketch(
        g=f"strategy = one_for_one; max_restarts = 0; restart = {restart}",
        a="group = g",
        b="group = g",
        outsider="",
    ))
    tree.end("a").settle()
    assert tree.events() == ["stop b"] + ["start a", "start b"] * returns


def test_a_restarted_group_begins_afresh(tree):
    tree.up(sketch(
        root="backoff = 0",
        g="strategy = one_for_one; max_restarts = 1",
        t="group = g; restart = temporary",
        a="group = g",
    ))
    tree.end("t").end("a").settle()
    tree.end("a").settle()
    assert tree.events() == ["start t", "start a"]
    tree.end("a").settle()
    assert tree.events() == ["start a"]


def test_the_first_restart_is_immediate_and_an_operator_resets_the_pause(tree):
    tree.up(sketch(a=LONG_PAUSE)).end("a").settle()
    tree.end("a").wait_state("a", "backoff")
    tree.ctl("start", "a")
    assert tree.end("a").settle() == {"a": "running"}


def test_pauses_double(tree):
    tree.up(sketch(a="command = dummy fail-first=5; backoff = 50ms..1h"))
    starts = [entry.time for entry in tree.journal("start")]
    pauses = [later - earlier for earlier, later in zip(starts[1:], starts[2:])]
    for pause, nominal in zip(pauses, (0.05, 0.1, 0.2, 0.4), strict=True):
        assert pause >= nominal * 0.75  # less the jitter


@pytest.mark.parametrize("backoff", ["0", "1ms..4ms"])
def test_pauses_stay_within_their_bounds(tree, backoff):
    tree.up(sketch(a=f"command = dummy fail-first=30; backoff = {backoff}"))
    assert tree.status()["a"]["restarts"] == 30


def test_ten_seconds_of_readiness_reset_the_pause(tree):
    tree.up(sketch(a=LONG_PAUSE)).end("a").settle()
    ready_since = time.monotonic()
    wait_for(lambda: time.monotonic() > ready_since + 10.1)
    assert tree.end("a").settle() == {"a": "running"}


def test_members_inherit_the_pause_and_wait_it_out_together(tree):
    tree.up(sketch(root=LONG_PAUSE, g="strategy = one_for_all", a="group = g", b="group = g"))
    tree.end("a").settle()
    states = tree.end("a").settle(busy=("starting", "running", "stopping"))
    assert states["a"] == "backoff"
    assert tree.events() == ["stop b"]


def test_a_group_is_ready_once_all_that_it_starts_is_and_stays_so(tree):
    tree.start(sketch(
        g="strategy = one_for_one; start = parallel",
        a="group = g",
        slow="group = g; command = dummy await=go",
        manual="group = g; autostart = false",
        user="requires = g",
    ))
    tree.wait_state("a")
    assert tree.states()["user"] == "waiting"
    tree.write("go", "")
    tree.settle()
    tree.end("a").settle()
    assert tree.events() == ["start a"]


def test_what_requires_a_group_goes_down_when_it_restarts_as_a_whole(tree):
    tree.up(sketch(
        g="strategy = one_for_one; max_restarts = 0", a="group = g", user="requires = g"
    ))
    tree.end("a").settle()
    assert tree.events() == ["stop user", "start a", "start user"]


def test_what_an_operator_stops_stays_stopped(tree):
    tree.up(sketch(
        root="backoff = 0",
        g="strategy = one_for_all; max_restarts = 1",
        a="group = g",
        b="group = g",
    ))
    tree.ctl("stop", "b")
    for _ in "by the strategy", "with the whole group":
        assert tree.end("a").settle() == {"a": "running", "b": "stopped"}


def test_an_operator_sets_off_no_strategy_and_no_link(tree):
    tree.up(sketch(root="strategy = one_for_all; max_restarts = 0", a="", b="links = a")).mark()
    for verb in "restart", "stop", "start":
        tree.ctl(verb, "a")
    assert tree.settle() == {"a": "running", "b": "running"}
    assert tree.events() == ["stop a", "start a", "stop a", "start a"]


def test_a_death_after_signal_is_an_ordinary_death(tree):
    tree.up(sketch(root="strategy = one_for_all", a="", b="")).mark()
    tree.ctl("signal", "KILL", "a")
    tree.wait_event("ready b")
    assert tree.events() == ["stop b", "start a", "start b"]


def test_shutdown_in_the_middle_of_a_restart_starts_nothing(tree):
    tree.up(sketch(root="strategy = one_for_all", a="", b="", c="command = dummy on-stop await=go"))
    tree.end("a").wait_event("stop c")
    tree.ctl("shutdown", "--no-wait")
    tree.write("go", "")
    assert tree.wait_exit() == 0
    assert tree.events() == ["stop c", "stop b"]


def test_shutdown_does_not_wait_out_a_pause(tree):
    tree.start(sketch(a=f"command = dummy exit=1; {LONG_PAUSE}")).wait_state("a", "backoff")
    assert tree.stop() == 0
