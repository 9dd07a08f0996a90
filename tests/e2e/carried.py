"""What the tests of messages across upgrades and crashes share."""

import socket
import sys

from harness import DEADLINE
from library_workers import example
from pools import pool

# Each gives a message back, once any file that it names after "wait=" exists.
ECHO = """\
import json, os, sys, time

def work(text):
    with open("ran", "a") as ran:
        ran.write(text + "\\n")
    while "wait=" in text and not os.path.exists(text.split("wait=")[1]):
        time.sleep(0.002)
    return text

if __name__ == "__main__":
    for line in sys.stdin:
        line = line.rstrip("\\n")
        if sys.argv[1] == "json":
            request = json.loads(line)
            print(json.dumps({"id": request["id"], "body": work(request["body"])}))
        elif sys.argv[1] == "tagged":
            tag, text = line.split("\\t", 1)
            print(f"{tag}\\t{work(text)}")
        else:
            print(work(line))
"""
WAITING = ["lines", "tagged", "json", "function"]
PROTOCOLS = [*WAITING, "library"]


def echoes(tree, protocol, name="p", **keys):
    """A pool's section. All but libcoppice's note each message in the file `ran`."""
    tree.write("echo.py", ECHO)
    if protocol == "function":
        return pool(name, function="echo.py:work", **keys)
    if protocol == "library":
        return pool(name, command=example("echo"), protocol=protocol, ready="notify", **keys)
    return pool(name, command=f"{sys.executable} echo.py {protocol}", protocol=protocol, **keys)


def pids(tree):
    return {name: row["pid"] for name, row in tree.status().items() if row.get("pid")}


class Served:
    """A connection to the address `unix:NAME.sock`."""

    def __init__(self, tree, name="p"):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(tree.dir / f"{name}.sock"))
        self.socket.settimeout(DEADLINE)
        self._replies = self.socket.makefile()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._replies.close()
        self.socket.close()

    def send(self, text):
        self.socket.sendall(text.encode())

    def reply(self):
        line = self._replies.readline()
        if not line.endswith("\n"):
            raise ConnectionError
        return line[:-1]
