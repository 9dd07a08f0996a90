"""A file from another tool is stopped in that tool's order, and restarted at its pace."""

import sys

import pytest
from harness import wait_for
from import_tools import converted

# Each job ends only once all three have been told to, and the store must outlast them.
SHOP = """
    [supervisord]
    nodaemon = true
    [group:b-jobs]
    programs = j1,j2,j3
    [group:a-store]
    programs = store
    [program:store]
    command = dummy
    priority = 1
    [program:c-front]
    command = dummy on-stop sleep=100
""" + "".join(
    f"""
    [program:j{n}]
    command = env COPPICE_NAME=job dummy on-stop touch={n} await=1 await=2 await=3 sleep=100
    priority = {3 + n}
    stopwaitsecs = 600
    """
    for n in (1, 2, 3)
)


@pytest.mark.parametrize("runner", ["coppice", "converted", "supervisord"])
def test_a_shutdown_takes_one_group_at_a_time_and_its_members_together(tree, runner):
    named = SHOP.replace("= dummy\n", "= env COPPICE_NAME=store dummy\n")
    tree.write("s.conf", named.replace("= dummy on", "= env COPPICE_NAME=front dummy on"))
    if runner == "converted":
        converted(tree, "s.conf")
    argv = {
        "coppice": ["coppice", "s.conf"],
        "converted": ["coppice", "converted.ini"],
        "supervisord": [sys.executable, "-m", "supervisor.supervisord", "-c", "s.conf"],
    }
    tree.launch(argv=argv[runner])
    wait_for(lambda: len(tree.events("ready")) == 5, "all to be ready")
    assert tree.stop() == 0
    assert tree.events("stop", "exit") == [
        *["stop front", "exit front"],
        *["stop job"] * 3,
        *["exit job"] * 3,
        *["stop store", "exit store"],
    ]


def waiting_for_each_other(count):
    """Commands of which none ends before all have been told to."""
    others = " ".join(f"await=told{n}" for n in range(count))
    return [f"dummy on-stop touch=told{n} {others}" for n in range(count)]


@pytest.mark.parametrize("verb", ["stop", "restart"])
def test_an_operator_stops_all_programs_together_whatever_their_priority(tree, verb):
    sections = [
        f"[program:p{n}]\ncommand = {command}\nstopwaitsecs = 600\nstartsecs = 0\n"
        for n, command in enumerate(waiting_for_each_other(7))
    ]
    tree.start("".join(sections) + "priority = 1\n")
    wait_for(lambda: len(tree.events("ready")) == 7, "all to be ready")
    tree.ctl(verb, "all")
    assert [event.split()[0] for event in tree.events("stop", "exit")] == ["stop"] * 7 + ["exit"] * 7


def test_a_procfile_stops_all_together(tree):
    web, worker = waiting_for_each_other(2)
    tree.write("Procfile", f"web: {web}\nrelease: true\nworker: {worker}\n")
    tree.launch(argv=["coppice", "Procfile"])
    wait_for(lambda: len(tree.events("ready")) == 2, "both to be ready")
    assert tree.stop() == 0
    assert [event.split()[0] for event in tree.events("stop", "exit")] == ["stop"] * 2 + ["exit"] * 2


@pytest.mark.parametrize("startsecs, run_ms, runs", [(0, 150, 8), (1, 1100, 4)])
def test_a_crash_after_startsecs_resets_the_backoff(tree, startsecs, run_ms, runs):
    tree.start(f"[program:a]\ncommand = dummy sleep={run_ms} exit=1\nstartsecs = {startsecs}\n")
    tree.wait_event("start a", times=runs)
    assert "starts again in" not in tree.output()
