"""A WSGI application that answers with the greeting in redis."""

import os
import socket
from collections.abc import Callable


def greeting() -> bytes:
    """Empty if redis has none."""
    with socket.socket(socket.AF_UNIX) as redis:
        redis.connect(os.path.join(os.environ["RUN_DIR"], "redis.sock"))
        redis.sendall(b"GET greeting\r\n")
        with redis.makefile("rb") as reply:
            length = int(reply.readline()[1:])
            return reply.read(max(length, 0))


def application(
    _environ: dict[str, object], start_response: Callable[[str, list[tuple[str, str]]], object]
) -> list[bytes]:
    text = greeting()
    status = "200 OK" if text else "503 Service Unavailable"
    start_response(status, [("Content-Type", "text/plain")])
    return [text or b"redis has no greeting", b"\n"]
