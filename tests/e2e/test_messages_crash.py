"""What becomes of routees and messages when the supervisor dies."""

import contextlib
import os
import sys

import pytest
from carried import PROTOCOLS, WAITING, Served, echoes, pids
from casts import Caster, ran, wait_ran
from harness import wait_for
from library_workers import call, puppet, wait_replaced
from pools import Background, dead_letters, map_lines, pool, wait_load

NUMBERS = [str(number) for number in range(50)]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_routees_at_rest_keep_their_pids_and_work_on(tree, protocol):
    before = pids(tree.up(echoes(tree, protocol, size=2, window=4)))
    for _ in range(3):
        assert map_lines(tree.crash(), "p", NUMBERS) == NUMBERS
    assert pids(tree.crash()) == before


@pytest.mark.parametrize("protocol", WAITING)
def test_only_the_routee_that_held_a_message_restarts_and_as_no_crash(tree, protocol):
    keys = dict(size=2, restart="temporary", max_restarts=0, stop_timeout="100ms")
    before = pids(tree.up(echoes(tree, protocol, **keys)))
    caller = Background(tree, "call", "p.1", "wait=go")
    wait_for(lambda: ran(tree))

    tree.crash().write("go", "")

    assert caller.finish(code=5) == []
    assert map_lines(tree, "p.1", NUMBERS) == NUMBERS
    assert tree.pid("p.1") != before["p.1"] and tree.pid("p.2") == before["p.2"]
    assert "when the supervisor died" in tree.ctl("why", "p.1").stdout


@pytest.mark.parametrize("retries", [0, 1])
def test_a_held_cast_follows_retries_and_the_rest_run(tree, retries):
    tree.up(echoes(tree, "lines", retries=retries))
    tree.ctl("cast", "p", "wait=go")
    tree.ctl("cast", "p", "next")
    wait_for(lambda: ran(tree))
    old = tree.pid("p.1")
    wait_replaced(tree.crash(), "p.1", old)
    tree.write("go", "")
    wait_ran(tree, ["wait=go"] * (1 + retries) + ["next"])
    assert [letter["message"] for letter in dead_letters(tree)] == ["wait=go"] * (1 - retries)


def test_a_line_that_was_cut_short_does_not_pass_for_a_message(tree):
    script = "trap '' TERM; : > up; until [ -e go ]; do sleep .02; done; rm go; cat > got; : > eof"
    tree.up(pool(shell=script, stop_timeout="500ms"))
    old = tree.pid("p.1")
    with Caster(tree) as caller:
        caller.send("x" * (2 << 20), is_cast=False)
        wait_load(tree, held=1)
        wait_for((tree.dir / "up").exists)
        tree.crash().write("go", "")
    wait_replaced(tree, "p.1", old)
    assert not (tree.dir / "eof").exists()


def test_a_worker_that_awaits_an_answer_or_is_inside_a_frame_restarts(tree):
    tree.write("raw.py", RAW_WORKER)
    raw = "[worker:{0}]\ncommand = {1} raw.py {0}\nprotocol = library\nready = notify\n"
    names = "asks", "stutters", "rests"
    tree.up(echoes(tree, "lines") + "".join(raw.format(name, sys.executable) for name in names))
    wait_load(tree, held=1)
    before = pids(tree)
    tree.crash().write("go", "")
    wait_replaced(tree, "asks", before["asks"])
    wait_replaced(tree, "stutters", before["stutters"])
    assert tree.pid("rests") == before["rests"]


RAW_WORKER = """\
import os, struct, sys, time

def frame(kind, name=b"", body=b""):
    payload = struct.pack("<QBHH", 1, 0, len(name), 0) + name + body
    return struct.pack("<IBB", len(payload), 1, kind) + payload

request = frame(16, b"p", b"wait=go")
more = {"asks": request, "stutters": request[:10], "rests": b""}[sys.argv[1]]
os.write(int(os.environ["COPPICE_CHANNEL_FD"]), frame(32) + more)
time.sleep(600)
"""


def test_a_library_worker_can_still_call(tree):
    before = pids(tree.up(puppet("caller", "shared") + echoes(tree, "lines")))
    assert call(tree.crash(), "caller", "call p hello") == "hello"
    assert pids(tree) == before


def test_a_served_connection_ends_and_the_address_stays(tree):
    tree.up(echoes(tree, "lines", serve="unix:p.sock"))
    with Served(tree) as client:
        client.send("a\n")
        assert client.reply() == "a"
        tree.ctl("upgrade")
        tree.crash()
        with pytest.raises(ConnectionError):
            client.reply()
    with Served(tree) as client:
        client.send("b\n")
        assert client.reply() == "b"


def test_a_large_pool_survives_and_leaves_no_descriptor_behind(tree):
    def count():
        with contextlib.suppress(FileNotFoundError):
            return len(os.listdir(f"/proc/{tree.process.pid}/fd"))

    small = pids(tree.up(pool(command="cat", size=2)))
    tree.wait_keeper()
    before = count()
    tree.ctl("scale", "p", "200")
    large = pids(tree)
    assert map_lines(tree.crash(), "p", NUMBERS * 4) == NUMBERS * 4
    assert pids(tree.crash()) == large
    tree.ctl("scale", "p", "2")
    assert pids(tree.crash()) == small
    wait_for(lambda: count() <= before, "the keeper to let go")
