"""A critical worker that is down for good ends the tree."""

import signal

import pytest
from harness import kill, sketch

CRITICAL = "critical = true"


@pytest.mark.parametrize("code", [0, 7])
def test_coppice_exits_with_its_code(tree, code):
    tree.up(sketch(main=CRITICAL, other="")).mark().tell("main", f"exit={code}")
    assert tree.wait_exit() == code
    assert tree.events() == ["stop other"]


def test_a_signal_gives_128_and_its_number(tree):
    kill(tree.up(sketch(main=CRITICAL)).pid("main"), signal.SIGKILL)
    assert tree.wait_exit() == 128 + signal.SIGKILL


@pytest.mark.parametrize(
    "keys", ["command = dummy hang; ready_timeout = 50ms", "command = ./no-such-program"]
)
def test_a_failed_start_gives_1(tree, keys):
    assert tree.launch(sketch(main=f"{CRITICAL}; {keys}")).wait_exit() == 1


def test_an_end_by_a_link_gives_1(tree):
    tree.up(sketch(main=CRITICAL, other="links = main")).tell("other", "exit=9")
    assert tree.wait_exit() == 1


def test_its_group_giving_up_for_good_gives_1(tree):
    group = "strategy = one_for_one; max_restarts = 0; restart = temporary"
    tree.up(sketch(g=group, main=f"{CRITICAL}; group = g", other="group = g"))
    tree.tell("other", "exit=9")
    assert tree.wait_exit() == 1


def test_a_critical_one_shot_makes_a_batch_job(tree):
    job = f"{CRITICAL}; command = dummy exit=5; ready = exit; requires = db"
    assert tree.launch(sketch(db="", job=job)).wait_exit() == 5
    assert tree.events() == ["start db", "start job", "stop db"]


def test_a_transient_one_is_restarted_until_it_ends_normally(tree):
    tree.up(sketch(main=f"{CRITICAL}; restart = transient"))
    assert tree.end("main").settle() == {"main": "running"}
    tree.tell("main", "exit=0")
    assert tree.wait_exit() == 0


def test_an_operator_may_stop_and_restart_it(tree):
    tree.up(sketch(main=CRITICAL)).ctl("stop", "main")
    assert tree.settle() == {"main": "stopped"}
    tree.ctl("start", "main")
    tree.ctl("restart", "main")
    assert tree.settle() == {"main": "running"}


@pytest.mark.parametrize("root, keys", [("strategy = one_for_all", ""), ("", "; requires = other")])
def test_the_restart_of_another_brings_it_back(tree, root, keys):
    tree.up(sketch(root=root, other="", main=CRITICAL + keys)).end("other").settle()
    assert tree.events() == ["stop main", "start other", "start main"]
