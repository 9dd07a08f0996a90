"""`coppicectl upgrade`: a new supervisor takes over, or the old one goes on."""

import json
import shutil
import signal
import subprocess

import pytest
from harness import BUILD, alive, kill, wait_for

NOTIFY = "command = dummy\nready = notify\n"
TWO = f"[worker:a]\n{NOTIFY}[worker:b]\n{NOTIFY}"


def install(tree, program):
    """Puts a program where the tree's was, as a package manager does."""
    tree.write("bin/new", program, mode=0o755).rename(tree.dir / "bin/coppice")


def edited(old=b"", new=b""):
    program = (BUILD / "coppice").read_bytes()
    assert old in program and len(old) == len(new)
    return program.replace(old, new)


@pytest.fixture
def installed(tree):
    install(tree, edited())
    return tree.up(TWO, argv=["bin/coppice", tree.config])


def pids(tree):
    return {name: row.get("pid") for name, row in tree.status().items()}


def test_the_installed_program_takes_over_and_is_what_a_crash_brings_back(installed):
    tree = installed
    before, old = pids(tree), tree.supervisor()
    install(tree, edited(b"has taken over;", b"HAS TAKEN OVER;"))

    assert tree.ctl("upgrade").stdout.endswith(" has taken over\n")
    tree.wait_output("HAS TAKEN OVER; the workers run on")
    assert not alive(old) and pids(tree) == before
    assert "may be lost" not in tree.output()

    shutil.rmtree(tree.dir / "bin")
    tree.crash().wait_output("a new one HAS TAKEN OVER;")
    assert pids(tree) == before


@pytest.mark.parametrize(
    "program, cause",
    [
        (b"#!/bin/sh\nexit 3\n", "exited with code 3"),
        (b"#!/bin/sh\nkill -SEGV $$\n", "was killed by SIGSEGV"),
        (b"\x7fELF", "Exec format error"),
        ((b"notify\0", b"notifz\0"), "refuses the config that is in force"),
        ((b"generation\0", b"generatiom\0"), "state was not saved"),
    ],
    ids=["exits", "crashes", "cut short", "other config", "other state"],
)
def test_the_old_one_goes_on_if_the_new_cannot(installed, program, cause):
    tree = installed
    before, old = pids(tree), tree.supervisor()
    follower = tree.spawn("coppicectl", "events", stdout=subprocess.PIPE, text=True)
    install(tree, program if isinstance(program, bytes) else edited(*program))

    refusal = tree.ctl("upgrade", code=1).stderr
    assert cause in refusal and "goes on, and nothing has changed" in refusal
    assert tree.supervisor() == old and pids(tree) == before

    install(tree, edited())
    tree.ctl("upgrade")
    assert pids(tree) == before
    assert tree.stop() == 0 and follower.wait() == 0
    follower.stdout.close()


def test_what_happens_while_a_slow_program_starts_is_not_missed(installed):
    tree = installed
    real = tree.write("bin/real/coppice", edited(), mode=0o755)
    install(tree, f'#!/bin/sh\n: > began\nuntil [ -e go ]; do sleep .02; done\nexec {real} "$@"\n')
    upgrade = tree.spawn("coppicectl", "upgrade")
    wait_for((tree.dir / "began").exists)
    pid = tree.dummy_pid("a")
    tree.tell("a", "exit=9")
    wait_for(lambda: not alive(pid))
    tree.write(tree.config, f"{TWO}[worker:c]\n{NOTIFY}")
    kill(tree.process.pid, signal.SIGHUP)
    tree.write("go", "")
    assert upgrade.wait() == 0
    tree.wait_state("c")
    wait_for(lambda: "a exited with code 9" in tree.ctl("why", "a").stdout, "its end")


def test_clients_that_wait_or_follow_stay_connected(tree):
    ticker = "i=0; while :; do until [ -e tick$i ]; do sleep .02; done; echo $i; i=$((i+1)); done"
    tree.up(f"{TWO}[worker:t]\nshell = {ticker}\nlog = none")
    options = dict(stdout=subprocess.PIPE, text=True)
    tree.write("tick0", "")
    logs = tree.spawn("coppicectl", "logs", "-f", "t", **options)
    events = tree.spawn("coppicectl", "events", "--json", "a", **options)
    waiter = tree.spawn("coppicectl", "wait", "b", "stopped")
    assert logs.stdout.readline() == "0\n"
    tree.wait_output("following tree")

    tree.ctl("upgrade")
    tree.write("tick1", "")
    tree.ctl("stop", "a", "b")

    assert logs.stdout.readline() == "1\n"
    assert json.loads(events.stdout.readline())["state"] == "stopping"
    assert waiter.wait() == 0
    tree.stop()
    assert logs.communicate()[0] == ""
    events.communicate()


def test_it_waits_for_a_reload_in_progress(tree):
    gated = "shell = until [ -e go ]; do sleep .02; done; exec dummy\nready = notify"
    tree.up("[worker:b]\ncommand = dummy")
    old = tree.supervisor()
    tree.write("coppice.ini", f"[worker:b]\ncommand = dummy\n[worker:a]\n{gated}")
    reload = tree.spawn("coppicectl", "reload")
    wait_for(lambda: "a" in tree.states())
    tree.wait_state("a", "starting")
    upgrades = [tree.spawn("coppicectl", "upgrade") for _ in range(2)]
    tree.wait_output("an upgrade is under way already")
    tree.wait_output("coppicectl: a reload is still in progress, so the upgrade waits")
    assert tree.supervisor() == old
    tree.write("go", "")
    assert reload.wait() == 0
    assert sorted(upgrade.wait() for upgrade in upgrades) == [0, 1]
    assert tree.supervisor() != old
