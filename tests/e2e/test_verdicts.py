"""Coppice says only what it knows: "running", "healthy" and exit 0 have to be earned."""

import json
import re

import pytest
from dashboard import Dashboard
from harness import alive, sketch, wait_for
from harness.wire import Client

APP = "import time\ntime.sleep(600)\n"
# Long enough that no load lets a broken program outlast it.
PATIENT = "[supervisor]\nmin_uptime = 1m\n"


@pytest.mark.parametrize("verb", ["start", "restart", "reload"])
def test_a_program_that_fails_at_import_fails_the_command_with_the_cause(tree, verb):
    tree.write("app.py", APP)
    tree.up(PATIENT + "[worker:web]\ncommand = python3 app.py\n")
    if verb == "start":
        tree.ctl("stop", "web")
    tree.write("app.py", "import nope\n")
    tree.write(tree.config, PATIENT + "[worker:web]\ncommand = python3 app.py 2\n")
    said = tree.ctl(verb, *["web"] * (verb != "reload"), code=1).stderr
    assert re.search(r"web exited with code 1 after \S+, short of its min_uptime of 1m", said)
    assert "No module named 'nope'" in said


def test_a_restart_returns_once_the_process_has_lasted(tree):
    tree.up("[worker:a]\ncommand = dummy\n")
    assert tree.ctl("restart", "a").stdout == f"a: running, pid {tree.pid('a')}\n"
    assert tree.status()["a"]["uptime_seconds"] >= 1


def test_a_worker_that_does_its_work_and_exits_0_never_pauses(tree):
    tree.start("[worker:a]\ncommand = dummy sleep=200 exit=0\nmin_uptime = 100ms\nbackoff = 1h\n")
    tree.wait_event("start a", times=5)
    assert not tree.status()["a"]["flapping"]


@pytest.mark.parametrize(
    "keys, reason",
    [
        ("command = dummy fail-first=3", "a exited with code 1"),
        ("shell = echo >> runs; test $(wc -l < runs) -le 3 || exec dummy", "a exited with code 0"),
        (
            "shell = echo >> runs; test $(wc -l < runs) -le 3 || exec dummy; exec python3 hog.py\n"
            "max_memory = 40MB",
            "a went over max_memory",
        ),
    ],
    ids=["crash", "exit 0", "memory"],
)
def test_a_worker_that_keeps_ending_is_flapping_in_every_report(tree, keys, reason):
    tree.write("hog.py", "held = b'x' * (60 << 20)\n" + APP)
    tree.write("hook", 'echo "$COPPICE_EVENT $COPPICE_EVENT_REASON" >> heard')
    tree.start(
        f"{PATIENT}on_event = sh hook\nbackoff = 0\n[worker:a]\n{keys}\n[worker:b]\ncommand = dummy\n"
    )
    wait_for(lambda: tree.status()["a"]["restarts"] == 3, "three restarts")
    tree.settle()

    table = tree.ctl("status").stdout
    assert ": degraded, 2 workers, 1 flapping\n" in table
    assert re.search(rf" a +running .* flapping; last time, {reason}", table, re.M)
    report = json.loads(tree.ctl("status", "--json").stdout)
    assert (report["state"], report["flapping"]) == ("degraded", 1)
    assert [row["flapping"] for row in report["processes"]] == [True, False]
    assert ": healthy" in tree.ctl("status", "b").stdout

    metrics = tree.ctl("metrics").stdout.splitlines()
    assert {
        "coppice_tree_healthy 0",
        "coppice_tree_workers_flapping 1",
        'coppice_flapping{name="a"} 1',
        'coppice_flapping{name="b"} 0',
    } <= set(metrics)
    assert Dashboard().beside(tree).get("/healthz") == (503, "degraded, 2 workers, 1 flapping\n")
    wait_for(lambda: f"flapping {reason}" in tree.read("heard"), "on_event to hear")
    assert tree.read("heard").count("flapping") == 1
    tree.wait_output("a is flapping")


def test_the_new_process_of_a_roll_takes_over_when_the_old_one_dies(tree):
    tree.write("go", "")
    tree.up(sketch(web="command = dummy await=go; listen = unix:web.sock; canary = 1s"))
    old = tree.pid("web")
    (tree.dir / "go").unlink()
    roll = tree.spawn("coppicectl", "restart", "--rolling", "web")
    tree.wait_event("start web", times=2)
    new = tree.dummy_pid("web")
    assert tree.kill("web") == old
    tree.wait_state("web", "starting")
    tree.write("go", "")

    assert roll.wait() == 0
    assert tree.pid("web") == new and alive(new)
    assert tree.events() == ["start web"] * 2
    (end,) = json.loads(tree.ctl("why", "--json", "web").stdout)["ends"]
    assert (end["pid"], end["how"]) == (old, "killed by SIGKILL")


def test_why_credits_the_operator_for_a_signal_and_only_then(tree):
    tree.up(sketch(a="", b="", c=""))
    tree.ctl("signal", "KILL", "a")
    tree.ctl("signal", "TERM", "b")
    tree.ctl("signal", "HUP", "c")
    tree.kill("c")
    for name in "abc":
        tree.wait_event(f"start {name}", times=2)
    assert "because an operator sent SIGKILL to a\n" in tree.ctl("why", "a").stdout
    assert "because an operator sent SIGTERM to b, " in tree.ctl("why", "b").stdout
    assert "operator" not in tree.ctl("why", "c").stdout


def test_a_stop_says_who_needed_sigkill(tree):
    deaf = "command = dummy ignore-stop; stop_timeout = 50ms"
    tree.up(sketch(a=deaf, b="", c=deaf, d=deaf))
    assert tree.ctl("stop", "a", "b").stdout == (
        "a: stopped; it needed SIGKILL after stop_timeout\nb: stopped\n"
    )
    assert json.loads(tree.ctl("restart", "--json", "c").stdout)["killed"] == ["c"]
    assert re.fullmatch(
        r"all: stopped; [cd], [cd] needed SIGKILL after stop_timeout\n",
        tree.ctl("stop", "all").stdout,
    )


def test_sigkill_is_also_told_of_a_dependent_and_at_a_shutdown(tree):
    deaf = "command = dummy ignore-stop; stop_timeout = 50ms"
    tree.up(sketch(db="", web=deaf + "; requires = db", other=deaf))
    assert tree.ctl("stop", "db").stdout == "db: stopped; web needed SIGKILL after stop_timeout\n"
    assert tree.ctl("shutdown").stdout == "all: stopped; other needed SIGKILL after stop_timeout\n"


def pending_wait(tree, name):
    """A client whose `wait` the daemon has taken up."""
    client = Client(tree).send("wait", name)
    tree.status()
    return client


def test_wait_is_not_fooled_by_the_moments_for_which_a_crash_loop_runs(tree):
    tree.start(PATIENT + "[worker:a]\ncommand = dummy sleep=50 exit=1\nbackoff = 10ms\n")
    tree.wait_event("start a", times=2)
    for name in "a", "all":
        tree.ctl("wait", name, "--timeout", "300ms", code=1)


def test_wait_returns_once_a_retry_has_lasted(tree):
    tree.start("[worker:a]\ncommand = dummy fail-first=3\nbackoff = 0\n")
    tree.wait_event("start a", times=2)
    tree.ctl("wait", "a")
    assert tree.status()["a"]["restarts"] == 3


def test_wait_all_fails_if_one_that_was_ready_has_since_failed(tree):
    tree.start(sketch(a="restart = temporary", b="command = dummy hang"))
    tree.wait_state("a")
    with pending_wait(tree, "all") as client:
        tree.end("a")
        assert client.answer()[1]["error"].startswith("a will not get ready: it has failed")


def test_wait_all_fails_if_the_tree_stops_first(tree):
    tree.start(sketch(a="command = dummy hang"))
    with pending_wait(tree, "all") as client:
        assert tree.stop() == 0
        assert client.answer()[1]["error"].startswith("the tree is stopping")


def test_a_pool_with_no_routee_up_does_not_pass_for_ready(tree):
    tree.up("[pool:p]\ncommand = false\nsize = 2\nrestart = temporary\n")
    assert "p.1 will not get ready: it has failed" in tree.ctl("wait", "p", code=1).stderr
    tree.ctl("stop", "p.1", "p.2")
    assert tree.ctl("restart", "p").stdout == "p: running, 2 of 2 down\n"


def test_wait_does_not_take_an_earlier_success_for_a_job_that_now_fails(tree):
    tree.write("fine", "")
    tree.start("[worker:job]\ncommand = rm fine\nevery = 1h\nrestart = temporary\n")
    tree.wait_state("job", "done")
    tree.ctl("start", "job", code=1)
    for name in "job", "all":
        tree.ctl("wait", name, code=1)


def test_wait_does_not_trust_a_first_run(tree):
    tree.start("[worker:a]\ncommand = dummy\nmin_uptime = 1h\nrestart = temporary\n")
    tree.wait_state("a")
    for name in "a", "all":
        tree.ctl("wait", name, "--timeout", "200ms", code=1)


def test_a_suspended_worker_is_noted(tree):
    tree.up(sketch(a=""))
    tree.ctl("signal", "STOP", "a")
    wait_for(lambda: "suspended" in tree.status()["a"]["note"], "the note")
    assert "suspended" in tree.ctl("why", "a").stdout
    tree.ctl("signal", "CONT", "a")
    wait_for(lambda: "suspended" not in tree.status()["a"]["note"], "the note to go")
