"""Deploys under load lose nothing. Each replacement takes over a second, so the loads are light."""

import re
import signal

import pytest
from harness import DEADLINE, free_port, wait_for
from pools import pool

DEPLOYS = 5
LOAD_SECONDS = 110

# Leaves a file to show which master, and which version, has served a request.
APP = """
    import os, time

    def app(environ, respond):
        open(f"served-{os.getppid()}-{os.environ['VERSION']}", "w").close()
        time.sleep(0.02)
        respond("200 OK", [("Content-Length", "2")])
        return [b"ok"]
"""

# Takes 2 s to get ready. SIGTERM is held back while it has a request.
SLOW_STARTER = """
    import os, select, signal, socket, time
    time.sleep(2)
    server = socket.socket(fileno=3)
    server.setblocking(False)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
        notify.sendto(b"READY=1", os.environ["NOTIFY_SOCKET"].replace("@", "\\0", 1))
    while select.select([server], [], []):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        try:
            with server.accept()[0] as client:
                client.recv(4096)
                open(f"served-{os.getpid()}", "w").close()
                time.sleep(0.02)
                client.sendall(b"HTTP/1.0 200 OK\\r\\nContent-Length: 0\\r\\n\\r\\n")
        except (BlockingIOError, ConnectionError):
            pass
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
"""


class Wrk:
    """Keeps four requests open at all times."""

    def __init__(self, tree, port):
        self.tree = tree
        options = f"-t1 -c4 -d{LOAD_SECONDS}s --timeout {LOAD_SECONDS}s".split()
        with open(tree.dir / "wrk.out", "w") as output:
            self.process = tree.spawn("wrk", *options, f"http://127.0.0.1:{port}/", stdout=output)

    def wait_served(self, *who):
        mark = self.tree.dir / "-".join(map(str, ["served", *who]))
        wait_for(mark.exists, f"a request to reach {who}")

    def assert_none_failed(self):
        assert self.process.poll() is None, "the load ended before the deploys"
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(DEADLINE) == 0
        report = self.tree.read("wrk.out")
        assert int(re.search(r"(\d+) requests in", report)[1]) > 0
        assert "Socket errors" not in report and "Non-2xx" not in report, report


def deploy(tree, how, name, version):
    """Has `name` run with this VERSION, which a restart and a reload both find in version.env."""
    tree.write("version.env", f"VERSION={version if how == 'reload' else 0}\n")
    if how == "reload":
        assert tree.ctl("reload").stdout == f"roll    {name} (env)\nreloaded\n"
    else:
        tree.ctl("restart", "--rolling", name)


@pytest.mark.parametrize("how", ["rolling", "reload"])
def test_gunicorn_fails_no_request(tree, how):
    port = free_port()
    tree.write("app.py", APP)
    tree.write("version.env", "VERSION=0\n")
    tree.up(f"""
        [worker:web]
        command = gunicorn --workers 2 app:app
        env_file = version.env
        canary = 1s
        listen = tcp:{port}
        ready = notify
    """)
    load = Wrk(tree, port)
    masters = [tree.pid("web")]
    load.wait_served(masters[0], 0)
    for version in range(1, DEPLOYS + 1):
        deploy(tree, how, "web", version)
        masters.append(tree.pid("web"))
        load.wait_served(masters[-1], version if how == "reload" else 0)
    load.assert_none_failed()
    assert len(set(masters)) == DEPLOYS + 1


@pytest.mark.parametrize("how", ["rolling", "reload"])
def test_a_busy_pool_fails_no_message(tree, how):
    tree.write("version.env", "VERSION=0\n")
    slow_echo = "perl -pe 'select undef, undef, undef, 0.01'"
    tree.up(pool(command=slow_echo, size=2, window=2, mailbox=8, min_uptime="100ms", env_file="version.env"))
    # Long lines keep the backlog short, and the pipe keeps the mailboxes full.
    feed = "n=0; while [ ! -e enough ]; do n=$((n + 1)); printf '%04000d\\n' $n; done"
    script = f"({feed}) | tee sent | coppicectl map p >replies"
    flood = tree.spawn("timeout", LOAD_SECONDS, "sh", "-c", script)
    wait_for(lambda: tree.read("replies"), "the first reply")
    pids = set(tree.ctl("pid", "p").stdout.split())
    for version in range(1, DEPLOYS + 1):
        deploy(tree, how, "p", version)
        pids.update(tree.ctl("pid", "p").stdout.split())
    tree.write("enough", "")
    assert flood.wait() == 0
    replies, sent = (list(map(int, tree.read(name).splitlines())) for name in ("replies", "sent"))
    assert replies == sent
    assert len(pids) == 2 * (DEPLOYS + 1)


def test_a_roll_of_workers_that_take_two_seconds_to_get_ready_fails_no_request(tree):
    port = free_port()
    tree.write("slow.py", SLOW_STARTER)
    tree.up(f"""
        [pool:web]
        command = /usr/bin/python3 -S slow.py
        size = 2
        canary = 1s
        listen = tcp:{port}
        ready = notify
    """)
    load = Wrk(tree, port)
    old = tree.ctl("pid", "web").stdout.split()
    for pid in old:
        load.wait_served(pid)
    tree.ctl("restart", "--rolling", "web")
    new = tree.ctl("pid", "web").stdout.split()
    for pid in new:
        load.wait_served(pid)
    load.assert_none_failed()
    assert len({*old, *new}) == 4
