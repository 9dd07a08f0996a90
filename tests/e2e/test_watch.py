"""`watch`: a save restarts a worker, once."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from fronted import Site
from harness import wait_for


class Desk:
    """The worker `a`, and a `witness`, whose restart shows that all earlier changes were heard."""

    def __init__(self, tree):
        self.tree = tree
        tree.write("src/main.py", "1")
        tree.write("witness", "")

    def ini(self, *lines):
        keys = "\n".join(lines or ["watch = src"])
        return f"[worker:a]\ncommand = dummy\n{keys}\n[worker:witness]\ncommand = dummy\nwatch = witness\n"

    def up(self, *lines):
        self.tree.up(self.ini(*lines))
        self.tree.wait_event("start a")
        self.tree.wait_event("start witness")
        self.quiet()
        self.tree.mark()
        return self

    def quiet(self):
        for _ in range(2):
            starts = self.tree.events().count("start witness")
            (self.tree.dir / "witness").touch()
            self.tree.wait_event("start witness", starts + 1)

    def restarts_once(self, naming):
        self.tree.wait_event("start a")
        self.quiet()
        assert self.tree.events().count("start a") == 1
        assert f"{naming} changed" in self.tree.ctl("why", "a").stdout
        self.tree.mark()

    def stays(self):
        self.quiet()
        assert "stop a" not in self.tree.events() and "start a" not in self.tree.events()

    def sh(self, script):
        self.tree.run("sh", "-ec", script)


@pytest.fixture
def desk(tree):
    return Desk(tree)


def in_place(path):
    path.write_text("2")


def as_vim(path):
    path.with_name("4913").touch()
    path.with_name("4913").unlink()
    backup = path.rename(path.with_name(path.name + "~"))
    path.write_text("2")
    backup.unlink()


def as_jetbrains(path):
    new, old = (path.with_name(f"{path.name}___jb_{end}___") for end in ("tmp", "old"))
    new.write_text("2")
    path.rename(old)
    new.rename(path)
    old.unlink()


def as_sed(path):
    subprocess.run(["sed", "-i", "s/1/2/", path], check=True)


@pytest.mark.parametrize("save", [in_place, as_vim, as_jetbrains, as_sed, Path.touch, Path.unlink])
def test_each_way_of_saving_is_one_restart(tree, desk, save):
    desk.up()
    save(tree.dir / "src/main.py")
    desk.restarts_once("src/main.py")
    assert tree.status()["a"]["restarts"] == 0


def test_a_burst_is_one_restart(tree, desk):
    desk.up()
    for number in range(300):
        tree.write(f"src/{number}.py", "")
    desk.restarts_once("src/299.py")


def test_a_new_file_is_waited_for_until_it_is_closed(tree, desk):
    desk.up()
    with open(tree.dir / "src/slow.py", "w") as file:
        os.fchmod(file.fileno(), 0o755)
        desk.stays()
    desk.restarts_once("src/slow.py")


def test_directories_are_followed_as_they_come_move_and_go(tree, desk):
    desk.up("watch = src/**/*.py")
    desk.sh("mkdir -p src/a/b/c")
    desk.stays()
    tree.write("src/a/b/c/new.py", "")
    desk.restarts_once("src/a/b/c/new.py")
    (tree.dir / "src/a").rename(tree.dir / "src/z")
    desk.restarts_once("src/z/b/c/new.py")
    (tree.dir / "src/z").rename(tree.dir / "away")
    desk.restarts_once("src/z/b/c")
    tree.write("away/b/c/new.py", "")
    desk.stays()
    shutil.rmtree(tree.dir / "src")
    desk.restarts_once("src/main.py")
    tree.write("src/again/main.py", "")
    desk.restarts_once("src/again/main.py")


def test_a_directory_outside_may_be_missing_and_be_replaced(tree, desk):
    desk.up("watch = ../home/lib/deep/*.py")
    for _ in range(2):
        tree.write(tree.home / "lib/deep/x.py", "")
        desk.restarts_once("../home/lib/deep/x.py")
        shutil.rmtree(tree.home / "lib")
        desk.restarts_once("../home/lib/deep/x.py")
    tree.wait_output("a: `watch` matches no file yet")


def test_links_are_followed_but_not_in_circles(tree, desk):
    tree.write("shared/x.py", "")
    tree.write("real.conf", "")
    desk.sh("ln -s ../shared src/shared; ln -s .. src/up; ln -s ../real.conf src/app.conf")
    desk.up()
    tree.write("shared/x.py", "1")
    desk.restarts_once("src/shared/x.py")
    for _ in range(2):
        tree.write("draft", "1").rename(tree.dir / "real.conf")
        desk.restarts_once("src/app.conf")


def test_clutter_and_what_is_ignored_change_nothing(tree, desk):
    desk.up("watch = src, src/node_modules/mine, .env", "watch_ignore = *.{log,out}, src/dist")
    for name in (
        ".git/index node_modules/x/y.js __pycache__/main.pyc .main.py.swp main.py~ #main.py# "
        ".#main.py deep/x.log x.out dist/app.js ../other.py"
    ).split():
        tree.write(f"src/{name}", "")
    desk.stays()
    for name in ".env", "src/node_modules/mine/index.js", "src/deep/dist/x":
        tree.write(name, "")
        desk.restarts_once(name)


def test_the_trees_own_logs_change_nothing(tree, desk):
    (tree.dir / "link").symlink_to("src")
    desk.up("watch = src", "log = link/a.log", "log_max_size = 20")
    tree.tell("a", *["say=fifteen letters"] * 4)
    wait_for((tree.dir / "src/a.log.2").exists, "rotations")
    desk.stays()
    tree.write("src/a.log.py", "")
    desk.restarts_once("src/a.log.py")


@pytest.mark.parametrize(
    "keys, state",
    [("backoff = 1h", "backoff"), ("restart = temporary", "failed"), ("max_restarts = 1", "failed")],
)
def test_a_save_revives(tree, keys, state):
    tree.write("run.sh", "exit 1")
    tree.start(f"[worker:a]\ncommand = sh run.sh\nwatch = *.sh\n{keys}")
    tree.wait_state("a", state)
    tree.write("run.sh", "exec dummy")
    tree.wait_event("start a")
    tree.wait_state("a")
    assert not tree.status()["a"]["flapping"]
    tree.wait_output("a: run.sh changed")


def test_a_save_revives_a_pool_that_gave_up(tree):
    tree.write("run.sh", "exit 1")
    tree.start("[pool:p]\ncommand = sh run.sh\nsize = 2\nwatch = *.sh\nrestart = temporary")
    wait_for(lambda: tree.states() == {"p.1": "failed", "p.2": "failed"}, "both to fail")
    tree.write("run.sh", "exec dummy")
    wait_for(lambda: tree.states() == {"p.1": "running", "p.2": "running"}, "both to run")


def test_what_an_operator_stopped_stays_stopped(tree, desk):
    desk.up()
    tree.ctl("stop", "a")
    tree.mark().write("src/main.py", "2")
    desk.stays()
    assert tree.states()["a"] == "stopped"


def test_a_build_runs_again_before_the_server_that_comes_after_it(tree):
    tree.write("src", "1")
    tree.up("""
        [worker:server]
        shell = cat built >> served; exec sleep 600
        after = build
        watch = src

        [worker:build]
        shell = sleep 0.2; cp src built
        ready = exit
        watch = src
    """)
    wait_for(lambda: tree.read("served") == "1", "the first build")
    tree.write("src", "2")
    wait_for(lambda: len(tree.read("served")) > 1, "a restart")
    assert tree.read("served") == "12"


def test_with_a_port_the_last_good_version_serves(tree):
    site = Site(tree)
    good = tree.read("server.js")
    tree.up(site.ini("watch = *.js", kind="worker").replace("canary = 0", "canary = 1h"))
    first = site.get()["pid"]
    tree.write("server.js", "syntax error(")
    tree.wait_output("web runs on as it was before server.js changed")
    assert site.get()["pid"] == first
    assert "runs as before server.js changed" in tree.status()["web"]["note"]

    # This one never listens, and the next save does not wait for it.
    tree.write("server.js", "console.log('hanging'); setInterval(() => {}, 1000)")
    tree.wait_output("hanging")
    tree.write("server.js", good.replace("env.VERSION,", "'mended',"))
    wait_for(lambda: site.get()["version"] == "mended", "the mended version")
    wait_for(lambda: "server.js changed" in tree.ctl("why", "web").stdout, "the old one's end")
    assert "runs as before" not in tree.status()["web"]["note"]


def test_a_pool_is_rolled_only_once_its_build_succeeds(tree):
    tree.write("build.sh", "true")
    tree.up("""
        [pool:p]
        command = dummy
        size = 2
        ready = notify
        pre_start = sh build.sh
        min_uptime = 100ms
        watch = *.sh
    """)
    tree.wait_event("start p.1")
    tree.wait_event("start p.2")
    tree.mark().write("build.sh", "false")
    tree.wait_output("p.1 runs on as it was before build.sh changed")
    assert tree.events() == []
    tree.write("build.sh", "true")
    tree.wait_event("stop p.2")
    tree.wait_event("stop p.1")
    events = tree.events()
    assert len(events) == 4
    assert all(events.index(f"start {name}") < events.index(f"stop {name}") for name in ("p.1", "p.2"))


def test_a_function_answers_with_its_new_code(tree):
    tree.write("job.py", "def run(text): return 'old'")
    tree.up("[pool:p]\nfunction = job.py:run\nmin_uptime = 100ms\nwatch = .")
    assert tree.ctl("call", "p", "x").stdout == "old\n"
    tree.write("job.py", "def run(text): return 'newer'")
    wait_for(lambda: tree.ctl("call", "p", "x").stdout == "newer\n", "the new code")


@pytest.mark.parametrize("how", ["crash", "upgrade", "reload"])
def test_watching_goes_on(tree, desk, how):
    desk.up()
    tree.crash() if how == "crash" else tree.ctl(how)
    desk.stays()
    tree.write("src/main.py", "2")
    desk.restarts_once("src/main.py")


def test_a_save_that_a_dying_supervisor_missed_is_taken_up(tree, desk):
    for number in range(20):
        tree.write(f"src/{number}/older.py", "")
    desk.up()
    os.kill(tree.supervisor(), signal.SIGSTOP)
    tree.write("src/main.py", "2")
    tree.crash()
    desk.restarts_once("src/main.py")


def test_a_save_in_an_overflow_is_taken_up(tree, desk):
    room = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if room > 100_000:
        pytest.skip("the queue is too long to fill")
    noise = [tree.write(f"src/{name}.tmp", "") for name in "ab"]
    desk.up()
    supervisor = tree.supervisor()
    os.kill(supervisor, signal.SIGSTOP)
    try:
        for number in range(room + 100):
            os.utime(noise[number % 2])
        tree.write("src/new/main.py", "2")
    finally:
        os.kill(supervisor, signal.SIGCONT)
    desk.restarts_once("src/new/main.py")


def test_a_reload_changes_what_is_watched_and_restarts_nothing(tree, desk):
    desk.up()
    tree.write("lib/x.py", "")
    desk.stays()
    tree.write(tree.config, desk.ini("watch = lib"))
    tree.ctl("reload")
    tree.write("src/main.py", "2")
    desk.stays()
    tree.write("lib/x.py", "2")
    desk.restarts_once("lib/x.py")


@pytest.mark.parametrize("limit, most", [("watches", 5), ("instances", 0)])
def test_running_out_names_the_cure(tree, limit, most):
    # The limits under /proc/sys/user are the namespace's own.
    lowered = ["unshare", "-Ur", "sh", "-ec", f'echo {most} >/proc/sys/user/max_inotify_{limit}; exec "$@"', "-"]
    if tree.run(*lowered, "true", code=None).returncode:
        pytest.skip("needs user namespaces")
    for number in range(10):
        tree.write(f"src/big/{number}/x", "")
    ini = "[worker:a]\ncommand = dummy\nwatch = src\n"
    tree.up(ini, argv=[*lowered, "coppice", tree.config])
    tree.wait_output(f"sysctl fs.inotify.max_user_{limit}=")
    assert f"fs.inotify.max_user_{limit}" in tree.ctl("status").stdout
    assert tree.states() == {"a": "running"}
    if limit == "watches":
        tree.write(tree.config, ini + "watch_ignore = big\n")
        tree.ctl("reload")
        tree.write("src/x", "")
        tree.wait_event("start a", 2)
        assert "inotify" not in tree.status()["a"]["note"]


@pytest.mark.parametrize(
    "line, message",
    [
        ("watch = true", "is not a list of patterns"),
        ("watch = *.{js", "has a { with no }"),
        ("watch = src !src/x", "put it in watch_ignore"),
        ("watch = */../x", ".. only at its start"),
        ("watch = " + "{a,b}" * 9, "the limit is 256 patterns"),
        ("watch = src\nevery = 1m", "already says when it runs"),
    ],
)
def test_a_bad_pattern_is_refused_at_its_line(tree, line, message):
    tree.write(tree.config, f"[worker:a]\ncommand = dummy\n{line}\n")
    result = tree.run("coppice", "check", tree.config, code=None)
    assert result.returncode and "coppice.ini:3" in result.stderr and message in result.stderr


def test_a_procfile_watches_by_a_comment_and_outlives_a_bad_save(tree):
    tree.write("run.sh", "exec dummy")
    procfile = tree.write("Procfile", "# coppice: watch = *.sh\na: sh run.sh\nb: dummy\n")
    tree.up(argv=["coppice", procfile]).wait_event("start a")
    tree.write("run.sh", "exit 1")
    tree.wait_state("a", "backoff")
    tree.write("run.sh", "exec dummy")
    tree.wait_event("start a", 2)
    assert tree.events().count("start b") == 1
