"""etc/server/, with the real PostgreSQL and nginx, as PID 1 and in the background."""

import contextlib
import http.client
import os
import pwd
import shutil
import signal
import subprocess
import time
from datetime import datetime
from pathlib import Path

import pytest
from harness import BUILD, ROOT, alive, descendants, free_port, kill, needs_root, processes, wait_for

PG_BIN = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)


class Server:
    def __init__(self, tree):
        self.tree = tree
        self.data = tree.dir / "data"
        self.user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        self.as_user = dict(user=self.user.pw_uid) if os.geteuid() == 0 else {}
        self.keeper = None
        tree.share()
        tree.config = shutil.copytree(ROOT / "etc/server", tree.dir / "a checkout") / "coppice.ini"
        self.set_clock("2030-06-01 02:00:00")
        tree.env.update(
            RUN_AS=self.user.pw_name,
            DATA_DIR=str(self.data),
            PORT=str(free_port()),
            PG_BIN=str(PG_BIN),
            TZ="UTC",
        )
        self.psql = [PG_BIN / "psql", "-XAt", "-h", self.data, "postgres"]

    def set_clock(self, when):
        moment = datetime.fromisoformat(when + "+00:00").timestamp()
        self.tree.write("shift.new", str(round(moment - time.time()))).rename(self.tree.dir / "shift")

    def start(self, how):
        tree = self.tree
        library = shutil.copy(BUILD / "tests/fixtures/preload/clock_shift.so", tree.dir)
        env = tree.env | {
            "LD_PRELOAD": library,
            "CLOCK_SHIFT_FILE": str(tree.dir / "shift"),
            "ASAN_OPTIONS": tree.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
        }
        # The clock is Coppice's alone.
        tree.config.write_text(tree.config.read_text().replace("\n[supervisor]\n", "\n[supervisor]\nenv = LD_PRELOAD=\n"))
        if how == "background":
            tree.run("coppice", "-d", "--pid-file", "pid", "--log", "log", tree.config, env=env)
            self.keeper = int(tree.read("pid"))
        else:
            namespace = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
            tree.start(argv=[*namespace, "coppice", tree.config], env=env).settle()
            (self.keeper,) = processes.children(tree.process.pid)
            assert tree.ctl("pid").stdout == "1\n"

    def stop(self):
        if self.keeper:
            kill(self.keeper, signal.SIGTERM)
            wait_for(lambda: not alive(self.keeper), "Coppice to exit")
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self.keeper, 0)
            assert not self.tree.process or self.tree.wait_exit() == 0
        self.keeper = None

    def log(self):
        return self.tree.read("log") + self.tree.output()

    def get(self):
        connection = http.client.HTTPConnection("127.0.0.1", int(self.tree.env["PORT"]), timeout=30)
        with contextlib.closing(connection):
            connection.request("GET", "/")
            return connection.getresponse().read()


@pytest.fixture
def server(tree):
    made = Server(tree)
    yield made
    made.stop()


@pytest.mark.parametrize("how", [pytest.param("as PID 1", marks=needs_root), "background"])
def test_it_serves_reloads_dumps_and_stops_cleanly(tree, server, how):
    if how == "as PID 1" and tree.run("unshare", "--pid", "--fork", "--mount-proc", "true", code=None).returncode:
        pytest.skip("needs a PID namespace")
    server.start(how)
    assert tree.states() == {"db": "running", "nginx": "running", "dump": "idle"}
    assert server.get() == b"Hello from nginx\n"
    master = tree.pid("nginx")
    assert master == int(tree.read("data/nginx.pid"))

    config = server.data / "nginx.conf"
    good = config.read_text()
    config.write_text(good.replace("return", "retrun"))
    assert 'unknown directive "retrun"' in tree.ctl("reload", "nginx", code=1).stderr
    assert 'unknown directive "retrun"' in tree.ctl("why", "nginx").stdout
    assert server.get() == b"Hello from nginx\n"
    config.write_text(good.replace("Hello", "Goodbye"))
    tree.ctl("reload", "nginx")
    wait_for(lambda: server.get() == b"Goodbye from nginx\n", "the new config")
    assert tree.pid("nginx") == master

    client = tree.spawn(*server.psql, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **server.as_user)
    client.stdin.write("create table orders as select 'one crate' as item;\n")
    client.stdin.flush()
    assert client.stdout.readline() == "SELECT 1\n"

    assert not (server.data / "dump.sql").exists()
    server.set_clock("2030-06-01 02:29:59")
    tree.ctl("reload", "db")  # Linux knows nothing of that step, so a command wakes the supervisor.
    wait_for(lambda: "one crate" in tree.read("data/dump.sql"), "the dump")

    server.stop()
    assert client.poll() is None
    client.communicate()
    assert "db: its stop_command succeeded" in server.log()
    assert "database system is shut down" in server.log()
    assert "SIGKILL" not in server.log()
    assert descendants() == []
