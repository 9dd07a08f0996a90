"""A command that is waiting does not hold up an upgrade, and still gets its true outcome."""

import subprocess

import pytest
from carried import echoes
from casts import ran
from harness import wait_for
from pools import Background

GATE = "until [ -e go ]; do sleep .02; done"


def give(tree, *words):
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return tree.spawn("coppicectl", *words, **pipes)


def finish_after_upgrades(tree, command):
    """Twice, so that what the first took over must be handed over again."""
    tree.ctl("upgrade")
    tree.ctl("upgrade")
    assert command.poll() is None
    tree.write("go", "")
    return command.communicate()[0], command.returncode


@pytest.mark.parametrize("kind", ["schedule = @yearly", "ready = exit\nautostart = false"])
@pytest.mark.parametrize("code", [0, 3])
def test_a_start_reports_how_its_one_run_went(tree, kind, code):
    tree.launch(f"[worker:job]\nshell = echo >> runs; {GATE}; exit {code}\nrestart = temporary\n{kind}")
    wait_for(lambda: tree.ctl("status", "--json", code=None).stdout)
    start = give(tree, "start", "job")
    wait_for((tree.dir / "runs").exists)
    said, status = finish_after_upgrades(tree, start)
    assert (status, "exited with code 3" in said) == (bool(code), bool(code))
    assert tree.read("runs") == "\n"


def test_a_restart_is_not_given_twice(tree):
    tree.write("go", "")
    tree.up(f"[worker:a]\nshell = echo >> runs; {GATE}; exec dummy\nready = notify")
    (tree.dir / "go").unlink()
    restart = give(tree, "restart", "a")
    wait_for(lambda: tree.read("runs") == "\n\n")
    assert finish_after_upgrades(tree, restart)[1] == 0
    assert tree.read("runs") == "\n\n" and tree.states()["a"] == "running"


@pytest.mark.parametrize("words", [["stop", "p"], ["scale", "p", "0"], ["poison", "p"]])
def test_a_stop_waits_on_for_a_long_job(tree, words):
    tree.up(echoes(tree, "lines", size=1, stop_timeout="1h"))
    job = Background(tree, "map", "p", messages=["wait=go"])
    wait_for(lambda: "wait=go" in ran(tree))
    stop = give(tree, *words)
    if words[0] != "poison":
        tree.wait_state("p.1", "stopping")
    assert finish_after_upgrades(tree, stop)[1] == 0
    assert not tree.status().get("p.1", {}).get("pid")
    assert job.finish() == ["wait=go"]


def test_a_stop_remembers_whom_it_had_to_kill(tree):
    deaf = "shell = trap '' TERM; : > $COPPICE_NAME; " + GATE
    tree.up(
        f"[worker:slow]\n{deaf}\nstop_timeout = 1h\n"
        f"[worker:deaf]\n{deaf}\nstop_timeout = 50ms\nafter = slow"
    )
    wait_for(lambda: (tree.dir / "slow").exists() and (tree.dir / "deaf").exists())
    stop = give(tree, "stop", "slow", "deaf")
    tree.wait_state("deaf", "stopped")
    said, status = finish_after_upgrades(tree, stop)
    assert status == 0 and "SIGKILL" in said
