"""Coppice does what Erlang/OTP's supervisor did. tests/fixtures/README.md describes the traces."""

import json

import pytest
from harness import ROOT, alive, kill, wait_for

LINES = (ROOT / "tests/fixtures/otp-traces.jsonl").read_text().splitlines()
TRACES = [json.loads(line) for line in LINES]
FINISH = {"start": "ready", "stop": "exit"}


def expect(tree, events, first=()):
    """These happened since the last check, and each finished before the next began."""
    wanted = list(first)
    for event in events:
        kind, name = event.split()
        wanted += [event, f"{FINISH[kind]} {name}"]
    assert tree.events(*FINISH, *FINISH.values()) == wanted
    tree.mark()


def inject(tree, name, how):
    """Ends a worker, and returns what it records of that itself."""
    if how == "kill":
        kill(tree.dummy_pid(name))
        return []
    tree.tell(name, f"exit={how.removeprefix('exit')}")
    return [f"exit {name}"]


def running_once_quiet(tree, dead_pid):
    def quiet():
        rows = [row for row in tree.status().values() if "pid" in row]
        noticed = all(row["pid"] != dead_pid for row in rows)
        at_rest = all(row["state"] in ("running", "stopped", "done", "failed") for row in rows)
        return noticed and at_rest and rows

    rows = wait_for(quiet, "the tree to settle")
    return sorted(row["name"] for row in rows if row["state"] == "running")


def test_all_traces_are_there():
    assert [trace["id"] for trace in TRACES] == list(range(1, 151))


@pytest.mark.parametrize("trace", TRACES, ids=lambda trace: trace["id"])
def test_trace(tree, trace):
    expected = trace["expected"]
    tree.up(trace["ini"].replace("{command} ", "dummy note="))
    expect(tree, expected["boot"])

    for fault, step in zip(trace["faults"], expected["steps"], strict=True):
        victim = tree.dummy_pid(fault["worker"])
        own_end = inject(tree, fault["worker"], fault["how"])
        if step["gave_up"]:
            assert tree.wait_exit() == 1
        else:
            assert running_once_quiet(tree, victim) == step["alive"]
        expect(tree, step["events"], first=own_end)
        assert sorted(e.name for e in tree.journal("start") if alive(e.pid)) == step["alive"]

    if not step["gave_up"]:
        assert tree.stop() == 0
    expect(tree, expected["shutdown"])
