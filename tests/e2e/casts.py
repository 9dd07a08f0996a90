"""What the tests of durable casts share."""

import signal
import socket
import struct

from harness import DEADLINE, processes, wait_for
from harness.wire import frame
from pools import pool

CALL, CAST, NOTICE = 16, 17, 27


def up(tree, **keys):
    """Starts the pool p, whose routees note each message in the file `ran`."""
    return tree.up(pool(env="RAN=ran", **keys))


def ran(tree):
    return tree.read("ran").splitlines()


def wait_ran(tree, messages):
    wait_for(lambda: len(ran(tree)) >= len(messages), "the casts to run")
    assert ran(tree) == messages


def state_file(tree):
    (path,) = (tree.home / "state").glob("*/messages.db")
    return path


def kill_coppice(tree, victims):
    """SIGKILL for the "keeper", which the user started, the "supervisor", or "both"."""
    if victims == "supervisor":
        tree.crash()
        return
    if victims == "both":
        supervisor = tree.supervisor()
        processes.kill(tree.process.pid, signal.SIGSTOP)
        processes.kill(supervisor, signal.SIGKILL)
    assert tree.stop(signal.SIGKILL) == -signal.SIGKILL


class Caster:
    """A client that knows which of its casts were acknowledged."""

    def __init__(self, tree):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(tree.socket))
        self.socket.settimeout(DEADLINE)
        self._answers = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._answers.close()
        self.socket.close()

    def send(self, body, is_cast=True, id=1, name=b"p"):
        payload = struct.pack("<QBHH", id, 0, len(name), 0) + name + body.encode()
        self.socket.sendall(frame(payload, CAST if is_cast else CALL))
        return self

    def answer(self):
        """The next one's fault, body and id. Raises ConnectionError once Coppice has gone."""
        while len(header := self._answers.read(6)) == 6:
            size, _, kind = struct.unpack("<IBB", header)
            payload = self._answers.read(size)
            if len(payload) == size and kind != NOTICE:
                id, fault = struct.unpack_from("<QB", payload)
                return fault, payload[13:].decode(), id
        raise ConnectionError
