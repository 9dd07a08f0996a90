#!/usr/bin/env python3
"""For `ready = notify`: it takes a moment to get ready, then says so as it would to systemd."""

import os
import signal
import socket
import time


def notify(message: str) -> None:
    address = os.environ["NOTIFY_SOCKET"]
    if address.startswith("@"):
        address = "\0" + address[1:]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(message.encode(), address)


print("warming up", flush=True)
time.sleep(0.3)
print("warm", flush=True)
notify("READY=1")
signal.pause()
