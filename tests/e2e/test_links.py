"""Links, `trap_exit`, and how one death becomes one incident."""

import fcntl
import os
import signal
from pathlib import Path

import pytest
from harness import sketch, wait_for

TRAPPING = "command = dummy links; trap_exit = true"


def told(tree):
    """The lines that trapping dummies have read."""
    return [entry.event for entry in tree.journal() if entry.event.startswith("exit ")]


@pytest.mark.parametrize("dying, other", ["ab", "ba"])
def test_a_link_works_both_ways(tree, dying, other):
    tree.up(sketch(a="", b="links = a", bystander="")).end(dying).settle()
    assert tree.events()[0] == f"stop {other}"
    assert sorted(tree.events()[1:]) == ["start a", "start b"]


def test_a_link_gives_no_order(tree):
    tree.start(sketch(a="command = dummy hang", b="links = a")).wait_state("b")


def test_a_linked_end_is_abnormal_even_with_exit_code_0(tree):
    tree.up(sketch(a="", t="links = a; restart = transient", gone="links = a; restart = temporary"))
    assert tree.end("a").settle() == {"a": "running", "t": "running", "gone": "failed"}
    assert tree.status()["t"]["last_exit"] == {"code": 0, "signal": None}


def test_a_normal_end_does_not_spread(tree):
    tree.up(sketch(a="", b="links = a")).end("a", 0).settle()
    assert tree.events() == ["start a"]


@pytest.mark.parametrize("g, b", [("one_for_all", ""), ("one_for_one", "; requires = a")])
def test_a_stop_by_another_rule_does_not_spread(tree, g, b):
    tree.up(sketch(
        g=f"strategy = {g}",
        a="group = g",
        b=f"group = g; command = dummy on-stop exit=1{b}",
        linked="links = b",
    ))
    tree.end("a").settle()
    assert tree.events() == ["stop b", "start a", "start b"]


def test_a_death_while_stopping_spreads_nothing(tree):
    tree.up(sketch(a="command = dummy ignore-stop", b="links = a")).mark()
    tree.ctl("stop", "--no-wait", "a")
    tree.wait_event("stop a")
    tree.kill("a")
    assert tree.settle() == {"a": "stopped", "b": "running"}
    assert tree.events() == ["stop a"]


def test_links_reach_only_live_processes(tree):
    tree.up(sketch(a="", b="links = a; restart = transient", c="links = b"))
    tree.end("b", 0).end("a").settle()
    assert tree.events() == ["start a"]


def test_a_ring_of_links_charges_its_group_once(tree):
    tree.up(sketch(root="max_restarts = 1", a="links = b", b="links = c", c="links = a"))
    assert set(tree.end("a").settle().values()) == {"running"}
    assert sorted(tree.events()) == ["start a", "start b", "start c", "stop b", "stop c"]
    tree.tell("a", "exit=1")
    assert tree.wait_exit() == 1


def test_all_that_an_incident_reaches_is_down_before_any_of_it_returns(tree):
    tree.up(sketch(
        a="",
        g="strategy = rest_for_one",
        earlier="group = g",
        linked="group = g; links = a",
        later="group = g",
        dependent="requires = later; command = dummy on-stop await=go",
    ))
    tree.end("a").wait_event("stop dependent")
    assert tree.pid("a") is None
    tree.write("go", "")
    tree.settle()
    events = tree.events("exit", "start")
    reached = ["a", "dependent", "later", "linked"]
    assert sorted(events[:4]) == [f"exit {name}" for name in reached]
    assert sorted(events[4:]) == [f"start {name}" for name in reached]


def test_a_link_can_make_another_group_give_up(tree):
    tree.up(sketch(
        a="",
        g="strategy = one_for_one; max_restarts = 0; restart = temporary",
        b="group = g; links = a",
        c="group = g",
    ))
    tree.end("a").settle()
    assert sorted(tree.events()) == ["start a", "stop b", "stop c"]


def test_a_trapping_worker_survives_and_is_told_each_reason(tree):
    tree.up(sketch(root="backoff = 0", t=f"{TRAPPING}; links = a", a="", far="links = a"))
    tree.end("a", 3).settle()
    tree.kill("a", signal.SIGKILL)
    tree.wait_event("ready a", times=2)
    tree.settle()
    tree.end("far").settle()
    wait_for(lambda: len(told(tree)) >= 3, "three lines")
    assert told(tree) == ["exit a code=3", "exit a signal=KILL", "exit a link=far"]
    assert len(tree.journal("start", "t")) == 1


def test_a_trapping_worker_is_told_of_a_failed_start(tree):
    a = "command = dummy hang; ready_timeout = 50ms; restart = temporary; after = t"
    tree.up(sketch(t=f"{TRAPPING}; links = a", a=a))
    assert wait_for(lambda: told(tree), "a line")[0].startswith("exit a failed=")


def test_a_trap_ends_the_spread_but_its_own_crash_spreads(tree):
    tree.up(sketch(a="", t=f"{TRAPPING}; links = a, beyond", beyond=""))
    tree.end("a").settle()
    assert tree.events() == ["start a"]
    tree.end("t").settle()
    assert sorted(tree.events("stop")) == ["stop a", "stop beyond"]


def test_a_trapping_worker_that_lets_its_pipe_fill_has_crashed(tree):
    name = "a" * 40
    noisy = "command = dummy fail-first=150; backoff = 0; autostart = false"
    tree.up(sketch(t=f"trap_exit = true; links = {name}; restart = temporary", **{name: noisy}))
    pid = tree.pid("t")
    environment = Path(f"/proc/{pid}/environ").read_text()
    number = environment.partition("COPPICE_LINK_FD=")[2].partition("\0")[0]
    pipe = os.open(f"/proc/{pid}/fd/{number}", os.O_RDONLY | os.O_NONBLOCK)
    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)  # to fill it sooner
    os.close(pipe)

    tree.ctl("start", "--no-wait", name)
    tree.wait_state("t", "failed")
    assert "pipe" in tree.ctl("why", "t").stdout
