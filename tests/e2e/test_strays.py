"""`status` shows an orphan that belongs to no worker that Coppice knows of."""

import json
import sys

from harness import alive, kill, wait_for

# An orphan with no mark and a session of its own. If it is quiet, it has no pipe either.
ESCAPE = """
    import os, resource, sys
    if not os.fork():
        resource.setrlimit(10, (resource.getrlimit(10)[1],) * 2)  # RLIMIT_LOCKS
        os.setsid()
        if sys.argv[1] == "quiet":
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            os.dup2(1, 2)
        if pid := os.fork():
            with open(sys.argv[1], "w") as file:
                file.write(str(pid))
            os._exit(0)
        os.execvp("sleep", ["sleep", "120"])
    os.wait()
    os.execvp("dummy", ["dummy"])
"""


def orphans(tree):
    return json.loads(tree.ctl("status", "--json").stdout)["orphans"]


def test_status_shows_only_the_orphan_that_it_cannot_place(tree):
    tree.write("escape.py", ESCAPE)
    tree.up(f"""
        [worker:marked]
        command = dummy daemon
        ready = notify

        [worker:loud]
        command = {sys.executable} escape.py loud
        ready = notify

        [worker:quiet]
        command = {sys.executable} escape.py quiet
        ready = notify
    """)
    stray = int(tree.read("quiet"))
    wait_for(lambda: orphans(tree) == [{"pid": stray, "name": "sleep"}], "the orphan to show")
    assert f"sleep (pid {stray}) is an orphan of no known worker" in tree.ctl("status").stdout
    kill(stray)
    wait_for(lambda: not alive(stray), "it to end")
    assert orphans(tree) == []
