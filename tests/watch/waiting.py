"""Waiting for a condition, and finding a port to wait on."""

import socket
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Only a failing test waits this long, so it is generous enough for a loaded machine.
DEADLINE = 30.0

_reserved_ports: list[socket.socket] = []


def wait_for(condition: Callable[[], T], what: str = "a condition", timeout: float = DEADLINE) -> T:
    """Calls `condition` until it gives something true, and returns that."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return result


def free_port() -> int:
    """A loopback port for a server that sets SO_REUSEADDR, as nearly all do.

    It stays bound here, without listening, so that no test running alongside is given it too.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _reserved_ports.append(holder)
    return int(holder.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
