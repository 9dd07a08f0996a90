"""Shared by the tests of logs."""

import contextlib
import os
import socket
import struct


def numbered(name, last):
    """What `dummy count=LAST` prints."""
    return [f"{name} {number}" for number in range(1, last + 1)]


def job(tree, keys, **options):
    """Runs one critical worker to its end."""
    tree.write(tree.config, "[worker:job]\ncritical = true\n" + "\n".join(keys) + "\n")
    return tree.run("coppice", **options)


def read_to_end(fd):
    data = b""
    with contextlib.suppress(OSError):  # a terminal ends with EIO
        while block := os.read(fd, 65536):
            data += block
    os.close(fd)
    return data.decode()


def supervisor_pid(tree):
    """The process that runs the loop, which is not the keeper above it."""
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(tree.socket))
        return struct.unpack("3i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
