"""The coppice program: its command line, lock, signals and terminal, and those above it."""

import fcntl
import os
import signal
import socket
import subprocess
import termios

import pytest
from harness import DEADLINE, descendants, kill, wait_for
from watch.processes import children

WORKER = "[worker:a]\ncommand = dummy\nready = notify\n"
STUBBORN = "[worker:a]\ncommand = dummy ignore-stop\nready = notify\nstop_timeout = 1h\n"


def test_help_version_and_misuse(tree):
    assert "--socket" in tree.run("coppice", "--help").stdout
    assert tree.run("coppice", "--version").stdout.startswith("coppice ")
    assert "--help" in tree.run("coppice", "--sokcet", code=2).stderr
    assert "expected one file" in tree.run("coppice", "a.ini", "b.ini", code=2).stderr
    assert "create coppice.ini" in tree.run("coppice", code=2).stderr
    assert "`coppicectl`" in tree.run("coppice", "status", code=2).stderr
    assert "`coppicectl`" in tree.run("coppice", "restart", "web", code=2).stderr
    assert "`coppicectl`" not in tree.run("coppice", "app.ini", code=2).stderr


def test_a_second_coppice_is_refused_on_the_same_file_or_socket(tree):
    tree.up(WORKER)
    (tree.dir / "alias.ini").symlink_to(tree.config)
    tree.write("other.ini", WORKER)
    tree.socket.unlink()
    for arguments in ("alias.ini", "--socket", "other.sock"), ("other.ini",):
        refusal = tree.run("coppice", *arguments, code=2).stderr
        assert f"another coppice (pid {tree.process.pid})" in refusal
    assert tree.events() == ["start a"]


def test_with_nowhere_to_write_it_runs_without_a_socket_and_still_locks(tree):
    del tree.env["COPPICE_SOCKET"]
    tree.env["COPPICE_RUNTIME_DIR"] = "/proc/nowhere"
    tree.launch(WORKER).wait_event("ready a")
    tree.wait_output("without a control socket")
    assert "already running" in tree.run("coppice", code=2).stderr


def test_a_second_sigint_kills_but_one_sent_to_both_processes_does_not(tree):
    tree.up(STUBBORN)
    kill(tree.process.pid, signal.SIGINT)
    kill(tree.supervisor(), signal.SIGINT)
    tree.wait_event("stop a")
    tree.tell("a", "note=alive")
    tree.wait_event("alive a")
    tree.wait_keeper().stop(signal.SIGINT)
    assert "exit a" not in tree.events("exit")


def test_sighup_reloads_and_sigusr1_reopens(tree):
    tree.up(WORKER + "log = a.log\n")
    tree.write(tree.config, WORKER + "log = a.log\n[worker:b]\ncommand = dummy\n")
    kill(tree.process.pid, signal.SIGHUP)
    tree.wait_event("start b")
    tree.tell("a", "say=before")
    wait_for(lambda: "before" in tree.read("a.log"))
    (tree.dir / "a.log").rename(tree.dir / "old.log")
    kill(tree.process.pid, signal.SIGUSR1)
    wait_for(lambda: tree.tell("a", "say=after") or "after" in tree.read("a.log"))
    assert tree.events() == ["start a", "start b"]


def start_on_terminal(tree, ini, *argv):
    terminal, device = os.openpty()
    tree.up(
        ini,
        argv=argv,
        stdin=device,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.close(device)
    return terminal


@pytest.mark.parametrize("argv", [["coppice"], ["sh", "-c", "coppice; true"]])
def test_losing_the_terminal_stops_the_tree(tree, argv):
    os.close(start_on_terminal(tree, WORKER, *argv))
    tree.wait_event("exit a")
    tree.wait_exit()


def test_under_nohup_it_outlives_its_terminal_and_still_reloads(tree):
    os.close(start_on_terminal(tree, WORKER, "sh", "-c", "trap '' HUP; exec coppice"))
    tree.write(tree.config, WORKER + "[worker:b]\ncommand = dummy\n")
    # Each from a session of its own, as a later login would send it.
    hangup = ["sh", "-c", f"kill -HUP {tree.process.pid}"]
    wait_for(lambda: tree.run(*hangup) and "start b" in tree.events(), "the reload")
    assert "stop a" not in tree.events()


def test_ctrl_z_leaves_it_running(tree):
    terminal = start_on_terminal(tree, WORKER, "coppice")
    os.write(terminal, b"\x1a")
    tree.wait_output("cannot be suspended")
    assert tree.stop() == 0
    os.close(terminal)


def test_it_reports_to_the_supervisor_above_from_the_pid_that_was_started(tree):
    def next_message(skipping="WATCHDOG=1"):
        while True:
            text, extras, _, _ = above.recvmsg(256, socket.CMSG_SPACE(12))
            assert memoryview(extras[0][2]).cast("i")[0] == tree.process.pid
            if text.decode() != skipping:
                return text.decode()

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as above:
        above.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        above.settimeout(DEADLINE)
        above.bind(str(tree.dir / "above"))
        tree.env.update(NOTIFY_SOCKET=str(tree.dir / "above"), WATCHDOG_USEC="150000")
        tree.start("[worker:a]\ncommand = dummy await=go\nready = notify\n")
        assert [next_message(None) for _ in range(3)] == ["WATCHDOG=1"] * 3
        tree.write("go", "")
        assert next_message() == "READY=1"

        for text in WORKER, "[wroker:a]":
            tree.write(tree.config, text)
            kill(tree.process.pid, signal.SIGHUP)
            assert next_message().startswith("RELOADING=1\nMONOTONIC_USEC=")
            assert next_message() == "READY=1"
        kill(tree.process.pid, signal.SIGTERM)
        assert next_message() == "STOPPING=1"
    assert tree.wait_exit() == 0


def as_pid_1(*flags):
    command = ["unshare", "--pid", "--fork", "--kill-child", *flags]
    if os.geteuid() != 0:
        command.append("--map-current-user")
    if subprocess.run([*command, "true"], capture_output=True).returncode != 0:
        pytest.skip("no PID namespace can be made here")
    return [*command, "coppice"]


def test_as_pid_1_it_reaps_orphans_and_obeys_sigterm(tree):
    script = "for i in 1 2 3 4 5; do (setsid true &); done; exec dummy daemon"
    tree.up(f"[worker:a]\nshell = {script}\nready = notify", argv=as_pid_1("--mount-proc"))
    (init,) = children(tree.process.pid)
    assert tree.read(f"/proc/{init}/status").split("NSpid:")[1].split("\n")[0].endswith("\t1")
    # Zombies are children too; only the supervisor, the worker and its daemon may remain.
    wait_for(lambda: len(children(init)) == 3, "the orphans to be reaped")
    kill(init, signal.SIGTERM)
    assert tree.wait_exit() == 0
    assert tree.events("stop") == ["stop a", "stop a/daemon"]


def test_as_pid_1_it_passes_on_a_critical_workers_status(tree):
    ini = "[worker:a]\ncommand = dummy exit=42\ncritical = true"
    tree.launch(ini, argv=as_pid_1("--mount-proc"))
    assert tree.wait_exit() == 42


def test_with_the_proc_of_another_namespace_it_warns_and_uses_process_groups(tree):
    # The leak check cannot work without /proc either.
    tree.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    tree.up("[worker:a]\ncommand = dummy child\nready = notify", argv=as_pid_1())
    (init,) = children(tree.process.pid)
    tree.wait_output("mount /proc")
    tree.ctl("stop", "a")
    wait_for(lambda: len(descendants(init)) == 1, "the child to end")
    kill(init, signal.SIGTERM)
    assert tree.wait_exit() == 0
