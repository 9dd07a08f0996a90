"""`supervisord`: its options, the background, `user` and signals."""

import os
import pwd
import re
import signal
import stat
from pathlib import Path

import pytest
from harness import alive, kill, needs_root, wait_for
from supervisors import SERVER, SUPERVISORD, Site

SLEEPER = "[program:a]\ncommand = sh -c 'echo hello; exec sleep 1000'\nstartsecs = 0\n"


@pytest.fixture
def site(tree):
    """Ends a supervisord that has gone into the background."""
    yield Site(tree)
    for path in tree.dir.glob("*.pid"):
        pid = int(path.read_text())
        if not tree.process:
            kill(pid, signal.SIGTERM)
            wait_for(lambda: not alive(pid), "supervisord to end")


def status_of(pid, key):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{key}:"))


def test_it_goes_into_the_background_and_answers_once_it_has_returned(site, tree):
    (tree.dir / "work").mkdir()
    site.write(f"directory = work\numask = 027\n{SLEEPER}[program:bad]\ncommand = false\n")
    assert tree.run(SUPERVISORD).stdout == ""
    pid = site.pid()
    assert tree.read("supervisord.pid") == f"{pid}\n"
    assert os.getsid(pid) == pid and status_of(pid, "Name") == "supervisord"
    site.wait_state("a")
    assert os.readlink(f"/proc/{site.pid('a')}/cwd") == str(tree.dir / "work")
    assert status_of(site.pid("a"), "Umask") == "0027"
    assert "success: a entered RUNNING state" in tree.read("supervisord.log")

    assert "already running" in tree.run(SUPERVISORD, code=2).stderr
    wait_for(lambda: site.ctl("tail", "a").stdout == "hello\n\n", "the log to be left alone")
    assert site.ctl("shutdown").stdout == "Shut down\n"
    wait_for(lambda: not alive(pid), "supervisord to end")
    assert not list(tree.dir.glob("s*.pid")) and not (tree.dir / "s.sock").exists()


def test_a_config_with_no_programs_yet_runs(site, tree):
    site.write("[include]\nfiles = conf.d/*.conf\n")
    tree.run(SUPERVISORD)
    assert site.ctl("status").stdout == ""
    tree.write("conf.d/a.conf", SLEEPER)
    assert site.ctl("update").stdout == "a: added process group\n"
    site.wait_state("a")


def test_a_server_that_cannot_listen_fails_the_command(site, tree):
    site.write(SLEEPER, head="[unix_http_server]\nfile = %(here)s/none/s.sock\n")
    assert "none/s.sock" in tree.run(SUPERVISORD, code=2).stderr


def test_an_included_file_may_keep_it_in_the_foreground(site, tree):
    tree.write("etc/supervisord.conf", "[supervisord]\n[include]\nfiles = more.conf\n")
    tree.write("etc/more.conf", f"[supervisord]\nnodaemon = true\n{SLEEPER}")
    tree.launch(argv=[SUPERVISORD]).wait_output("INFO success: a entered RUNNING state")
    assert tree.read("supervisord.pid") == f"{tree.process.pid}\n"
    assert "coppice" not in tree.output().replace(str(tree.dir), "") and "hello" not in tree.output()


def test_options_outrank_the_file_through_a_reload_and_a_crash(site, tree):
    (tree.dir / "auto").mkdir()
    site.write(f"logfile = no.log\npidfile = no.pid\nidentifier = no\n{SLEEPER}")
    site.start("-s", "-l", "100%.log", "--pidf=my.pid", "-imine", "-q", "auto", "--minfds", "2000")
    site.wait_state("a")
    tree.crash()
    site.ctl("reload")
    wait_for(lambda: tree.read("100%.log").count("success: a entered") == 2, "the second start")
    assert site.call("getIdentification") == "mine"
    assert tree.read("my.pid") == f"{tree.process.pid}\n"
    assert not list(tree.dir.glob("no.*")) and "INFO" not in tree.output()
    (log,) = tree.dir.glob("auto/a-stdout---mine-*.log")
    assert stat.S_IMODE(log.stat().st_mode) == 0o600
    limits = Path(f"/proc/{site.pid('a')}/limits").read_text()
    assert int(limits.split("Max open files")[1].split()[0]) >= 2000
    assert b"COPPICE_TRANSCRIPT" not in Path(f"/proc/{site.pid('a')}/environ").read_bytes()


@pytest.mark.parametrize("options, count", [([], 1), (["-k"], 2)])
def test_a_start_removes_the_auto_logs_of_earlier_runs_of_that_file(site, tree, options, count):
    others = tree.home / "a-stdout---supervisor-abcdefgh.log"
    others.touch()
    site.write(SLEEPER)
    for _ in range(2):
        site.start(*options)
        wait_for(lambda: site.ctl("tail", "a").stdout == "hello\n\n", "its line")
        assert tree.stop() == 0
    assert len(set(tree.home.glob("a-stdout---*")) - {others}) == count and others.exists()


def test_the_main_log_says_why_a_program_could_not_be_run(site, tree):
    site.write(f"{SLEEPER}directory = gone\nstartretries = 0\n").start().wait_state("a", "FATAL")
    assert re.search(r"spawnerr: a could not start: .*/gone", tree.read("supervisord.log"))


def test_signals(site, tree):
    site.write(SLEEPER + "stdout_logfile = a.log\n").start().wait_state("a")
    first = site.pid("a")
    (tree.dir / "supervisord.log").rename(tree.dir / "old.log")
    wait_for(lambda: tree.read("a.log"), "its line")
    (tree.dir / "a.log").unlink()
    tree.process.send_signal(signal.SIGUSR2)
    wait_for(lambda: "received SIGUSR2" in tree.read("supervisord.log"), "a new main log")
    wait_for((tree.dir / "a.log").exists, "a new log")

    site.write(SLEEPER + SLEEPER.replace(":a", ":b"))
    tree.process.send_signal(signal.SIGHUP)
    wait_for(lambda: site.states().get("a") == site.states().get("b") == "RUNNING", "a restart")
    assert not alive(first)

    assert tree.stop(signal.SIGQUIT) == 0
    assert "received SIGQUIT indicating exit request" in tree.read("supervisord.log")


def test_coppicectl_explains_and_upgrades_it(site, tree):
    site.write(f"{SLEEPER}[program:bad]\ncommand = sh -c 'echo no config; exit 3'\nstartretries = 0")
    site.start().wait_state("bad", "FATAL")
    site.wait_state("a")
    before = site.pid("a")
    assert "no config" in tree.ctl("-c", site.config, "why", "bad", code=None).stdout
    tree.ctl("-c", site.config, "upgrade")
    assert site.pid("a") == before and site.states()["bad"] == "FATAL"


@needs_root
def test_user_takes_effect_after_the_config_is_read(site, tree):
    site.share().write(f"user = nobody\n{SLEEPER}").config.chmod(0o600)
    nobody = pwd.getpwnam("nobody").pw_uid
    os.chown(tree.socket.parent, nobody, -1)
    tree.home.chmod(0o700)
    site.start("-q", tree.dir).wait_state("a")
    for pid in tree.process.pid, tree.supervisor(), site.pid("a"):
        assert int(status_of(pid, "Uid")) == nobody
    assert (tree.dir / "supervisord.log").stat().st_uid == nobody
    assert site.ctl("restart", "a").stdout == "a: stopped\na: started\n"


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["-x"], "option -x not recognized"),
        (["--what=1"], "option --what not recognized"),
        (["-c"], "option -c requires argument"),
        (["-n", "-n"], "conflicting command line option '-n'"),
        (["start"], "positional arguments are not supported: ['start']"),
        (["-c", "none.conf"], "could not find config file none.conf"),
        (["-u", "no-such-user"], "no-such-user"),
        (["-y", "big"], 'the command line: logfile_maxbytes: "big"'),
        (["-e", "loud"], 'the command line: loglevel: "loud"'),
    ],
)
def test_bad_use_starts_nothing(site, tree, arguments, message):
    site.write(SLEEPER, head=SERVER)
    said = tree.run(SUPERVISORD, *arguments, code=2).stderr
    assert said.startswith("Error: ") and message in said
    assert said.endswith(f"For help, use {SUPERVISORD} -h\n")
    assert not (tree.dir / "supervisord.log").exists()


def test_version_and_help(tree):
    assert tree.run(SUPERVISORD, "-v").stdout == "4.2.5\n"
    assert "--nodaemon" in tree.run(SUPERVISORD, "-?").stdout


def test_like_the_original_it_says_nothing_of_what_it_ignores(tree):
    site = Site(tree)
    keys = "nodaemon = true\numask = 077\n[tool:x]\n[program:a]\ncommand = sleep 1000\nown = 1\n"
    site.write(keys).start().ctl("shutdown")
    assert tree.wait_exit() == 0
    assert "warning" not in tree.output()
    assert tree.run("coppice", "check", site.config).stderr.count("supervisord ignores") == 3


def test_keys_that_a_listener_reads_are_no_mistake(tree):
    site = Site(tree)
    program = "[program:a]\ncommand = true\ndependent_startup = true\n"
    program += "dependent_startup_wait_for = b:running\nstartinorder = true\n"
    listener = "[eventlistener:order]\ncommand = true\nevents = PROCESS_STATE\n"

    def warnings(text):
        return tree.run("coppice", "check", site.write(text).config).stderr.splitlines()

    assert warnings(program + listener) == []
    assert len(warnings(program)) == 3
    [typo] = warnings(program.replace("wait_for", "waitfor") + listener)
    assert typo.endswith('did you mean "dependent_startup_wait_for"?')


@needs_root
@pytest.mark.parametrize("wrapper", [(), ("refusing", "clone_parent")])
def test_a_program_inherits_a_directory_that_its_user_could_not_enter(tree, wrapper):
    program = "command = sleep 1000\nuser = nobody\nstartsecs = 0\nstartretries = 0\n"
    site = Site(tree, (*wrapper, SUPERVISORD))
    site.write(f"[program:a]\n{program}[program:b]\n{program}directory = %(here)s\n").start()
    site.wait_state("a")
    assert "Uid:\t65534" in tree.read(f"/proc/{site.pid('a')}/status")
    wait_for(lambda: site.states()["b"] in ("FATAL", "EXITED"), "b to fail")
