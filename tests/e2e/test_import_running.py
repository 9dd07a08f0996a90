"""supervisord's files, run for real."""

import os
import pwd
import re
import resource
import socket
import sys

from harness import DEADLINE, needs_root, wait_for


def test_priority_orders_starts_and_stops_and_nothing_holds_up_the_rest(tree):
    tree.start("""
        [program:last]
        command = dummy
        [program:slow]
        command = dummy
        startsecs = 600
        priority = 2
        [program:missing]
        command = ./no-such-program
        priority = 1
        [group:pair]
        programs = second,first
        priority = 3
        [program:second]
        command = dummy
        [program:first]
        command = dummy
        priority = 5
    """)
    order = ["slow", "first", "second", "last"]
    for name in order:
        tree.wait_event(f"ready {name}")
    assert [tree.states()[name] for name in order] == ["starting", *["running"] * 3]
    assert tree.stop() == 0
    last, *pair, slow = tree.events("stop")
    assert (last, sorted(pair), slow) == ("stop last", ["stop first", "stop second"], "stop slow")
    assert re.findall(r"coppice: (\w+) (?:is starting|started)", tree.output()) == order


def test_autorestart_and_exitcodes_decide_what_comes_back(tree):
    tree.up("""
        [DEFAULT]
        command = dummy
        exitcodes = 0,2
        [program:always]
        autorestart = true
        [program:never]
        autorestart = false
        [program:unexpected]
    """)
    for name, code in ("always", 0), ("unexpected", 1):
        tree.end(name, code)
        tree.wait_event(f"start {name}")
    tree.end("never", 1)
    tree.end("unexpected", 2)
    assert tree.settle() == {"always": "running", "never": "failed", "unexpected": "done"}


def test_names_variables_and_logs_are_those_of_supervisord(tree):
    tree.up("""
        [group:web]
        programs = web
        [program:web]
        command = sh -c 'echo $SUPERVISOR_ENABLED $SUPERVISOR_GROUP_NAME $SUPERVISOR_PROCESS_NAME
            echo bare >&2; exec dummy'
        stdout_logfile = %(program_name)s.log
        stderr_logfile = /dev/stdout
        stderr_logfile_maxbytes = 0
        [group:jobs]
        programs = web,job
        [program:job]
        command = dummy
    """)
    wait_for(lambda: len(tree.read("web.log").splitlines()) == 2, "both lines")
    assert sorted(tree.read("web.log").splitlines()) == ["1 jobs web", "1 web web"]
    wait_for(lambda: "bare" in tree.output().splitlines(), "a line with no prefix")
    tree.ctl("stop", "jobs:web")
    assert tree.states() == {"web": "running", "jobs:web": "stopped", "job": "running"}


def test_copies_without_autostart_start_together(tree):
    tree.up("""
        [program:job]
        command = dummy
        numprocs = 2
        process_name = job_%(process_num)02d
        autostart = false
    """)
    assert tree.states() == {"job_00": "stopped", "job_01": "stopped"}
    tree.ctl("start", "job:*")
    assert tree.states() == {"job_00": "running", "job_01": "running"}


def test_stopasgroup_reaches_a_child_that_its_shell_waits_for(tree):
    tree.up("""
        [program:a]
        command = sh -c "trap : TERM; dummy; true"
        stopasgroup = true
        stopwaitsecs = 600
    """)
    tree.wait_event("ready a")
    assert tree.stop() == 0
    assert tree.events("stop") == ["stop a"]


def test_an_update_touches_only_what_changed(tree):
    def few_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 400))
    tree.write("conf.d/a.conf", "[program:a]\ncommand = dummy")
    config = "[supervisord]\nminfds = 300\n[include]\nfiles = conf.d/*.conf"
    pid = tree.up(config, preexec_fn=few_descriptors).pid("a")
    assert resource.prlimit(pid, resource.RLIMIT_NOFILE)[0] == 300
    tree.write("conf.d/b.conf", "[program:b]\ncommand = dummy\npriority = 1")
    assert "add     b\n" in tree.ctl("reread").stdout
    assert "b would change too" in tree.ctl("update", "a", code=1).stderr
    tree.ctl("update", "c", code=4)
    assert tree.states() == {"a": "running"}
    tree.ctl("update", "b")
    assert tree.settle() == {"b": "running", "a": "running"}
    assert tree.ctl("update", "all").stdout == "no changes\n"
    assert tree.pid("a") == pid


ANSWER_ONCE = """
    import os, signal, socket
    client, _ = socket.socket(fileno=0).accept()
    client.sendall(os.environ["SUPERVISOR_PROCESS_NAME"].encode())
    signal.pause()
"""


def fastcgi(tree, keys):
    tree.write("answer.py", ANSWER_ONCE)
    tree.up(f"""
        [fcgi-program:app]
        command = {sys.executable} answer.py
        socket = unix://%(here)s/app.sock
        numprocs = 2
        process_name = app%(process_num)d
        {keys}
    """)
    return tree.dir / "app.sock"


def test_fastcgi_programs_share_a_private_socket_as_stdin(tree):
    path, answers = fastcgi(tree, ""), set()
    assert path.stat().st_mode & 0o777 == 0o700
    for _ in range(2):
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(DEADLINE)
            client.connect(str(path))
            answers.add(client.recv(100))
    assert answers == {b"app0", b"app1"}


@needs_root
def test_a_fastcgi_socket_gets_its_owner_and_mode(tree):
    status = os.stat(fastcgi(tree, "socket_owner = nobody:root\n        socket_mode = 0660"))
    assert (status.st_uid, status.st_gid) == (pwd.getpwnam("nobody").pw_uid, 0)
    assert status.st_mode & 0o777 == 0o660
