"""A raw client of the control socket, for tests that need to see or break the protocol."""

import json
import socket
import struct

from . import DEADLINE

REQUEST, ITEM, RESULT = 1, 2, 3


def frame(payload, kind=REQUEST, version=1):
    if not isinstance(payload, bytes):
        payload = json.dumps(payload).encode()
    return struct.pack("<IBB", len(payload), version, kind) + payload


class Client:
    def __init__(self, tree):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(tree.socket))
        self.socket.settimeout(DEADLINE)
        self._replies = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._replies.close()
        self.socket.close()

    def daemon_pid(self):
        """The process that serves the socket, which is not the one that was started."""
        credentials = self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return struct.unpack("3i", credentials)[0]

    def send(self, verb, *names, **fields):
        self.socket.sendall(frame(dict(verb=verb, names=names, **fields)))
        return self

    def receive(self):
        """The next frame's type and object, or None once the daemon has hung up."""
        try:
            header = self._replies.read(6)
        except ConnectionResetError:
            return None
        if not header:
            return None
        size, _, kind = struct.unpack("<IBB", header)
        return kind, json.loads(self._replies.read(size))

    def item(self):
        kind, value = self.receive()
        assert kind == ITEM, value
        return value

    def answer(self):
        """The remaining items, and the result."""
        items = []
        while (reply := self.receive())[0] == ITEM:
            items.append(reply[1])
        return items, reply[1]
