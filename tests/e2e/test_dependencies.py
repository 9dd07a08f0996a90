"""`after`, `requires` and one-shots."""

import pytest
from harness import sketch

ONE_SHOT = "command = dummy exit=0; ready = exit"


def test_after_ignores_a_death_and_a_stop(tree):
    tree.up(sketch(a="", b="after = a")).end("a").settle()
    tree.ctl("stop", "a")
    assert tree.events() == ["start a", "stop a"]


@pytest.mark.parametrize("keys", ["after = a", "start = sequential"])
@pytest.mark.parametrize("a", ["autostart = false", "command = dummy exit=1; restart = temporary"])
def test_order_passes_over_what_is_stopped_or_failed(tree, keys, a):
    root, b = ("", keys) if keys.startswith("after") else (keys, "")
    states = tree.up(sketch(root=root, a=a, b=b)).states()
    assert states["b"] == "running"
    assert states["a"] in ("stopped", "failed")


def test_a_lone_restart_ignores_after(tree):
    tree.up(sketch(a="backoff = 1h..1h", b="after = a"))
    tree.end("a").settle()
    tree.end("a").wait_state("a", "backoff")
    tree.end("b").wait_state("b")
    assert tree.events() == ["start b"]


@pytest.mark.parametrize("restart", ["permanent", "transient", "temporary"])
def test_requires_stops_the_dependent_and_brings_it_back(tree, restart):
    tree.up(sketch(a="", b=f"requires = a; restart = {restart}", c="requires = b"))
    tree.end("a").settle()
    assert tree.events("stop", "exit", "start", "ready") == [
        *("exit a", "stop c", "exit c", "stop b", "exit b"),
        *("start a", "ready a", "start b", "ready b", "start c", "ready c"),
    ]


def test_the_dependent_is_not_charged_and_sets_off_no_strategy(tree):
    tree.up(sketch(
        a="backoff = 0",
        g="strategy = one_for_all; max_restarts = 0; restart = temporary; backoff = 1h..1h",
        b="group = g; requires = a",
        sibling="group = g",
    ))
    for _ in range(3):
        tree.end("a").settle()
        assert tree.events() == ["stop b", "start a", "start b"]


def test_an_operator_stops_dependents_first_and_they_return_with_it(tree):
    tree.up(sketch(a="", b="requires = a; command = dummy on-stop sleep=50")).mark()
    tree.ctl("stop", "a")
    assert tree.events("stop", "exit") == ["stop b", "exit b", "stop a", "exit a"]
    assert tree.states() == {"a": "stopped", "b": "waiting"}
    tree.ctl("start", "a")
    assert tree.settle() == {"a": "running", "b": "running"}


def test_boot_starts_what_is_required(tree):
    tree.up(sketch(a="autostart = false", b="requires = a"))
    assert tree.events() == ["start a", "start b"]


def test_an_operators_start_starts_what_is_required_but_not_what_is_only_before(tree):
    off = "autostart = false"
    tree.up(sketch(a=off, b=f"{off}; requires = a", x=off, c=f"{off}; requires = b; after = x"))
    tree.ctl("start", "c")
    assert tree.events() == ["start a", "start b", "start c"]


def test_a_dependent_never_revives_what_it_requires(tree):
    tree.up(sketch(a="restart = temporary", b="requires = a"))
    tree.end("a").wait_state("b", "waiting")
    assert tree.states() == {"a": "failed", "b": "waiting"}
    assert tree.events() == ["stop b"]


def test_a_dependent_never_shortens_a_pause(tree):
    tree.up(sketch(a="backoff = 1h..1h", b="requires = a")).end("a").settle()
    tree.end("a").wait_state("b", "waiting")
    assert tree.states() == {"a": "backoff", "b": "waiting"}


def test_dependencies_join_groups_anywhere_in_the_tree(tree):
    tree.up(sketch(
        front="strategy = one_for_one; requires = db",
        web="group = front",
        jobs="group = front",
        back="strategy = one_for_one",
        inner="strategy = one_for_one; group = back",
        db="group = inner",
    ))
    assert tree.events() == ["start db", "start web", "start jobs"]
    tree.end("db").settle()
    assert tree.events() == ["stop jobs", "stop web", "start db", "start web", "start jobs"]


def test_a_second_death_while_dependents_stop_starts_nothing_early(tree):
    tree.up(sketch(a="", x="", b="requires = a, x; command = dummy on-stop await=go"))
    tree.end("a").wait_event("stop b")
    tree.end("x")
    assert "start a" not in tree.events()
    tree.write("go", "")
    assert set(tree.settle().values()) == {"running"}
    assert sorted(tree.events()) == ["start a", "start b", "start x"]
    assert tree.events()[-1] == "start b"


@pytest.mark.parametrize("key", ["after", "requires"])
def test_a_one_shot_is_retried_until_it_succeeds_and_only_then_is_ready(tree, key):
    tree.up(sketch(job="command = dummy fail-first=2 exit=0; ready = exit", b=f"{key} = job"))
    assert tree.events("start", "exit") == ["start job", "exit job"] * 3 + ["start b"]
    assert tree.states() == {"job": "done", "b": "running"}
    tree.ctl("status", code=0)


@pytest.mark.parametrize("root, b", [("", "after = job"), ("start = sequential", "")])
def test_order_does_not_pass_over_a_failed_one_shot(tree, root, b):
    job = "command = dummy need=fixed exit=0; ready = exit; restart = temporary"
    tree.start(sketch(root=root, job=job, b=b)).wait_state("job", "failed")
    assert tree.states()["b"] == "waiting"
    tree.write("fixed", "")
    tree.ctl("start", "job")
    assert tree.settle() == {"job": "done", "b": "running"}


def test_a_finished_one_shot_stays_ready_whatever_happens_to_what_it_requires(tree):
    tree.up(sketch(db="", job=f"{ONE_SHOT}; requires = db", web="requires = job"))
    tree.end("db").settle()
    tree.ctl("stop", "db")
    assert tree.events() == ["start db", "stop db"]
    assert tree.states() == {"db": "stopped", "job": "done", "web": "running"}


def test_a_strategy_or_an_operator_runs_a_one_shot_again(tree):
    tree.up(sketch(root="strategy = rest_for_one", db="", job=ONE_SHOT, web=""))
    tree.end("db").settle()
    assert tree.events() == ["stop web", "start db", "start job", "start web"]
    tree.end("web").settle()
    assert tree.events() == ["start web"]
    tree.mark().ctl("restart", "job")
    assert tree.events("start", "stop", "exit") == ["start job", "exit job"]
