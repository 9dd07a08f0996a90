"""`supervisorctl`, where the differential test does not reach."""

import contextlib
import os
import pty
import select
import signal
import socket
import subprocess
import sys

import pytest
from harness import DEADLINE, free_port, wait_for
from supervisord_tools import UnixConnection
from supervisors import ORIGINAL, SERVER, SUPERVISORCTL, Site

PROGRAMS = """
[program:echo]
command = cat
startsecs = 0
[program:web]
command = sleep 1000
numprocs = 2
process_name = web_%(process_num)d
autostart = false
startsecs = 0
"""
NO_SERVER = ""
HELPED = """add avail clear exit fg help maintail open pid quit reload remove reread restart
shutdown signal start status stop tail update version""".split()


@pytest.fixture
def site(tree):
    return Site(tree)


def start(site, head=SERVER):
    site.write(PROGRAMS, head).start().wait_state("echo")
    return site


class Screen:
    """What a running supervisorctl prints, to a pipe or a terminal."""

    def __init__(self, site, *words, open_ends=os.pipe):
        self.fd, theirs = open_ends()
        stdin = theirs if os.isatty(theirs) else subprocess.PIPE
        command = SUPERVISORCTL, "-c", site.config, *words
        self.process = site.tree.spawn(*command, stdin=stdin, stdout=theirs)
        os.close(theirs)
        self.unread = b""

    def type(self, text):
        os.write(self.process.stdin.fileno() if self.process.stdin else self.fd, text.encode())

    def expect(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.fd], [], [], DEADLINE)[0], f"no {text!r} in {self.unread}"
            more = os.read(self.fd, 4096)
            assert more, f"no {text!r} in {self.unread}"
            self.unread += more
        self.unread = self.unread.partition(text.encode())[2]

    def finish(self):
        status = self.process.wait(DEADLINE)
        os.close(self.fd)
        if self.process.stdin:
            self.process.stdin.close()
        return status


def test_help_and_bad_use_are_the_originals(site):
    start(site)
    lines = [f"help {verb}" for verb in HELPED] + [
        *"help; ? stop; help what; what now; !ls; start; stop; restart; clear; signal HUP".split(";"),
        *"tail; tail -f; tail a b c d; tail echo x; maintail 1; maintail -1 -2; fg".split(";"),
        *"fg a b; fg nope; fg web:web_0; avail x; reread x; reload x; shutdown x".split(";"),
        *"version x; open x; add; quit; clear web:*; pid web:*".split(";"),
    ]
    for line in lines:
        assert (line, site.our_ctl(line)) == (line, site.their_ctl(line))


@pytest.mark.parametrize("is_stale", [False, True])
def test_with_nothing_running_it_says_what_the_original_does(site, tree, is_stale):
    site.write(PROGRAMS)
    if is_stale:
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(str(tree.dir / "s.sock"))
    for verb in "status", "start echo", "pid", "shutdown", "version", "tail echo":
        assert (verb, site.our_ctl(verb)) == (verb, site.their_ctl(verb))
    code, output = site.our_ctl("update")
    assert code == 1 and output.startswith(f"error: {site.url}: [Errno")


def test_a_password_comes_from_the_file_the_options_or_the_user(site, tree):
    port = free_port()
    tree.env["SECRET"] = "s3 cret"
    server = f"[inet_http_server]\nport = 127.0.0.1:{port}\nusername = me\npassword = s3 cret\n"
    client = f"[supervisorctl]\nserverurl = http://localhost:{port}\n"
    start(site, f"{server}{client}username = me\npassword = %(ENV_SECRET)s\n")
    site.write(PROGRAMS, server + client)
    assert site.ctl("status", code=1).stdout.startswith("Server requires authentication\n")
    assert site.ctl("-u", "me", "-p", "s3 cret", "version").stdout == "4.2.5\n"
    url = f"http://127.0.0.1:{port}/RPC2"
    assert site.ctl("-s", url, "-ume", "--password=s3 cret", "version").stdout == "4.2.5\n"
    said = site.ctl(input="me\nwrong\nme\ns3 cret\nversion\n").stdout
    assert said.count("Username:") == 2 and "supervisor> 4.2.5\n" in said


def test_the_shell_reads_a_script_as_the_original_does(site, tree):
    site.write(PROGRAMS.replace("cat", "cat\nautostart = false"), SERVER + "prompt = ask\n").start()
    script = "\n  version \nwhat\nshutdown\nno\nreload\n\nstop echo\n"
    theirs = tree.run(sys.executable, "-m", "supervisor.supervisorctl", input=script)
    assert tree.run(SUPERVISORCTL, input=script).stdout == theirs.stdout
    assert "Shut down" in site.ctl(input="shutdown\nYes\n").stdout
    assert tree.wait_exit() == 0


def test_the_shell_completes_and_remembers(site, tree):
    start(site, SERVER + "history_file = %(here)s/history\n")
    tree.env["TERM"] = "xterm"
    tree.write("history", "version\n")
    screen = Screen(site, open_ends=pty.openpty)
    for keys, answer in [("\x10\n", "4.2.5"), ("star\tweb:web_1\t\n", "web:web_1: started")]:
        screen.expect("supervisor> ")
        screen.type(keys)
        screen.expect(answer)
    screen.expect("supervisor> ")
    screen.process.send_signal(signal.SIGINT)
    assert screen.finish() == 0
    assert tree.read("history").split() == "version version start web:web_1".split()


@pytest.mark.parametrize("whose", ["Coppice's", "no", "the original's"])
def test_tail_and_fg_follow_a_log(tree, whose):
    site = Site(tree, ORIGINAL) if whose == "the original's" else Site(tree)
    start(site, NO_SERVER if whose == "no" else SERVER)
    fg = Screen(site, "fg", "echo")
    fg.type("one\n")
    fg.expect("one\n")
    tail = Screen(site, "tail", "-f", "echo")
    tail.expect("==> Press Ctrl-C to exit <==\none\n")
    fg.type("twö\n")
    tail.expect("twö\n")
    main = Screen(site, "maintail", "-f")
    main.expect("success: echo entered RUNNING state")
    for screen in tail, main, fg:
        screen.process.send_signal(signal.SIGINT)
    fg.expect("Exiting foreground\n")
    assert [screen.finish() for screen in (tail, main, fg)] == [0, 0, 0]
    assert "Cannot read, status code 404" in site.ctl("tail", "-f", "nope").stderr


def test_a_file_with_no_server_is_reached_through_the_control_socket(site, tree):
    site.write(PROGRAMS, NO_SERVER)
    assert "does not include supervisorctl section" in site.ctl("status", code=2).stderr
    start(site, NO_SERVER)
    assert site.ctl("start", "web:*").stdout == "web:web_0: started\nweb:web_1: started\n"
    assert site.pid() == tree.process.pid
    site.write(PROGRAMS.replace("program:echo", "program:cat"), NO_SERVER)
    assert site.ctl("update").stdout.splitlines() == [
        "echo: stopped",
        "echo: removed process group",
        "cat: added process group",
    ]
    before = site.pid("web:web_0")
    assert site.ctl("reload").stdout == "Restarted supervisord\n"
    wait_for(lambda: site.states().get("web:web_0") == "STOPPED", "the restart")
    site.wait_state("cat")
    assert not os.path.exists(f"/proc/{before}")


def test_a_program_may_start_another_at_once(site):
    starter = f"[program:first]\ncommand = {SUPERVISORCTL} start web:web_0\nstartsecs = 0\n"
    site.write(PROGRAMS + starter).start().wait_state("web:web_0")


@pytest.mark.parametrize("path", ["/dev/null", "link"])
def test_a_log_that_goes_nowhere_is_empty(tree, path):
    site = Site(tree)
    (tree.dir / "link").symlink_to("/dev/null")
    talker = f"[program:a]\ncommand = echo hi\nstartsecs = 0\nstdout_logfile = {path}\n"
    site.write(f"logfile = {path}\n{talker}").start().wait_state("a", "EXITED")
    for line in "maintail", "maintail -5", "tail a":
        assert site.our_ctl(line) == site.their_ctl(line) == (0, "\n")
    assert site.call("readLog", -1, 1) == (3, "BAD_ARGUMENTS")
    assert site.call("tailProcessStdoutLog", "a", 0, 9) == ["", 0, False]
    assert site.call("getProcessInfo", "a")["stdout_logfile"] == path
    assert site.call("clearLog") is True and (tree.dir / "link").is_char_device()
    for url in "/mainlogtail", "/logtail/a/stdout":
        with contextlib.closing(UnixConnection(tree.dir / "s.sock")) as connection:
            connection.request("GET", url)
            assert connection.getresponse().status == 200


def test_a_main_log_on_stdout_cannot_be_read_back(site):
    site.write("logfile = /dev/stdout\n" + PROGRAMS).start()
    assert site.our_ctl("maintail") == (1, "supervisord: ERROR (unknown error reading log)\n")
