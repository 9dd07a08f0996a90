"""What Coppice says of stops and ends is true, and names the cause."""

import signal
import sys

import pytest
from harness import DEADLINE, wait_for

STUBBORN = "[worker:a]\ncommand = dummy ignore-stop\nready = notify\n"


@pytest.mark.parametrize("how", ["SIGTERM", "SIGINT", "an operator"])
def test_a_shutdown_is_announced_when_it_begins(tree, how):
    tree.up(STUBBORN + "stop_timeout = 1h\n[worker:b]\ncommand = dummy\n")
    if how == "an operator":
        tree.ctl("shutdown", "--no-wait")
    else:
        tree.process.send_signal(getattr(signal, how))
    tree.wait_output("coppice: stopping the tree: ")
    tree.wait_state("b", "stopped")
    tree.wait_output(how)
    assert how in tree.status()["b"]["note"]
    why = tree.ctl("why", "b").stdout
    assert "the whole tree is stopping" in why and "coppicectl start" not in why
    if how != "SIGINT":
        tree.process.send_signal(signal.SIGINT)
        status = f"/proc/{tree.process.pid}/status"
        wait_for(lambda: "ShdPnd:\t" + "0" * 16 in tree.read(status), "the first to be read")
    assert tree.stop(signal.SIGINT) == 0
    assert "a second SIGINT, so every worker is killed" in tree.output()
    assert "stop_timeout" not in tree.output()
    assert tree.output().endswith("coppice: the tree has stopped\n")


def test_a_tree_that_stops_by_itself_says_why_and_offers_no_restart(tree):
    tree.write(tree.config, "[worker:a]\ncommand = dummy exit=42\ncritical = true\n")
    said = tree.run("coppice", code=42).stderr
    assert "coppicectl start" not in said
    assert "exit status 42: a is critical" in said.splitlines()[-1]


def test_a_kill_at_stop_timeout_is_explained(tree):
    tree.up(STUBBORN + "stop_timeout = 50ms\n")
    tree.ctl("stop", "a")
    tree.wait_output("a did not end within 50ms of SIGTERM")
    assert "killed by SIGKILL at stop_timeout" in tree.ctl("why", "a").stdout


def test_an_ended_worker_keeps_its_own_end_as_its_note(tree):
    tree.up("""
        [supervisor]
        strategy = one_for_all
        [worker:job]
        command = dummy exit=0
        ready = exit
        [worker:a]
        command = dummy
        [worker:once]
        command = dummy exit=4
        restart = temporary
    """)
    tree.wait_state("once", "failed")
    tree.end("a").settle()
    assert tree.status()["once"]["note"] == "exit 4"
    tree.ctl("stop", "all")
    assert [tree.status()[name]["note"] for name in ("job", "once")] == ["exit 0", "exit 4"]


def test_python_need_not_flush_its_ready_line(tree):
    tree.env.pop("PYTHONUNBUFFERED", None)
    tree.write("app.py", "import signal\nprint('listening')\nsignal.pause()\n")
    tree.start(f"[worker:a]\ncommand = {sys.executable} app.py\nready = log:listening\n")
    tree.wait_state("a")


@pytest.mark.parametrize(
    "command, is_doubtful",
    [
        ("true a; true b", True),
        ('true "a;" b', False),
        ("true {} \\; b", False),
        ("true a;b c", False),
    ],
)
def test_a_semicolon_between_commands_draws_a_warning(tree, command, is_doubtful):
    tree.write(tree.config, f"[worker:a]\ncommand = {command}\n")
    assert ("ends no command" in tree.run("coppice", "check").stderr) == is_doubtful


def test_a_probes_answer_is_noted_once(tree):
    tree.start("[worker:a]\ncommand = dummy\nready = exec:false\n")
    note = wait_for(lambda: "exit 1" in (note := tree.status()["a"]["note"]) and note)
    assert note == "not ready: exec:false: exit 1"


def test_wait_fails_once_what_is_waited_for_is_down_for_good(tree):
    tree.start("""
        [worker:job]
        command = dummy
        ready = exit
        restart = temporary
        [worker:api]
        command = dummy
        requires = job
        [worker:web]
        command = dummy
        after = api
    """)
    early = tree.spawn("coppicectl", "wait", "web")
    assert "timed out" in tree.ctl("wait", "web", "--timeout", "100ms", code=1).stderr
    tree.tell("job", "exit=1")
    assert early.wait(DEADLINE) == 1
    said = tree.ctl("wait", "web", code=1).stderr
    assert "job, which has failed" in said and "`coppicectl start job`" in said


def test_a_follower_ends_with_its_reader(tree):
    tree.up("[worker:a]\ncommand = dummy say=up\n")
    assert tree.run("sh", "-c", "coppicectl logs -f | grep -m1 up").stdout == "a | up\n"
    tree.run("sh", "-c", "coppicectl events | true")
