"""Each way of becoming ready, against servers that the tests themselves open."""

import array
import os
import select
import socket

import pytest
from harness import DEADLINE, alive, free_port, needs_root, wait_for


def start_probing(tree, probe):
    tree.start(f"[worker:a]\ncommand = dummy\nready = {probe}")


def wait_note(tree, text):
    wait_for(lambda: text in tree.ctl("status", code=None).stdout, f"{text!r} in the status")
    assert tree.states() == {"a": "starting"}


def notify_address(tree):
    entries = tree.read(f"/proc/{tree.dummy_pid('a')}/environ").split("\0")
    return dict(entry.split("=", 1) for entry in entries if entry)["NOTIFY_SOCKET"]


def test_only_a_whole_ready_line_counts_and_status_is_shown(tree):
    tree.start("""
        [worker:a]
        command = dummy notify=READY=10 notify=NOT_READY=1 "notify=STATUS=loading 40%" await=go
        ready = notify
    """)
    wait_note(tree, "loading 40%")
    tree.write("go", "")
    tree.wait_state("a")


def test_descriptors_sent_with_a_notification_are_closed(tree):
    tree.start("[worker:a]\ncommand = dummy hang\nready = notify")
    reader, writer = os.pipe()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [writer]))
        sender.sendmsg([b"BARRIER=1\nREADY=1\n"], [rights], 0, "\0" + notify_address(tree)[1:])
    os.close(writer)
    assert select.select([reader], [], [], DEADLINE)[0]
    os.close(reader)
    tree.wait_state("a")


@needs_root
def test_another_user_cannot_declare_a_worker_ready(tree):
    tree.share()
    tree.start("[worker:a]\ncommand = dummy hang\nready = notify")
    env = {"PATH": tree.env["PATH"], "NOTIFY_SOCKET": notify_address(tree)}
    assert tree.run("dummy", "ready", "exit=0", env=env, user="nobody").stderr == ""
    tree.tell("a", "notify=STATUS=heard")
    wait_note(tree, "heard")


@pytest.mark.parametrize("ready, step", [("notify", "ready"), ("log:^up$", "say=up")])
def test_a_worker_that_ends_right_after_saying_so_was_ready(tree, ready, step):
    tree.up(f"""
        [pool:p]
        size = 10
        command = dummy {step} exit=0
        ready = {ready}
        restart = temporary
    """)
    assert set(tree.settle(busy=["running", "stopping"]).values()) == {"done"}


@pytest.mark.parametrize("host", ["", "localhost:"])
def test_a_tcp_probe(tree, host):
    port = free_port()
    start_probing(tree, f"tcp:{host}{port}")
    wait_note(tree, "Connection refused")
    with socket.create_server(("127.0.0.1", port)):
        tree.wait_state("a")


def test_a_unix_probe(tree):
    start_probing(tree, "unix:app.sock")
    wait_note(tree, "No such file")
    with socket.create_server(str(tree.dir / "app.sock"), family=socket.AF_UNIX):
        tree.wait_state("a")


def test_an_http_probe_needs_a_good_status(tree):
    def answer(*parts):
        connection, _ = server.accept()
        with connection, connection.makefile("rb") as stream:
            request = b"".join(iter(stream.readline, b"\r\n"))
            for part in parts:
                connection.sendall(part)
        return request.decode()

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(DEADLINE)
        port = server.getsockname()[1]
        start_probing(tree, f"http://127.0.0.1:{port}/up?deep=1")
        assert answer().startswith(f"GET /up?deep=1 HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n")
        answer()
        wait_note(tree, "closed with no answer")
        answer(b"SSH-2.0-OpenSSH\r\n")
        wait_note(tree, "not HTTP")
        answer(b"HTTP/1.1 503 Busy\r\n\r\n")
        wait_note(tree, "status 503")
        answer(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n", b"HTTP/1.1 500 No\r\n\r\n")
        wait_note(tree, "status 500")
        answer(b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.0 2", b"04 No Content\r\n\r\n")
        tree.wait_state("a")


def test_an_exec_probe_runs_as_the_worker_does_and_leaves_nothing(tree):
    tree.write("sub/.keep", "")
    tree.start("""
        [worker:a]
        command = dummy
        directory = sub
        env = WANT=go
        ready = exec:sh -c 'test -e $WANT && exec dummy daemon exit=0; echo no $WANT yet; exit 3'
    """)
    wait_note(tree, "exit 3: no go yet")
    tree.write("sub/go", "")
    tree.wait_state("a")
    wait_for(lambda: not alive(tree.dummy_pid("a/daemon")), "the probe's daemon to end")


def test_a_timeout_says_what_the_probe_last_answered(tree):
    tree.up("""
        [worker:a]
        command = dummy
        ready = unix:never.sock
        ready_timeout = 500ms
        restart = temporary
    """)
    assert "No such file" in tree.ctl("why", "a").stdout


def test_a_hung_probe_ends_with_its_worker(tree):
    tree.start("[worker:a]\ncommand = sleep 60\nready = exec:dummy hang")
    probe = tree.dummy_pid("a")
    tree.ctl("stop", "a")
    wait_for(lambda: not alive(probe), "the probe to end")
