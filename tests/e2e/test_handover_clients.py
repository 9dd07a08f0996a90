"""Clients whose supervisor is replaced under them."""

import contextlib
import os
import signal

from dashboard import Dashboard, next_item
from harness import alive, kill, wait_for
from test_supervisor_crash import TWO, unsupervised


def has_socket(pid):
    with contextlib.suppress(FileNotFoundError):
        return any("socket" in os.readlink(entry) for entry in os.scandir(f"/proc/{pid}/fd"))


def is_watching(pid, other):
    with contextlib.suppress(FileNotFoundError):
        infos = [open(entry).read() for entry in os.scandir(f"/proc/{pid}/fdinfo")]
        return any(f"\nPid:\t{other}\n" in info for info in infos)


def test_a_shutdown_that_began_with_no_supervisor_waits_for_the_keeper(tree):
    stubborn = "command = sh -c \"trap '' TERM; : > up; until [ -e go ]; do sleep .02; done\""
    tree.up(f"[worker:a]\n{stubborn}\nstop_timeout = 1h")
    wait_for((tree.dir / "up").exists)
    with unsupervised(tree):
        shutdown = tree.spawn("coppicectl", "shutdown")
        wait_for(lambda: has_socket(shutdown.pid) and ") S " in tree.read(f"/proc/{shutdown.pid}/stat"))
    try:
        wait_for(lambda: is_watching(shutdown.pid, tree.process.pid), "it to watch the keeper")
    finally:
        tree.write("go", "")
    assert shutdown.wait() == 0 and not alive(tree.process.pid)


def test_the_page_keeps_its_stream_through_an_upgrade_and_gets_another_after_a_crash(tree):
    web = Dashboard()
    tree.up(TWO + web.section())
    pid = tree.pid("dashboard")
    with web.open("/api/events") as stream:
        next_item(stream, "following")
        tree.ctl("upgrade")
        tree.end("a").settle()
        assert next_item(stream, "end")["name"] == "a"
        kill(tree.supervisor(), signal.SIGKILL)
        next_item(stream, "result")
    with web.open("/api/events") as stream:
        next_item(stream, "following")
    assert [end["name"] for end in web.items("/api/history")] == ["a"]
    assert web.status("/healthz") == web.status("/metrics") == 200
    assert tree.pid("dashboard") == pid
