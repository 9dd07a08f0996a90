"""`coppice -d`, `--log` and `--pid-file`."""

import contextlib
import json
import os
import signal
import socket

import pytest
from harness import alive, kill, needs_root, processes, wait_for

SERVER = """
    [supervisor]
    state_dir = state
    [worker:a]
    command = dummy
    ready = notify
"""


@pytest.fixture
def detach(tree):
    """Runs `coppice -d`. Its output is read to the end, so nothing may hold on to it."""

    def run(ini, *options, code=0):
        tree.write(tree.config, ini)
        return tree.run("coppice", "-d", "--pid-file", "pid", *options, code=code)

    yield run
    if tree.read("pid"):
        end(tree)


def keeper(tree):
    return int(tree.read("pid"))


def end(tree):
    pid = keeper(tree)
    kill(pid, signal.SIGTERM)
    wait_for(lambda: not alive(pid), "the keeper to exit")
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, 0)


def crash(tree):
    old = processes.supervisor_of(keeper(tree))
    kill(old)
    wait_for(lambda: not alive(old), "the supervisor to die")
    tree.status()


def test_it_returns_once_the_tree_is_ready(tree, detach):
    result = detach(SERVER + "    [worker:slow]\n    command = dummy\n    ready = delay:300ms\n")
    assert (result.stdout, result.stderr) == ("", "")
    assert tree.states() == {"a": "running", "slow": "running"}
    pid = keeper(tree)
    assert int(tree.ctl("pid").stdout) == pid == os.getsid(pid)
    wait_for(lambda: "coppice: a is ready" in tree.read("state/coppice.log"), "the log")
    end(tree)
    assert not (tree.dir / "pid").exists()
    assert tree.read("state/coppice.log").endswith("coppice: the tree has stopped\n")


REFUSED = "refusing pidfd_send_signal coppice -d --log log --pid-file pid"


@pytest.mark.parametrize(
    "ini, count",
    [
        ("[program:a]\ncommand = dummy\nautostrat = true\n", 2),
        ("[supervisor]\nlog_format = json\n[worker:a]\ncommand = dummy\n", 1),
    ],
)
def test_warnings_of_the_start_reach_both_the_caller_and_the_log(tree, detach, ini, count):
    tree.write(tree.config, ini)
    said = tree.run(*REFUSED.split()).stderr
    assert "refuses pidfd_send_signal" in said and said.count("warning: ") == count
    assert tree.read("log").startswith(said) and tree.read("log").count("refuses") == 1


def test_a_log_that_is_stderr_too_has_each_warning_once(tree, detach):
    tree.write(tree.config, SERVER)
    tree.run("sh", "-c", f"{REFUSED} 2>>log")
    assert tree.read("log").count("refuses pidfd_send_signal") == 1


def test_a_bad_config_is_told_to_the_caller(tree, detach):
    result = detach("[worker:a]\ncomand = dummy\n", code=1)
    assert "coppice.ini:2" in result.stderr
    assert not (tree.dir / "pid").exists()


def test_a_second_one_is_refused_and_leaves_the_pid_file(tree, detach):
    detach(SERVER)
    first = keeper(tree)
    assert f"another coppice (pid {first})" in detach(SERVER, code=1).stderr
    assert keeper(tree) == first


def test_an_address_in_use_is_told_to_the_caller(tree, detach):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = detach(f"[worker:a]\ncommand = dummy\nlisten = tcp:{port}\n", code=1)
    assert str(port) in result.stderr and "in use" in result.stderr
    assert not (tree.dir / "pid").exists()


@pytest.mark.parametrize("ready", ["spawn", "notify"])
def test_a_worker_that_keeps_crashing_is_the_cause(tree, detach, ready):
    result = detach(f"[worker:a]\nshell = echo no such table; exit 3\nready = {ready}\n", code=1)
    assert "a exited with code 3" in result.stderr
    assert "a | no such table" in result.stderr
    assert f"runs on as pid {keeper(tree)}" in result.stderr


def test_a_tree_that_ends_during_its_boot_is_gone_on_return(tree, detach):
    result = detach("[worker:a]\nshell = echo no disk; exit 3\ncritical = true\n", code=1)
    assert "a exited with code 3" in result.stderr and "a | no disk" in result.stderr
    assert not (tree.dir / "pid").exists()


def test_jobs_that_all_succeed_are_no_failure(tree, detach):
    detach("[supervisor]\nexit_when_done = true\n[worker:a]\ncommand = true\nready = exit\n")
    wait_for(lambda: not (tree.dir / "pid").exists(), "the end")


@pytest.mark.parametrize("option", ["--log", "--pid-file"])
def test_a_file_that_cannot_be_written_starts_nothing(tree, detach, option):
    assert "cannot write" in detach(SERVER, option, "coppice.ini/x", code=1).stderr
    assert not tree.journal()


@pytest.mark.parametrize("log", ["stdout", "/dev/stderr"])
def test_its_log_is_rotated_and_loses_nothing(tree, detach, log):
    detach(
        f"""
        [supervisor]
        log_max_size = 8KB
        log_keep = 50
        log_format = raw
        [worker:a]
        command = dummy
        ready = notify
        log = {log}
        """,
        "--log",
        "logs/all.log",
    )

    def counted():
        names = [f"logs/all.log.{number}" for number in range(50, 0, -1)] + ["logs/all.log"]
        lines = "".join(map(tree.read, names)).splitlines()
        return [line for line in lines if line.startswith("a ")]

    expected = []
    for change in (lambda: None, lambda: crash(tree), lambda: tree.ctl("upgrade")):
        change()
        tree.tell("a", "count=3000")
        expected += [f"a {number}" for number in range(1, 3001)]
        wait_for(lambda: counted() == expected, "every line")
    assert all(path.stat().st_size <= 8192 for path in (tree.dir / "logs").iterdir())
    current = str(tree.dir / "logs/all.log")
    wait_for(lambda: os.readlink(f"/proc/{keeper(tree)}/fd/2") == current, "the keeper to follow")


def test_the_options_work_in_the_foreground(tree):
    tree.up(SERVER, argv=("coppice", "--log", "out", "--pid-file", "pid"))
    assert keeper(tree) == tree.process.pid
    assert tree.stop() == 0
    assert "a is ready" in tree.read("out") and not tree.output()
    assert not (tree.dir / "pid").exists()


@needs_root
def test_pid_1_stays_in_the_foreground(tree):
    tree.write(tree.config, SERVER)
    result = tree.run("unshare", "--pid", "--fork", "--mount-proc", "coppice", "-d", code=1)
    assert "as PID 1" in result.stderr


def test_json_covers_its_own_messages_and_those_of_the_keeper(tree):
    tree.up("[supervisor]\nlog_format = json\n[worker:a]\ncommand = dummy count=1\n")
    for _ in range(20):
        if "in a row" not in tree.output():
            tree.crash()
    tree.wait_output("in a row")
    assert tree.stop() == 0
    records = [json.loads(line) for line in tree.output().splitlines()]
    assert records[-1].pop("time").endswith("Z")
    assert records[-1] == {"name": "coppice", "message": "the tree has stopped"}


def test_a_reload_switches_its_own_messages(tree):
    tree.up("[worker:a]\ncommand = dummy\n")
    tree.write(tree.config, "[supervisor]\nlog_format = json\n[worker:a]\ncommand = dummy\n")
    tree.ctl("reload")
    tree.stop()
    assert json.loads(tree.output().splitlines()[-1])["message"] == "the tree has stopped"


def test_a_line_that_is_a_json_object_stays_one(tree):
    exact = '{"name":"db","id":123456789012345678901234567890,"ratio":1.10}'
    others = ['{"cut":', '{"a":1} tail', "[1]", '{"a":1}{"b":2}', "7"]
    tree.write("lines", "\n".join([exact + "\r", *others, ""]).encode())
    ini = "[worker:a]\ncommand = cat lines\ncritical = true\nlog = out\nlog_format = json\n"
    tree.write(tree.config, ini)
    tree.run("coppice")
    lines = tree.read("out").splitlines()
    assert lines[0].endswith(f'"name":"a","stream":"stdout","message":{exact}}}')
    assert [json.loads(line)["message"] for line in lines[1:]] == others


def test_logs_reads_on_into_its_log_even_when_it_is_down(tree, detach):
    detach(SERVER)
    tree.tell("a", "count=30000")
    expected = "".join(f"a {number}\n" for number in range(1, 30001))
    wait_for(lambda: tree.ctl("logs", "-n", "all", "a").stdout == expected, "every line")
    end(tree)
    assert tree.ctl("-c", tree.config, "logs", "-n", "all", "a").stdout == expected
