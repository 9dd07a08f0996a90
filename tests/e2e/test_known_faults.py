"""Faults that users of other process managers have met. Those about logs and about mistakes in a
file are with the other tests of logs and of `coppice check`."""

import fcntl
import os
import pty
import pwd
import re
import signal
import termios
import time
from pathlib import Path

import pytest
from harness import BUILD, alive, descendants, environment, needs_root, wait_for


def test_a_dependent_starts_once_however_slow_its_dependency(tree):
    tree.up("""
        [worker:b]
        command = dummy need=a-is-ready
        ready = notify
        after = a
        [worker:a]
        command = dummy sleep=2000 touch=a-is-ready
        ready = notify
    """)
    assert tree.events("start", "ready") == ["start a", "ready a", "start b", "ready b"]


@pytest.mark.parametrize("key", ["after", "requires"])
def test_a_dependency_is_signalled_only_once_its_dependent_is_gone(tree, key):
    tree.up(f"""
        [worker:b]
        command = dummy on-stop sleep=1000
        ready = notify
        {key} = a
        [worker:a]
        command = dummy
        ready = notify
    """)
    assert tree.stop() == 0
    assert tree.events("stop", "exit") == ["stop b", "exit b", "stop a", "exit a"]


@pytest.mark.parametrize("key", ["after", "requires"])
def test_a_dependent_waits_through_a_failed_first_start(tree, key):
    tree.up(f"""
        [worker:a]
        command = dummy fail-first=1
        ready = notify
        [worker:b]
        command = dummy
        ready = notify
        {key} = a
    """)
    assert tree.events("start", "ready") == ["start a", "start a", "ready a", "start b", "ready b"]


def test_shutdown_does_not_wait_for_a_worker_that_never_gets_ready(tree):
    tree.start("""
        [worker:a]
        command = dummy hang
        ready = notify
        ready_timeout = 1h
        stop_timeout = 1h
        [worker:b]
        command = dummy
        after = a
    """)
    tree.wait_event("start a")
    assert tree.stop() == 0
    assert tree.events() == ["start a", "stop a"]
    assert descendants() == []


@pytest.mark.parametrize("manner", ["", "ignore-stop"])
def test_a_daemonised_child_is_gone_before_the_replacement_starts(tree, manner):
    tree.up(f"""
        [worker:a]
        command = dummy lock=lock {manner} daemon
        ready = notify
        stop_timeout = 300ms
    """)
    daemon = tree.dummy_pid("a/daemon")
    tree.kill("a")
    tree.wait_event("ready a", times=2)
    assert not alive(daemon)
    assert tree.events("overlap") == []


def test_a_new_start_after_sigkill_has_one_copy_of_each_worker(tree):
    tree.up("""
        [worker:a]
        command = dummy lock=a.lock child daemon
        ready = notify
        [worker:b]
        command = dummy lock=b.lock ignore-stop daemon
        ready = notify
        stop_timeout = 300ms
    """)
    tree.stop(signal.SIGKILL)
    tree.launch()
    for name in "ab":
        tree.wait_event(f"ready {name}", times=2)
    assert tree.settle() == {"a": "running", "b": "running"}
    assert tree.events("overlap") == []
    living = sorted(entry.name for entry in tree.journal("start") if alive(entry.pid))
    assert living == ["a", "a/child", "a/daemon", "b", "b/daemon"]


def test_ctrl_c_reaches_a_worker_behind_a_shell_once_and_in_its_turn(tree):
    keyboard, terminal = pty.openpty()
    tree.up(
        """
        [worker:a]
        shell = sleep 0.1; dummy on-stop sleep=200; true
        ready = notify
        [worker:b]
        command = dummy on-stop sleep=200
        ready = notify
        after = a
        """,
        stdin=terminal,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.write(keyboard, b"\x03")
    assert tree.wait_exit() == 0
    os.close(keyboard)
    os.close(terminal)
    assert tree.events("stop", "exit") == ["stop b", "exit b", "stop a", "exit a"]


def test_a_worker_comes_back_unaided_after_ten_seconds_of_failing(tree):
    tree.start("""
        [worker:a]
        command = dummy need=file
        ready = notify
        [worker:repair]
        command = dummy sleep=10000 touch=file
    """)
    tree.wait_event("ready a")
    assert 5 <= len(tree.journal("start", "a")) <= 12
    assert len(tree.journal("start", "repair")) == 1


def test_a_worker_that_lives_a_moment_still_reaches_the_restart_limit(tree):
    tree.launch("""
        [supervisor]
        max_restarts = 3
        [worker:a]
        command = dummy sleep=300 exit=1
    """)
    assert tree.wait_exit() == 1
    assert tree.events() == ["start a"] * 4


def test_a_critical_worker_ends_the_tree_in_order_with_its_code(tree):
    tree.up("""
        [worker:a]
        command = dummy
        ready = notify
        [worker:b]
        command = dummy on-stop sleep=50
        ready = notify
        after = a
        [worker:main]
        command = dummy
        critical = true
    """)
    tree.tell("main", "exit=42")
    assert tree.wait_exit() == 42
    assert tree.events("stop", "exit") == ["exit main", "stop b", "exit b", "stop a", "exit a"]


@pytest.mark.parametrize("jump", [3600, -3600])
def test_timeouts_and_pauses_keep_their_length_when_the_wall_clock_jumps(tree, jump):
    tree.env["ASAN_OPTIONS"] += ":verify_asan_link_order=0"
    shifted = {
        "LD_PRELOAD": str(BUILD / "tests/fixtures/preload/clock_shift.so"),
        "CLOCK_SHIFT_FILE": str(tree.dir / "shift"),
        "TZ": "UTC",
    }
    began = time.monotonic()
    tree.start(
        """
        [worker:unready]
        command = dummy hang
        ready = notify
        ready_timeout = 2s
        restart = temporary
        [worker:pausing]
        command = dummy fail-first=2
        backoff = 2500ms..2500ms
        [worker:stubborn]
        command = dummy ignore-stop
        ready = notify
        stop_timeout = 2s
        [worker:witness]
        command = dummy
        log = log
        log_format = timestamped
        """,
        env=tree.env | shifted,
    )
    tree.wait_state("stubborn")
    tree.ctl("stop", "--no-wait", "stubborn")
    tree.wait_event("start pausing", times=2)
    tree.write("shift", str(jump))

    tree.tell("witness", "say=now")
    stamp = wait_for(lambda: re.search(r"(\d\d):(\d\d):(\d\d)", tree.read("log")), "a timestamp")
    hours, minutes, seconds = map(int, stamp.groups())
    lag = (time.time() + jump - (hours * 3600 + minutes * 60 + seconds)) % 86400
    assert lag < 60, "Coppice's wall clock did not move, so this test would prove nothing"

    tree.wait_state("stubborn", "stopped")
    assert time.monotonic() - began >= 1.9
    tree.wait_event("ready pausing")
    assert tree.journal("ready", "pausing")[0].time - began >= 1.9
    tree.wait_state("unready", "failed")
    assert tree.journal("stop", "unready")[0].time - began >= 1.9


def test_env_values_arrive_byte_for_byte(tree):
    tree.up(r"""
        [worker:a]
        command = dummy
        ready = notify
        env = URL=db://me:p%40ss@host/x?a=1,b=2#top PERCENT=%(x)s%% SEMI=a;b
        env = SPACES="  two  words " COMMENTS="a # b ; c" ; a real comment
        env = DOUBLE='say "hi"' SINGLE="it's" DOLLAR='$HOME' EMPTY= QUOTED="" TEXT=né☃
    """)
    wanted = {
        "URL": "db://me:p%40ss@host/x?a=1,b=2#top",
        "PERCENT": "%(x)s%%",
        "SEMI": "a;b",
        "SPACES": "  two  words ",
        "COMMENTS": "a # b ; c",
        "DOUBLE": 'say "hi"',
        "SINGLE": "it's",
        "DOLLAR": "$HOME",
        "EMPTY": "",
        "QUOTED": "",
        "TEXT": "né☃",
    }
    found = environment(tree.pid("a"))
    assert {name: found.get(name) for name in wanted} == wanted


@needs_root
def test_a_worker_under_another_user_keeps_nothing_of_root(tree):
    nobody = pwd.getpwnam("nobody")
    tree.share()
    tree.env.update(HOME="/root", USER="root", LOGNAME="root")
    tree.up("[worker:a]\ncommand = dummy\nready = notify\nuser = nobody", extra_groups=[0, 4])
    pid = tree.pid("a")

    found = environment(pid)
    assert (found["HOME"], found["USER"], found["LOGNAME"]) == (nobody.pw_dir, "nobody", "nobody")
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = {key: set(values) for key, *values in map(str.split, lines)}
    assert status["Uid:"] == {str(nobody.pw_uid)}
    assert status["Gid:"] == {str(nobody.pw_gid)}
    groups = os.getgrouplist("nobody", nobody.pw_gid)
    assert status["Groups:"] | status["Gid:"] == set(map(str, groups))
    assert status["CapEff:"] == {"0" * 16}
