"""What third parties' listeners and start-up scripts count on."""

import sys

import pytest
from harness import alive, needs_root, wait_for
from supervisord_tools import LISTENER, listener, notes
from supervisors import SERVER, Site

IDLE = "command = sleep 1000\nstartsecs = 0\n"
SERVICE = """
[program:service]
command = sh -c 'sleep 1000 & echo $! >> daemons'
startsecs = 0
autorestart = false
"""

# Its result is the event itself, for its handler to read.
ECHO = """
    import sys
    while True:
        print("READY", flush=True)
        payload = sys.stdin.read(int(sys.stdin.readline().rpartition(":")[2]))
        with open("heard", "a") as file:
            print(repr(payload), file=file)
        print(f"RESULT {len(payload)}\\n{payload}", end="", flush=True)
    """


def with_handler(tree, handler):
    tree.write("echo.py", ECHO)
    return Site(tree).write(f"""
        [program:web]
        command = sh -c 'printf "one\\ntwo\\n"; echo oops >&2; exec sleep 1000'
        stdout_events_enabled = true
        stderr_events_enabled = true
        [eventlistener:echo]
        command = {sys.executable} -S echo.py
        events = PROCESS_LOG
        startsecs = 0
        result_handler = {handler}
        """)


def daemons(tree, count):
    wait_for(lambda: len(tree.read("daemons").split()) == count, f"{count} daemons")
    return [int(pid) for pid in tree.read("daemons").split()]


def test_supervisor_stdout_prints_each_line_once(tree):
    with_handler(tree, "supervisor_stdout:event_handler").start()
    wait_for(lambda: tree.output().count(" | ") >= 3, "the lines")
    assert tree.stop() == 0
    printed = sorted(line for line in tree.output().splitlines() if " | " in line)
    assert printed == ["web stderr | oops", "web stdout | one", "web stdout | two"]
    assert "warning" not in tree.output()


def test_a_result_for_another_handler_rejects_no_event(tree):
    with_handler(tree, "ours:handle").start()
    wait_for(lambda: "oops" in tree.read("heard") and "two" in tree.read("heard"), "both events")
    assert tree.stop() == 0
    assert tree.read("heard").count("oops") == tree.read("heard").count("two") == 1
    assert "result_handler: Coppice runs no Python" in tree.output()


@pytest.mark.parametrize("head", [SERVER, ""], ids=["server", "control_socket"])
def test_a_program_that_leaves_a_daemon_has_exited(tree, head):
    tree.write("listener.py", LISTENER)
    site = Site(tree).write(SERVICE + listener("ear", "PROCESS_STATE_EXITED"), head).start()
    site.wait_state("service", "EXITED")
    ((_, payload),) = wait_for(lambda: notes(tree, "ear"), "the event")
    assert "processname:service groupname:service from_state:RUNNING expected:1" in payload
    tree.wait_output("exited: service (exit status 0; expected)")
    (first,) = daemons(tree, 1)
    assert alive(first) and "coppice:" not in tree.output()

    assert site.ctl("start", "service").stdout == "service: started\n"
    second = daemons(tree, 2)[1]
    site.wait_state("service", "EXITED")
    assert alive(second) and not alive(first)
    assert site.ctl("stop", "service").stdout == "service: stopped\n"
    assert not alive(second)
    assert site.ctl("stop", "service").stdout == "service: ERROR (not running)\n"


def test_a_daemon_left_within_startsecs_is_the_program(tree):
    site = Site(tree).write(SERVICE.replace("startsecs = 0", "startsecs = 60")).start()
    (daemon,) = daemons(tree, 1)
    wait_for(lambda: site.call("getProcessInfo", "service")["pid"] == daemon, "its pid")
    assert site.states() == {"service": "STARTING"}


def test_strip_ansi_leaves_escape_codes_out_of_logs(tree):
    tree.write("colours", "\x1b[1;31mred\x1b[0m\tcafé\n\x1b[2K\x1b[?25lplain\n")
    program = "[program:a]\ncommand = sh -c 'cat colours; exec sleep 1000'\nstdout_logfile = a.log\n"
    site = Site(tree).write(program).start("--strip_ansi")
    wait_for(lambda: "plain\n" in tree.read("a.log"), "the lines")
    assert tree.read("a.log") == "red\tcafé\nplain\n"
    assert site.ctl("tail", "a").stdout == "red\tcafé\nplain\n\n"


def test_the_output_has_only_supervisords_lines(tree):
    site = Site(tree).write(f"[program:a]\n{IDLE}[program:b]\n{IDLE}").start()
    site.write(f"[program:a]\n{IDLE}[program:c]\n{IDLE}").ctl("update")
    site.wait_state("c")
    assert tree.stop() == 0
    assert "INFO waiting for b to stop\n" in tree.output()
    assert "INFO waiting for a, c to die\n" in tree.output()
    assert "coppice:" not in tree.output()


@needs_root
def test_a_user_with_no_home_gets_no_warning(tree):
    tree.env["COPPICE_STATE_DIR"] = "/dev/null/state"
    site = Site(tree).share()
    site.write("user = nobody\n[program:a]\ncommand = false\nstartretries = 0\n").start()
    site.wait_state("a", "FATAL")
    assert tree.stop() == 0
    assert "warning" not in tree.output()


def test_after_an_update_the_file_no_longer_differs(tree):
    site = Site(tree).write(f"[program:a]\n{IDLE}[program:b]\n{IDLE}").start()
    site.write(f"[program:c]\n{IDLE}[program:a]\n{IDLE}priority = 1\n")

    def differs():
        return "differs" in tree.run("coppicectl", "-c", site.config, "status", code=None).stdout

    site.ctl("update", "c")
    assert differs()
    site.ctl("update")
    assert not differs()


def test_a_program_taken_out_of_a_group_leaves_its_namesake_there_alone(tree):
    command = "sh -c 'echo $SUPERVISOR_GROUP_NAME $SUPERVISOR_PROCESS_NAME; exec sleep 1000'"
    program = f"[program:a]\ncommand = {command}\nstartsecs = 0\n"
    site = Site(tree).write(f"{program}[group:g]\nprograms = a\n").start()
    pid = site.pid("g:a")
    site.write(program).ctl("update", "a")
    wait_for(lambda: site.ctl("tail", "a").stdout.startswith("a a\n"), "its names")
    assert site.pid("g:a") == pid != site.pid("a")
    site.ctl("update")
    assert site.states() == {"a": "RUNNING"}
