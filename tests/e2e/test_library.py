"""Workers and clients built on libcoppice, in a real tree."""

import os
import re
import signal
from pathlib import Path

import pytest
from harness import BUILD, DEADLINE, ROOT, wait_for
from library_workers import (
    call,
    call_later,
    every_mode,
    every_threading,
    example,
    failure,
    puppet,
    section,
    wait_replaced,
)


@pytest.mark.parametrize(
    "threading, idle",
    [
        ("shared", "block"),
        ("shared", "spin"),
        ("shared_network", "yield"),
        ("dedicated", "block"),
        ("dedicated", "backoff"),
    ],
)
def test_echo_serves_a_pool(tree, threading, idle):
    keys = dict(threading=threading, idle=idle, routing="round_robin", window=64)
    tree.up(section("pool:echo", example("echo"), size=2 if idle == "block" else 1, **keys))
    assert call(tree, "echo", "two\nlines") == "two\nlines"
    lines = "".join(f"line {number}\n" for number in range(2000))
    assert tree.ctl("map", "echo", input=lines).stdout == lines

    names = [task.read_text() for task in Path(f"/proc/{tree.pid('echo.1')}").glob("task/*/comm")]
    started = {"shared": 0, "shared_network": 1, "dedicated": 2}[threading]
    assert sum(name.startswith("coppice-") for name in names) == started
    tree.ctl("stop", "echo")
    assert tree.status()["echo.1"]["last_exit"] == {"code": 0, "signal": None}


@every_mode
def test_a_name_outlasts_its_process_and_a_dead_one_is_an_error(tree, mode):
    lines = "[worker:lines]\ncommand = cat\nprotocol = lines\n"
    tree.up(puppet("caller", mode) + puppet("callee", mode) + lines)
    assert call(tree, "caller", "call lines hello") == "hello"
    assert call(tree, "caller", "cast lines hello") == ""
    old = tree.kill("callee")
    wait_replaced(tree, "callee", old)
    assert call(tree, "caller", "call callee pid") == str(tree.pid("callee"))

    tree.ctl("stop", "callee")
    assert "stopped" in failure(tree, "caller", "call callee pid")
    assert "stopped" in failure(tree, "caller", "cast callee pid")
    assert "nobody" in failure(tree, "caller", "call nobody pid")
    assert "nobody" in failure(tree, "caller", "link nobody")


@every_mode
def test_sigterm_lets_a_worker_finish_what_it_holds(tree, mode):
    tree.up(puppet("a", mode, restart="transient"))
    caller = call_later(tree, "a", "later")
    tree.wait_output("holding")
    tree.kill("a", signal.SIGTERM)
    assert caller.wait(DEADLINE) == 0
    wait_for(lambda: re.search("^stopping$", tree.output(), re.MULTILINE), "its last line")
    tree.wait_state("a", "done")


@every_mode
def test_the_watchdog_replaces_a_worker_whose_handler_hangs(tree, mode):
    keys = dict(watchdog="1s", stop_timeout="50ms")
    tree.up(puppet("hung", mode, **keys) + puppet("idle", mode, **keys))
    hung, idle = tree.pid("hung"), tree.pid("idle")
    failure(tree, "hung", "hang")
    wait_replaced(tree, "hung", hung)
    assert "watchdog" in tree.ctl("why", "hung").stdout.lower()
    assert tree.pid("idle") == idle


@pytest.mark.skipif("COPPICE_LIBRARY_BUILD" in os.environ, reason="the sanitizer's thread wakes")
@every_mode
def test_an_idle_worker_sleeps_with_no_timer_set(tree, mode):
    tree.up(puppet("a", mode))
    proc = Path("/proc", call(tree, "a", "pid"))

    def switches():
        statuses = [status.read_text() for status in proc.glob("task/*/status")]
        asleep = all("(sleeping)" in status for status in statuses)
        return asleep and re.findall(r"ctxt_switches:\s*(\d+)", "".join(statuses))

    def stays_asleep():
        before = switches()
        for _ in range(5):
            tree.status()
        return before and before == switches()

    wait_for(stays_asleep, "the worker to stay asleep")
    timers = re.findall(r"it_value: (.*)", "".join(f.read_text() for f in proc.glob("fdinfo/*")))
    assert timers == ["(0, 0)"]


def test_a_channel_grants_no_control_verbs(tree):
    tree.up(puppet("a", "shared", stop_timeout="100ms") + "[worker:b]\ncommand = dummy\n")
    pids = tree.pid("a"), tree.pid("b")
    failure(tree, "a", "control")
    wait_replaced(tree, "a", pids[0])
    assert tree.pid("b") == pids[1]


def cartoon(tree, threading, arguments=""):
    itchy = f"{example('itchy')} {arguments}"
    tree.up(
        section("worker:itchy", itchy, threading=threading)
        + section("worker:scratchy", example("scratchy"), threading=threading)
    )
    return tree.pid("itchy"), tree.pid("scratchy")


@every_threading
def test_itchy_and_scratchy_go_down_together(tree, threading):
    itchy, scratchy = cartoon(tree, threading)
    assert call(tree, "itchy", "hello") == f"meow from {scratchy}"
    failure(tree, "scratchy", "hit")
    wait_replaced(tree, "itchy", itchy)
    wait_replaced(tree, "scratchy", scratchy)

    scratchy = tree.pid("scratchy")
    itchy = tree.kill("itchy")
    wait_replaced(tree, "scratchy", scratchy)
    wait_replaced(tree, "itchy", itchy)

    itchy, scratchy = tree.pid("itchy"), tree.pid("scratchy")
    call(tree, "itchy", "unlink")
    failure(tree, "scratchy", "hit")
    wait_replaced(tree, "scratchy", scratchy)
    assert tree.pid("itchy") == itchy


@every_threading
def test_itchy_survives_when_it_traps_exits(tree, threading):
    itchy, scratchy = cartoon(tree, threading, "--trap")
    for times in 1, 2:
        failure(tree, "itchy", "hit")
        wait_for(lambda: tree.output().count("scratchy ended: code=9") == times, "the exit")
        wait_replaced(tree, "scratchy", scratchy)
        scratchy = tree.pid("scratchy")
        assert call(tree, "itchy", "hello") == f"meow from {scratchy}"
    assert tree.pid("itchy") == itchy


@every_threading
def test_the_file_cache_answers_while_its_reader_is_blocked(tree, threading):
    tree.up(section("worker:cache", example("file_cache"), threading=threading, window=8))
    tree.write("kept", "from the cache")
    assert call(tree, "cache", "kept") == "from the cache"
    (tree.dir / "kept").unlink()
    tree.write("other", "from the disk")

    os.mkfifo(tree.dir / "slow")
    slow = call_later(tree, "cache", "slow")
    with open(tree.dir / "slow", "w") as pipe:
        assert call(tree, "cache", "kept") == "from the cache"
        assert call(tree, "cache", "other") == "from the disk"
        assert "No such file" in failure(tree, "cache", "missing")
        pipe.write("at long last")
    assert slow.wait(DEADLINE) == 0
    assert "at long last" in tree.output()


def test_an_invoker_runs_inside_libuv_and_answers_out_of_order(tree):
    tree.up(section("worker:sleeper", example("invoker"), window=8))
    replies = tree.run(example("ask"), "sleeper", "300", "0").stdout
    assert replies == "slept 0 ms\nslept 300 ms\n"
    assert "milliseconds" in failure(tree, "sleeper", "soon")
    tree.ctl("stop", "sleeper")
    assert tree.status()["sleeper"]["last_exit"] == {"code": 0, "signal": None}


def test_a_program_outside_the_tree_is_told_what_is_wrong(tree):
    assert "no coppice is running" in tree.run(example("ask"), "echo", "hi", code=1).stderr
    assert "protocol = library" in tree.run(example("echo"), code=1).stderr
    tree.up(section("worker:echo", example("echo")))
    assert tree.run(example("ask"), "echo", "a", "b").stdout == "a\nb\n"
    assert "No such file" in tree.run(example("ask"), "nobody", "hi", code=1).stderr


@pytest.mark.parametrize("library, table", [("libcoppice.a", "-g"), ("libcoppice.so", "-D")])
def test_the_libraries_export_just_what_the_header_declares(tree, library, table):
    listing = tree.run("nm", table, "--defined-only", BUILD / library).stdout
    exported = set(re.findall(r"^\w+ \w (\S+)$", listing, re.MULTILINE))
    header = (BUILD / "coppice.h").read_text()
    declaration = r"^(?!static|typedef)\w[^(\n]*\b(coppice_\w+)\("
    assert exported == set(re.findall(declaration, header, re.MULTILINE))
    manual = (ROOT / "docs/library.md").read_text()
    assert [name for name in exported if not re.search(rf"\b{name}\b", manual)] == []


def test_the_shared_library_is_named_for_its_version(tree):
    assert "[libcoppice.so.0]" in tree.run("readelf", "-d", BUILD / "libcoppice.so").stdout
