"""The supervisor dies, and the workers run on."""

import contextlib
import json
import os
import signal
import socket

import pytest
from harness import alive, descendants, kill, wait_for

NOTIFY = "command = dummy\nready = notify\n"
TWO = f"[worker:a]\n{NOTIFY}[worker:b]\n{NOTIFY}"


@contextlib.contextmanager
def unsupervised(tree):
    """The supervisor is dead, and the keeper has yet to notice."""
    supervisor = tree.supervisor()
    tree.status()
    kill(tree.process.pid, signal.SIGSTOP)
    wait_for(lambda: ") T " in tree.read(f"/proc/{tree.process.pid}/stat"), "the keeper to stop")
    kill(supervisor)
    wait_for(lambda: not alive(supervisor), "the supervisor to die")
    try:
        yield
    finally:
        kill(tree.process.pid, signal.SIGCONT)


def lasting(status):
    keys = "state", "pid", "restarts", "size"
    return {name: {key: row.get(key) for key in keys} for name, row in status.items()}


def test_workers_keep_their_pids_and_operators_their_way(tree):
    once = "[worker:once]\ncommand = dummy exit=0\nready = exit\n"
    tree.up(f"{TWO}{once}[pool:p]\n{NOTIFY}size = 2\n")
    tree.ctl("stop", "b")
    tree.ctl("scale", "p", "4")
    tree.end("a").settle()
    before, why, starts = lasting(tree.status()), tree.ctl("why", "a").stdout, tree.journal("start")

    tree.crash()

    assert lasting(tree.status()) == before
    assert tree.journal("start") == starts
    assert "a exited with code 1" in why and "a exited with code 1" in tree.ctl("why", "a").stdout
    tree.wait_output("the supervisor was killed by SIGKILL, and a new one has taken over")
    tree.wait_output("may be lost")


def test_status_names_both_processes(tree):
    report = json.loads(tree.up(TWO).crash().ctl("status", "--json").stdout)
    assert (report["pid"], report["server_pid"]) == (tree.process.pid, tree.supervisor())


def test_a_death_in_between_has_its_true_status(tree):
    tree.up(f"{TWO}links = a\n")
    pid = tree.pid("a")
    with unsupervised(tree):
        tree.tell("a", "exit=7")
        wait_for(lambda: not alive(pid), "a to exit")
    tree.wait_event("start b", times=2)
    tree.settle()
    assert "a exited with code 7" in tree.ctl("why", "b").stdout


def test_output_and_readiness_from_in_between_arrive(tree):
    script = "echo before; while [ ! -e go ]; do sleep .02; done; echo meanwhile; exec dummy"
    tree.start(f"[worker:a]\nshell = {script}\nready = notify\nlog = a.log\nlog_format = raw")
    wait_for(lambda: tree.read("a.log") == "before\n")
    with unsupervised(tree):
        tree.write("go", "")
        tree.wait_event("ready a")
    tree.wait_state("a")
    wait_for(lambda: tree.read("a.log") == "before\nmeanwhile\n")
    assert tree.events() == ["start a"]


def test_the_config_in_force_is_not_the_one_on_disk(tree):
    tree.write("a.env", "WORD=old")
    tree.up("[worker:a]\nshell = echo $WORD >> said; exec dummy\nenv_file = a.env\nready = notify")
    tree.write("a.env", "WORD=new")
    tree.write(tree.config, "[broken")
    tree.crash().ctl("restart", "a")
    assert tree.read("said") == "old\nold\n"


def test_a_socket_stays_open_and_still_starts_its_worker(tree):
    tree.up(f"[worker:a]\n{NOTIFY}listen = unix:a.sock\non_demand = true")
    inode = (tree.dir / "a.sock").stat().st_ino
    with socket.socket(socket.AF_UNIX) as client:
        with unsupervised(tree):
            client.connect(str(tree.dir / "a.sock"))
        tree.wait_event("start a")
    assert (tree.dir / "a.sock").stat().st_ino == inode
    assert tree.stop() == 0
    assert not (tree.dir / "a.sock").exists() and not tree.socket.exists()


def test_a_shutdown_goes_on_in_order_and_signals_nobody_twice(tree):
    trap = "trap 'echo >> terms' TERM; : > up; while [ ! -e go ]; do sleep .02; done"
    tree.up(f"[worker:a]\n{NOTIFY}[worker:b]\ncommand = sh -c \"{trap}\"\nafter = a")
    wait_for((tree.dir / "up").exists)
    tree.ctl("shutdown", "--no-wait")
    wait_for(lambda: tree.read("terms"))
    assert tree.crash().events("stop") == []
    tree.write("go", "")
    assert tree.wait_exit() == 0
    assert tree.read("terms") == "\n" and tree.events("stop") == ["stop a"]


def test_a_stop_signal_from_in_between_is_obeyed(tree):
    tree.up(TWO)
    with unsupervised(tree):
        tree.process.terminate()
    assert tree.wait_exit() == 0
    assert sorted(tree.events("stop")) == ["stop a", "stop b"]


def test_a_reload_that_was_making_room_is_given_up(tree):
    stubborn = "command = sh -c \"trap '' TERM; : > up; while [ ! -e go ]; do sleep .02; done; rm go\""
    tree.up(f"{TWO}[worker:c]\n{stubborn}\n")
    wait_for((tree.dir / "up").exists)
    tree.write(tree.config, f"[worker:a]\n{NOTIFY}")
    reload = tree.spawn("coppicectl", "reload")
    tree.wait_state("c", "stopping")
    tree.crash().write("go", "")
    assert reload.wait() != 0
    assert tree.settle() == {"a": "running", "b": "running", "c": "running"}
    assert "give it again" in tree.output()
    tree.write("go", "")


def test_kills_during_a_large_boot_start_nothing_twice(tree):
    count = 150
    ini = "".join(f"[worker:w{i}]\ncommand = dummy exit=0\nready = exit\n" for i in range(count))
    tree.start(ini)
    for reached in 1, 30, 60, 90:
        wait_for(lambda: len(tree.journal("start")) >= reached)
        kill(tree.supervisor())
    wait_for(lambda: len(tree.journal("start")) >= count)
    assert set(tree.crash().settle().values()) == {"done"}
    assert sorted(tree.events("start")) == sorted(f"start w{i}" for i in range(count))


def test_a_probe_that_was_running_is_ended(tree):
    tree.up(f"[worker:a]\n{NOTIFY}health = exec:sh -c 'echo $$ > probe; exec sleep 600'\n"
            "health_interval = 50ms\nhealth_timeout = 1h")
    probe = int(wait_for(lambda: tree.read("probe").strip()))
    tree.crash()
    wait_for(lambda: not os.path.exists(f"/proc/{probe}"), "the probe to be reaped")
    assert tree.events() == ["start a"]


def test_a_supervisor_that_keeps_dying_is_retried_with_pauses(tree):
    tree.up(TWO)
    pids = {name: tree.pid(name) for name in "ab"}

    def kill_another():
        with contextlib.suppress(ProcessLookupError):
            kill(tree.supervisor())
        return "the next starts in 100ms" in tree.output()

    wait_for(kill_another, "the pauses to grow")
    wait_for(lambda: tree.ctl("status", code=None).returncode == 0)
    assert {name: tree.pid(name) for name in "ab"} == pids


def test_crashes_leave_no_descriptor_or_process_behind(tree):
    def holdings():
        tree.settle()
        pids = tree.process.pid, tree.supervisor()
        return [len(os.listdir(f"/proc/{pid}/fd")) for pid in pids], len(descendants(pids[0]))

    tree.up(f"{TWO}trap_exit = true\nlisten = unix:b.sock\n").crash()
    before = wait_for(lambda: (first := holdings()) == holdings() and first)
    for _ in range(3):
        tree.ctl("restart", "b")
        tree.crash()
    wait_for(lambda: holdings() <= before, "the counts to come back")


@pytest.mark.parametrize("is_supervised", [True, False])
def test_killing_the_keeper_still_ends_adopted_workers(tree, is_supervised):
    tree.up(TWO).crash()
    everything = descendants(tree.process.pid)
    with contextlib.nullcontext() if is_supervised else unsupervised(tree):
        tree.process.kill()
    wait_for(lambda: not any(map(alive, everything)), "everything to end")
    assert tree.wait_exit() == -signal.SIGKILL
