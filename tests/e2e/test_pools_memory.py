"""One bound on what all connections hold."""

import contextlib
import select
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

from harness import DEADLINE
from harness.wire import Client, frame
from pools import is_sanitized, peak_mib, pool

LARGE = b"x" * 15_000_000


def start(tree):
    tree.up(pool(command="cat", size=2, routing="balancing", serve="unix:p.sock"))
    with Client(tree) as client:
        return client.daemon_pid()


def connect(stack, path):
    connection = stack.enter_context(socket.socket(socket.AF_UNIX))
    connection.connect(str(path))
    connection.settimeout(4 * DEADLINE)
    return connection


def connections(tree, stack, count):
    return [connect(stack, tree.dir / "p.sock") for _ in range(count)]


def on_each(action, items):
    with ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(action, items))


def ask(connection, line):
    connection.sendall(line + b"\n")
    with connection.makefile("rb") as replies:
        return replies.readline()[:-1]


def test_unfinished_lines_share_one_bound(tree):
    pid = start(tree)
    with contextlib.ExitStack() as stack:
        small, *stalled = connections(tree, stack, 17)
        on_each(lambda connection: connection.sendall(LARGE), stalled)
        assert is_sanitized(pid) or peak_mib(pid) < 150
        assert ask(small, b"hello") == b"hello"
        replies = on_each(lambda connection: ask(connection, b""), stalled)
        refused = [reply for reply in replies if reply != LARGE]
        assert len(refused) >= 10
        assert all(reply.startswith(b"coppice-error\tbusy\t") for reply in refused)
        assert [ask(connection, b"next") for connection in stalled] == [b"next"] * 16


def test_unfinished_frames_share_it_too(tree):
    def call(number, body):
        return frame(struct.pack("<QBHH", number, 0, 1, 0) + b"p" + body, 16)

    def finish(connection):
        connection.sendall(b"x" + call(8, b"next"))
        faults = {}
        with connection.makefile("rb") as answers:
            for _ in range(2):
                size, _, _, number, fault = struct.unpack("<IBBQB", answers.read(15))
                answers.read(size - 9)
                faults[number] = fault
        return faults

    start(tree)
    with contextlib.ExitStack() as stack:
        clients = [connect(stack, tree.socket) for _ in range(10)]
        unfinished = call(7, LARGE)[:-1]
        on_each(lambda connection: connection.sendall(unfinished), clients)
        outcomes = on_each(finish, clients)
        busy = outcomes.count({7: 9, 8: 0})
        assert busy >= 4
        assert busy + outcomes.count({7: 0, 8: 0}) == 10


def test_many_large_lines_at_once_wait_their_turn(tree):
    start(tree)
    with contextlib.ExitStack() as stack:
        senders = connections(tree, stack, 16)
        assert on_each(lambda connection: ask(connection, LARGE) == LARGE, senders) == [True] * 16


def test_those_who_read_no_replies_are_hung_up_on(tree):
    start(tree)
    with contextlib.ExitStack() as stack:
        reader, *deaf = connections(tree, stack, 9)
        for connection in deaf:
            connection.sendall(LARGE + b"\n")
        tree.wait_output("hung up on a sender to p: it reads no replies")
        assert ask(reader, LARGE) == LARGE


def test_unfinished_requests_are_bounded(tree):
    start(tree)
    request = frame(dict(verb="status", padding="x" * 250_000))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Client(tree)) for _ in range(100)]
        for client in clients:
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                client.socket.sendall(request[:-1])
        tree.ctl("status")
        refused = select.select([client.socket for client in clients], [], [], DEADLINE)[0]
        assert b"too many large requests" in refused[0].recv(1000)
