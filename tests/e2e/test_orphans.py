"""Nothing outlives its worker, or Coppice."""

import contextlib
import fcntl
import os
import signal
import sys

import pytest
from harness import alive, descendants, kill, processes, wait_for

FAMILY = "[worker:a]\ncommand = dummy lock=held child daemon\nready = notify\n"


def is_held(tree):
    with open(tree.dir / "held") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def kill_together(*pids):
    """Stopped first, so that none can react to the death of another."""
    for pid in pids:
        kill(pid, signal.SIGSTOP)
    # The child first: once its parent is gone, the kernel wakes a stopped process group.
    for pid in reversed(pids):
        with contextlib.suppress(ProcessLookupError):
            kill(pid)
    wait_for(lambda: not any(map(alive, pids)), "them to die")


def test_the_main_process_is_signalled_first_and_the_rest_once_it_is_gone(tree):
    tree.up("[worker:a]\ncommand = dummy child daemon on-stop sleep=100\nready = notify")
    tree.ctl("stop", "a")
    events = tree.events("stop", "exit")
    assert events[:2] == ["stop a", "exit a"]
    assert sorted(events[2:]) == ["exit a/child", "exit a/daemon", "stop a/child", "stop a/daemon"]


def test_what_ignores_the_signal_gets_it_once_and_then_sigkill(tree):
    tree.up("""
        [worker:a]
        shell = dummy lock=held ignore-stop child daemon; true
        ready = notify
        stop_timeout = 1s
    """)
    tree.ctl("stop", "a")
    assert not is_held(tree)
    assert sorted(tree.events("stop")) == ["stop a", "stop a/child", "stop a/daemon"]


def test_a_sweep_leaves_the_orphans_of_other_workers_alone(tree):
    tree.up("[pool:p]\ncommand = dummy daemon\nready = notify\nsize = 3")
    daemons = [tree.dummy_pid(f"p.{i}/daemon") for i in (1, 2, 3)]
    tree.kill("p.2")
    tree.wait_event("ready p.2", times=2)
    assert list(map(alive, daemons)) == [True, False, True]


def test_a_stopped_process_is_woken_to_hear_its_stop_signal(tree):
    tree.up(FAMILY + "stop_timeout = 1h")
    for name in "a", "a/daemon":
        pid = tree.dummy_pid(name)
        kill(pid, signal.SIGSTOP)
        wait_for(lambda: "State:\tT" in tree.read(f"/proc/{pid}/status"), "it to stop")
    tree.ctl("stop", "a")
    assert {"exit a", "exit a/daemon"} <= set(tree.events("exit"))


@pytest.mark.parametrize("manner", ["hop", "unmarked", "thread"])
def test_no_manner_of_escape_works(tree, manner):
    tree.up(f"[worker:a]\ncommand = escapee {manner} held\nstop_timeout = 50ms")
    wait_for((tree.dir / "held.ready").exists, "the escape")
    tree.ctl("stop", "a")
    assert not is_held(tree)
    assert "survived" not in tree.output()


@pytest.mark.parametrize("victim", ["keeper", "group"])
def test_killing_the_keeper_ends_everything(tree, victim):
    tree.up(FAMILY)
    everything = descendants(tree.process.pid)
    if victim == "group":
        assert os.getpgid(tree.process.pid) == tree.process.pid > 1
        os.killpg(tree.process.pid, signal.SIGKILL)
    else:
        kill(tree.process.pid)
    assert tree.wait_exit() == -signal.SIGKILL
    wait_for(lambda: not any(map(alive, everything)), "everything to end")
    assert tree.events("start").count("start a") == 1


def test_if_both_are_killed_the_group_dies_and_the_next_start_ends_the_rest(tree):
    tree.up(FAMILY).wait_keeper()
    main, child, daemon = map(tree.dummy_pid, ("a", "a/child", "a/daemon"))
    kill_together(tree.process.pid, tree.supervisor())
    tree.wait_exit()
    wait_for(lambda: not alive(main) and not alive(child), "the process group to end")
    tree.launch().wait_event("ready a", times=2)
    assert not alive(daemon)
    assert not tree.events("overlap")


def test_a_start_waits_for_a_killed_tree_to_end(tree):
    tree.up(FAMILY)
    old, supervisor = tree.process, tree.supervisor()
    kill(old.pid, signal.SIGSTOP)
    kill(supervisor)
    tree.launch()
    wait_for(lambda: "poll" in tree.read(f"/proc/{tree.supervisor()}/wchan"), "it to wait")
    assert tree.events("start").count("start a") == 1
    old.kill()
    tree.wait_event("ready a", times=2)
    assert not tree.events("overlap")


def test_another_tree_is_never_touched(tree, new_tree):
    other = new_tree().up(FAMILY)
    bystanders = descendants(other.process.pid)
    tree.up(FAMILY).stop(signal.SIGKILL)
    tree.wait_output("main process was killed, so every worker is killed")
    assert all(map(alive, bystanders))


def test_a_child_from_before_the_exec_is_not_ours_to_kill(tree):
    tree.up(FAMILY, argv=["sh", "-c", "dummy & exec coppice"])
    bystander = tree.dummy_pid("dummy")
    assert tree.stop() == 0
    assert alive(bystander) and not is_held(tree)
    kill(bystander)


def test_an_outer_coppice_ends_what_a_killed_inner_one_left(tree):
    tree.write("inner.ini", "[supervisor]\nsocket = inner.sock\n" + FAMILY)
    tree.up("[worker:inner]\ncommand = coppice inner.ini\nready = notify\nrestart = temporary")
    assert tree.events("ready") == ["ready a"]
    keeper = tree.pid("inner")
    kill_together(keeper, processes.supervisor_of(keeper))
    tree.wait_state("inner", "failed")
    assert not is_held(tree)


# What su and sudo do: the mark is reset, and the command gets a session of its own.
LIKE_SU = """
    import os, resource, sys
    resource.setrlimit(10, (resource.getrlimit(10)[1],) * 2)  # RLIMIT_LOCKS
    if os.fork():
        os.wait()
        sys.exit(1)
    os.setsid()
    if sys.argv[1] == "quiet":
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(1, 2)
    os.execvp("dummy", ["dummy"])
"""


@pytest.mark.parametrize("streams, verb", [("loud", ("signal", "KILL")), ("quiet", ("restart",))])
def test_a_process_with_neither_mark_nor_session_is_still_its_workers(tree, streams, verb):
    tree.write("su.py", LIKE_SU)
    worker = f"command = {sys.executable} su.py {streams}\n"
    tree.start(f"[worker:a]\n{worker}[worker:b]\n{worker}")
    old, bystander = tree.dummy_pid("a"), tree.dummy_pid("b")
    tree.wait_event("ready a")
    tree.ctl(*verb, "a")
    tree.wait_event("start a", times=2)
    assert not alive(old) and alive(bystander)
    assert tree.events("stop") == ["stop a"]
