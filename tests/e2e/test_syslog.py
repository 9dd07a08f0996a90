"""`log = syslog` and `log_syslog`, against a socket in the test's own directory."""

import json
import socket

import pytest
from harness import DEADLINE, wait_for
from log_tools import numbered

ONE = "[worker:a]\ncommand = dummy\nready = notify\nlog = syslog\n"


class Syslog:
    def __init__(self, tree):
        self.path = tree.dir / "log.sock"
        self.socket = None
        tree.env["COPPICE_SYSLOG_SOCKET"] = str(self.path)

    def start(self, kind=socket.SOCK_DGRAM):
        self.stop()
        self.path.unlink(missing_ok=True)
        self.socket = socket.socket(socket.AF_UNIX, kind)
        self.socket.settimeout(DEADLINE)
        self.socket.bind(str(self.path))

    def stop(self):
        if self.socket:
            self.socket.close()

    def take(self, count):
        return [self.socket.recv(1 << 16).decode() for _ in range(count)]


@pytest.fixture
def syslog(tree):
    made = Syslog(tree)
    yield made
    made.stop()


def messages(name, last):
    return [f"<30>{name}: {line}" for line in numbered(name, last)]


def test_each_line_is_one_message(tree, syslog):
    syslog.start()
    tree.write("lines", ("one\n\n<0>x: y\0z\n" + "é" * 5000 + "\nlast").encode())
    tree.launch("[worker:a]\ncommand = cat lines\ncritical = true\nlog = syslog\n")
    lines = ["one", "", "<0>x: y z", "é" * 3900, "é" * 1100, "last"]
    assert syslog.take(6) == [f"<30>a: {line}" for line in lines]
    assert tree.wait_exit() == 0
    assert not (tree.dir / "syslog").exists()


def test_a_file_of_that_name_needs_a_path(tree, syslog):
    tree.write(tree.config, "[worker:a]\ncommand = echo hi\ncritical = true\nlog = ./syslog\n")
    tree.run("coppice")
    assert tree.read("syslog") == "hi\n"


def test_a_message_may_be_json(tree, syslog):
    syslog.start()
    tree.up(ONE + "log_format = json\n").tell("a", "count=1")
    assert json.loads(syslog.take(1)[0].removeprefix("<30>a: "))["message"] == "a 1"


def test_a_stream_socket_will_do(tree, syslog):
    syslog.start(socket.SOCK_STREAM)
    syslog.socket.listen()
    tree.up(ONE).tell("a", "count=2")
    with syslog.socket.accept()[0] as connection, connection.makefile() as lines:
        assert [lines.readline(), lines.readline()] == ["<30>a: a 1\n", "<30>a: a 2\n"]


def test_while_it_is_absent_lines_go_to_stderr(tree, syslog):
    tree.up(ONE).tell("a", "count=1")
    tree.wait_output("\na: a 1\n")
    tree.wait_output(f"cannot write to {syslog.path}")
    for _ in range(2):  # and a restart between two lines costs none
        syslog.start()
        tree.tell("a", "count=2")
        assert syslog.take(2) == messages("a", 2)
    syslog.stop()
    tree.tell("a", "count=3")
    tree.wait_output("\na: a 3\n")
    assert tree.output().count("\na: a 1\n") == 2


@pytest.mark.parametrize("keys", ["", "log = out\nlog_syslog = both\n"])
def test_a_slow_one_holds_up_the_worker_and_loses_nothing(tree, syslog, keys):
    syslog.start()
    tree.up(ONE.replace("log = syslog\n", keys) if keys else ONE).tell("a", "count=40000")
    wait_for(lambda: tree.status()["a"]["log_waiting"], "the worker to wait")
    tree.ctl("upgrade")
    assert syslog.take(40000) == messages("a", 40000)
    if keys:
        wait_for(lambda: tree.read("out").splitlines() == numbered("a", 40000), "the file")
    tree.crash().tell("a", "count=1")
    assert syslog.take(1) == messages("a", 1)


def test_under_drop_the_loss_is_counted(tree, syslog):
    syslog.start()
    tree.up(ONE + "log_overflow = drop\n").tell("a", "count=400000")
    wait_for(lambda: tree.status()["a"]["log_dropped_lines"], "dropped lines")
    syslog.stop()


def test_one_stream_is_copied(tree, syslog):
    syslog.start()
    shell = "shell = echo out; echo err >&2\ncritical = true\n"
    tree.launch(f"[worker:a]\n{shell}log = file\nlog_syslog = stderr\n")
    assert tree.wait_exit() == 0
    assert syslog.take(1) == ["<30>a: err"]
    assert sorted(tree.read("file").split()) == ["err", "out"]


def test_supervisords_keys_work(tree, syslog):
    syslog.start()
    tree.write(
        "s.conf",
        """
        [supervisord]
        [program:a]
        command = sh -c "echo out; echo err >&2; exec sleep 60"
        stdout_logfile = a.log
        stdout_syslog = true
        stderr_logfile = syslog
        """,
    )
    assert "syslog" not in tree.run("coppice", "check", "s.conf").stderr
    tree.launch(argv=("coppice", "s.conf"))
    assert sorted(syslog.take(2)) == ["<30>a: err", "<30>a: out"]
    wait_for(lambda: tree.read("a.log") == "out\n", "the file")
