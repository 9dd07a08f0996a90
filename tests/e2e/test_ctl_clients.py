"""A malformed, silent or slow client harms only itself."""

import contextlib
import os
import random
import resource
import signal
import socket
import struct
import time
from pathlib import Path

import pytest
from harness import kill, wait_for
from harness.wire import RESULT, Client, frame

ONE = "[worker:a]\ncommand = dummy\nready = notify\nlog = none\n"


def unstarted(count):
    return "".join(f"[worker:w{n}]\ncommand = dummy\nautostart = no\n" for n in range(count))


def assert_unharmed(tree):
    tree.ctl("restart", "a")
    tree.ctl("status", "a")


def with_descriptors(count):
    return dict(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count)))


def test_bad_requests_are_refused_and_the_connection_lives_on(tree):
    tree.up(ONE)
    with Client(tree) as client:
        for payload, message in [
            (b"", "not JSON"),
            (b'{"verb": "status"', "not JSON"),
            (b"[" * 100000, "not JSON"),
            (b'{"verb": "st\xffatus"}', "not JSON"),
            ([], 'no "verb"'),
            ({"verb": 5}, 'no "verb"'),
            ({"verb": "é" * 99}, "has no verb"),
            ({"verb": "stop", "names": "a"}, "list of strings"),
            ({"verb": "stop", "names": [None]}, "list of strings"),
            ({"verb": "stop"}, "name a worker"),
            ({"verb": "signal", "names": ["a"]}, "is no signal"),
            ({"verb": "status", "names": ["*"] * 300}, "at most 256 patterns"),
        ]:
            client.socket.sendall(frame(payload))
            items, result = client.answer()
            assert (items, result["code"]) == ([], 2) and message in result["error"]
        assert client.send("pid", "a").item()["pid"] == tree.dummy_pid("a")


def test_bad_frames_are_refused_with_a_reason_and_a_hang_up(tree):
    tree.up(ONE)
    for sent, message in [
        (frame({"verb": "status"}, version=2), "speaks version 1"),
        (b"GET / HTTP/1.0\r\n\r\n", "speaks version 1"),
        (struct.pack("<IBB", 2**32 - 1, 1, 1), "over 256 KB"),
        (frame({}, kind=RESULT), "is no request"),
    ]:
        with Client(tree) as client:
            client.socket.sendall(sent)
            assert message in client.answer()[1]["error"] and client.receive() is None
    assert_unharmed(tree)


@pytest.mark.parametrize(
    "reply, message",
    [
        (frame({"code": 0}, RESULT, version=9), "another version of the protocol"),
        (frame(b"?", RESULT), "makes no sense"),
        (frame({"code": 0}, RESULT)[:-1], "went away"),
    ],
)
def test_the_client_names_a_daemon_that_it_cannot_understand(tree, reply, message):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tree.socket))
        server.listen()
        client = tree.spawn("coppicectl", "status")
        with server.accept()[0] as link:
            link.sendall(reply)
    assert client.wait(30) == 5 and message in tree.output()


def test_requests_may_come_in_pieces_or_in_a_heap_before_a_half_close(tree):
    tree.up(ONE)
    request = frame({"verb": "pid", "names": ["a"]})
    with Client(tree) as client:
        for byte in request:
            client.socket.sendall(bytes([byte]))
        client.socket.sendall(frame({"verb": "restart", "names": ["a"]}) + request * 200)
        client.socket.shutdown(socket.SHUT_WR)
        pids = [client.answer()[0][0]["pid"] for _ in range(202)]
        assert client.receive() is None
    first, second = (entry.pid for entry in tree.journal("start"))
    assert pids == [first] + [second] * 201


def test_damaged_requests_and_sudden_departures_leak_nothing(tree):
    tree.up(ONE)
    with Client(tree) as probe:
        pid = probe.daemon_pid()
        probe.send("pid").answer()
        descriptors = len(os.listdir(f"/proc/{pid}/fd")) - 1
    chance = random.Random(1)
    for _ in range(300):
        verb = chance.choice(["status", "why", "logs", "events", "wait", "pid", "start"])
        sent = bytearray(frame(dict(verb=verb, names=["a"], follow=True, state="failed", lines=-7)))
        if chance.random() < 0.5:
            sent[chance.randrange(len(sent))] = chance.randrange(256)
        with Client(tree) as client:
            client.socket.sendall(sent[: chance.choice([None, None, chance.randrange(len(sent))])])
    tree.ctl("pid")
    wait_for(lambda: len(os.listdir(f"/proc/{pid}/fd")) <= descriptors, "descriptors to close")
    assert_unharmed(tree)


def test_silent_clients_and_followers_cannot_lock_an_operator_out(tree):
    slow = "[worker:slow]\ncommand = dummy await=go\nready = notify\nautostart = no"
    tree.up(ONE + slow, **with_descriptors(128))
    with contextlib.ExitStack() as stack:
        starter = stack.enter_context(Client(tree)).send("start", "slow")
        tree.wait_event("start slow")
        followers = [stack.enter_context(Client(tree)).send("events", "a") for _ in range(28)]
        assert all(follower.item()["kind"] == "following" for follower in followers)
        assert "28 clients are waiting" in tree.ctl("events", code=1).stderr
        silent = [stack.enter_context(Client(tree)) for _ in range(200)]
        assert_unharmed(tree)
        assert "too many clients" in silent[0].answer()[1]["error"]
        assert all(follower.item()["name"] == "a" for follower in followers)
        tree.write("go", "")
        assert starter.answer()[1] == {"code": 0}


def test_running_out_of_descriptors_does_not_spin_or_shut_everyone_out(tree):
    tree.up(ONE)
    with Client(tree) as probe, contextlib.ExitStack() as stack:
        pid = probe.daemon_pid()
        probe.send("pid").answer()
        used = set(map(int, os.listdir(f"/proc/{pid}/fd")))
        limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        first_free = min(set(range(len(used) + 1)) - used)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (first_free, limits[1]))
        stack.callback(resource.prlimit, pid, resource.RLIMIT_NOFILE, limits)
        assert tree.ctl("pid", "a").stdout == f"{tree.dummy_pid('a')}\n"

        def cpu_seconds():
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

        for _ in range(2):
            stack.enter_context(Client(tree))
        before, began = cpu_seconds(), time.monotonic()
        tree.ctl("pid", "a")  # once a silent client has been silent long enough to be shed
        assert cpu_seconds() - before < max(0.1, (time.monotonic() - began) / 5)


def test_a_follower_that_falls_behind_is_told_how_much_it_missed(tree):
    total = 100000
    tree.up(ONE)
    with Client(tree) as stalled:
        stalled.send("logs", "a", follow=True)
        assert [stalled.item()["kind"] for _ in "12"] == ["sources", "present"]
        tree.tell("a", f"count={total}")
        wait_for(lambda: tree.ctl("logs", "-n1", "a").stdout == f"a {total}\n")
        assert_unharmed(tree)
        seen = lost = 0
        while seen < total:
            item = stalled.item()
            lost += item.get("count", 0)
            seen += item.get("count", 1)
            assert item["kind"] == "lost" or item["text"] == f"a {seen}"
    assert seen == total and lost > 0


def test_a_big_report_waits_for_its_reader_and_outlives_its_nodes(tree):
    tree.start(ONE + unstarted(5000)).ctl("wait", "a")
    assert len(tree.ctl("status").stdout.splitlines()) == 5003
    with Client(tree) as slow:
        assert slow.send("status").item()["total"] == 5001
        tree.write(tree.config, ONE + "[worker:w4999]\ncommand = dummy\nautostart = no")
        tree.ctl("reload")
        items, result = slow.answer()
    # Had the report been made at once, it would list them all.
    assert len(items) < 4000 and items[-1]["name"] == "w4999" and result["code"] == 0


def test_a_frozen_daemon_is_timed_out(tree):
    tree.up(ONE)
    with Client(tree) as probe:
        pid = probe.daemon_pid()
    kill(pid, signal.SIGSTOP)
    try:
        assert "timed out" in tree.ctl("status", "-t", "100ms", code=1).stderr
    finally:
        kill(pid, signal.SIGCONT)


def test_output_that_cannot_be_written_is_an_error(tree):
    tree.up(ONE)
    with open("/dev/full", "w") as full:
        assert "cannot write" in tree.ctl("status", stdout=full, code=1).stderr
