"""What a worker starts with, and what is said when it cannot start."""

import contextlib
import os
import pwd
import resource
import signal
from pathlib import Path

import pytest
from harness import alive, environment, needs_root, wait_for


def proc(pid, name):
    return Path(f"/proc/{pid}/{name}")


def status_field(pid, field):
    lines = proc(pid, "status").read_text().splitlines()
    return dict(line.split(":", 1) for line in lines)[field].strip()


def sleeper(tree, name="a"):
    """The pid of a worker that runs `sleep`, once it has got as far as sleeping."""
    pid = tree.pid(name)
    wait_for(lambda: status_field(pid, "State").startswith("S"), "the worker to sleep")
    return pid


def test_a_worker_starts_clean_however_coppice_was_started(tree):
    def spoil():
        for number in signal.SIGINT, signal.SIGCHLD, signal.SIGPIPE, signal.SIGALRM:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGWINCH])
        resource.setrlimit(resource.RLIMIT_NOFILE, (300, 900))
        os.close(0)

    tree.env.update(NOTIFY_SOCKET=str(tree.dir / "none"), LISTEN_FDS="1", WATCHDOG_PID="7")
    with open(os.devnull) as stray:
        tree.up("[worker:a]\ncommand = sleep 60", preexec_fn=spoil, pass_fds=[stray.fileno()])
    pid = sleeper(tree)

    assert int(status_field(pid, "SigIgn"), 16) == int(status_field(pid, "SigBlk"), 16) == 0
    wait_for(lambda: sorted(os.listdir(proc(pid, "fd"))) == ["0", "1", "2"], "three descriptors")
    assert os.readlink(proc(pid, "fd/0")) == "/dev/null"
    assert os.getsid(pid) == os.getpgid(pid) == pid
    assert resource.prlimit(pid, resource.RLIMIT_NOFILE) == (300, 900)
    assert resource.prlimit(int(status_field(pid, "PPid")), resource.RLIMIT_NOFILE) == (900, 900)
    variables = environment(pid)
    assert not [name for name in variables if name.startswith(("NOTIFY_", "LISTEN_", "WATCHDOG_"))]
    assert (variables["COPPICE_NAME"], variables["COPPICE_SOCKET"]) == ("a", str(tree.socket))


def test_directory_umask_limits_priority_and_affinity(tree):
    cpu = max(os.sched_getaffinity(0))
    (tree.dir / "sub").mkdir()
    tree.up(f"""
        [worker:a]
        command = sleep 60
        directory = sub
        umask = 027
        limit_nofile = 123
        limit_core = 0
        nice = 19
        cpus = {cpu}
    """)
    pid = sleeper(tree)
    assert os.readlink(proc(pid, "cwd")) == str(tree.dir / "sub")
    assert status_field(pid, "Umask") == "0027"
    assert resource.prlimit(pid, resource.RLIMIT_NOFILE) == (123, 123)
    assert resource.prlimit(pid, resource.RLIMIT_CORE) == (0, 0)
    assert os.getpriority(os.PRIO_PROCESS, pid) == 19
    assert os.sched_getaffinity(pid) == {cpu}


def test_a_program_is_sought_in_the_workers_own_path(tree):
    tree.write("first/tool", "not executable")
    tree.write("second/tool", "#!/bin/sh\necho found it\n", mode=0o755)
    tree.up(f"[worker:a]\ncommand = tool\nenv = PATH={tree.dir}/first:second\nready = exit")
    tree.wait_output("found it")


def test_each_failure_to_start_names_its_cause(tree):
    tree.write("plain", "#!/bin/sh\n")
    tree.write("lost", "#!/no/such/python -u\n", mode=0o755)
    tree.write("windows", b"#!/bin/sh\r\n", mode=0o755)
    tree.write("bare", "echo hello\n", mode=0o755)
    cases = {
        "command = no-such-program": "not found in PATH; install it",
        "command = lost": "write ./lost",
        "command = ./missing": f"no such file in {tree.dir}",
        "command = ./plain": "chmod +x",
        "command = /tmp": "it is a directory",
        "command = ./lost": "interpreter /no/such/python does not exist",
        "command = ./windows": "carriage return",
        "command = ./bare": "must begin with a #! line",
        "command = true\ndirectory = gone": f"cannot enter directory {tree.dir}/gone",
        "command = true\nuser = no-such-user": 'there is no user "no-such-user"',
        "command = true\ncpus = 1023": "cannot set cpus",
    }
    if os.geteuid() != 0:
        cases["command = true\nuser = root"] = "must run as root"
    tree.up("".join(f"[worker:w{i}]\nrestart = temporary\n{k}\n" for i, k in enumerate(cases)))
    assert set(tree.states().values()) == {"failed"}
    for i, cause in enumerate(cases.values()):
        assert cause in tree.ctl("why", f"w{i}").stdout


def test_a_tight_loop_of_failed_starts_holds_nothing_else_up(tree):
    tree.start("[worker:a]\ncommand = ./missing\nbackoff = 0\nlog = none")
    wait_for(lambda: tree.status()["a"]["restarts"] > 100, "many restarts")
    assert tree.stop() == 0


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_running_out_of_descriptors_only_fails_starts(tree, ending):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

    workers = "".join(f"[worker:w{i}]\ncommand = dummy\n" for i in range(100))
    tree.launch("[supervisor]\nbackoff = 50ms..50ms\n" + workers, preexec_fn=limit)
    tree.wait_output("raise Coppice's limit on open files")
    tree.wait_event("start w0")
    tree.tell("w0", "daemon", "note=left")
    tree.wait_event("left w0")
    tree.stop(ending)
    wait_for(lambda: not alive(tree.dummy_pid("w0/daemon")), "the daemon to end")
    assert ("stop w0/daemon" in tree.events()) == (ending == signal.SIGTERM)


def test_the_keeper_holds_and_watches_as_many_workers_as_the_supervisor_has_room_for(tree):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    names = [f"w{i}" for i in range(75)]
    workers = "".join(f"[worker:{name}]\ncommand = dummy\nbackoff = 0\n" for name in names)
    with contextlib.ExitStack() as strays:
        inherited = [strays.enter_context(open(os.devnull)).fileno() for _ in range(15)]
        tree.up(workers, preexec_fn=limit, pass_fds=inherited)
    tree.crash()
    for name in names[0], names[-1]:
        tree.tell(name, f"say=heard-{name}")
        tree.wait_output(f"heard-{name}")
        tree.end(name, 7)
        tree.wait_output(f"{name} exited with code 7")


@needs_root
def test_another_user_can_open_its_streams_notify_and_be_probed_as_itself(tree):
    tree.share()
    tree.up("""
        [worker:a]
        shell = echo reopened > /dev/stdout && exec dummy
        user = nobody
        ready = notify

        [worker:b]
        command = dummy
        user = nobody
        ready = exec:touch probed

        [worker:c]
        command = dummy
        user = 54321
    """)
    tree.wait_output("reopened")
    assert (tree.dir / "probed").stat().st_uid == pwd.getpwnam("nobody").pw_uid
    assert status_field(tree.pid("c"), "Uid").split() == ["54321"] * 4
    assert status_field(tree.pid("c"), "Groups") == ""
