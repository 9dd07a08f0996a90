"""Programs that put themselves in the background, and masters that replace themselves."""

import platform
import shutil
import signal
import urllib.request

import pytest
from harness import alive, descendants, free_port, kill, wait_for

NGINX = shutil.which("nginx") or "/usr/sbin/nginx"
REDIS = "redis-server --port 0 --unixsocket r.sock --save '' --daemonize yes --pidfile r.pid"
AWAIT_GO = "until [ -e go ]; do sleep .02; done"
KEEPS_STATUSES = tuple(map(int, platform.release().split(".")[:2])) >= (6, 15)


def pid_in(tree, name, other_than=None):
    def read():
        text = tree.read(name).strip()
        return text and int(text) != other_than and int(text)

    return wait_for(read, f"a pid in {name}")


def wait_main(tree, name, pid):
    wait_for(lambda: tree.pid(name) == pid, f"{name} to be pid {pid}")


def get(port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/", timeout=30) as response:
        return response.read()


def only_coppice_is_left(tree):
    return descendants(tree.process.pid) == [tree.supervisor()]


@pytest.mark.parametrize("keys", ["ready = fork", "ready = fork\npid_file = r.pid", "ready = unix:r.sock\npid_file = r.pid"])
def test_redis_as_a_daemon_is_the_worker(tree, keys):
    tree.up(f"[worker:a]\ncommand = {REDIS}\n{keys}")
    first = pid_in(tree, "r.pid")
    wait_main(tree, "a", first)
    kill(first)
    wait_main(tree, "a", pid_in(tree, "r.pid", other_than=first))
    row = tree.status()["a"]
    assert (row["restarts"], row["last_exit"]["signal"]) == (1, "KILL")
    tree.ctl("stop", "a")
    assert tree.status()["a"]["last_exit"]["code"] == 0
    assert only_coppice_is_left(tree)


def test_a_double_fork_is_followed_to_its_true_exit_status(tree):
    tree.write("daemon", f"echo $$ > real; {AWAIT_GO}; exit 7")
    tree.write("middle", "setsid sh daemon & sleep .2")
    tree.up("[worker:a]\nshell = sh middle &\nready = fork\nrestart = temporary")
    wait_main(tree, "a", pid_in(tree, "real"))
    tree.write("go", "")
    tree.wait_state("a", "failed")
    assert tree.status()["a"]["last_exit"]["code"] == 7


@pytest.mark.parametrize(
    "shell, cause",
    [
        ("true", "exited with code 0 before it was ready; it left nothing running"),
        ("sleep 600 & echo $! > a.pid; exit 3", "exited with code 3 before it was ready"),
        ("sleep 600", "ready_timeout of 1s passed"),
    ],
)
def test_a_start_fails_unless_it_exits_0_and_leaves_a_daemon(tree, shell, cause):
    tree.up(f"""
        [worker:a]
        shell = {shell}
        ready = fork
        pid_file = a.pid
        ready_timeout = 1s
        autostart = false
        restart = temporary
    """)
    assert cause in tree.ctl("start", "a", code=1).stderr
    tree.wait_state("a", "failed")
    assert only_coppice_is_left(tree)


def test_a_pid_file_that_comes_late_picks_the_main_process(tree):
    tree.write("daemon", "sleep .3; echo $$ > a.pid; exec sleep 600")
    tree.up("[worker:a]\nshell = sleep 600 & sh daemon &\nready = fork\npid_file = a.pid")
    assert tree.pid("a") == pid_in(tree, "a.pid")
    assert "its pid_file" not in tree.output()


def test_only_one_of_its_own_processes_is_believed(tree):
    stranger = tree.spawn("sleep", "600")
    tree.write("own", "setsid sleep 600 & echo $! > $COPPICE_NAME.own")
    claims = {"stranger": f"echo {stranger.pid}", "sibling": "cat b.pid", "keeper": "echo $PPID", "init": "echo 1", "everyone": "echo -1"}
    tree.up(
        "[worker:b]\nshell = echo $$ > b.pid; dummy\nready = notify\n"
        + "".join(
            f"[worker:{name}]\nshell = . ./own; {claim} > {name}.pid\nready = fork\npid_file = {name}.pid\nafter = b\n"
            for name, claim in claims.items()
        )
    )
    for name in claims:
        assert tree.pid(name) == pid_in(tree, f"{name}.own")
        tree.wait_output(f"{name}: its pid_file")
    sibling = tree.pid("b")
    tree.ctl("stop", *claims)
    assert stranger.poll() is None and tree.pid("b") == sibling


@pytest.mark.parametrize("how", ["crash", "upgrade"])
def test_a_daemon_outlives_the_supervisor(tree, how):
    tree.up(f"[worker:a]\ncommand = {REDIS}\nready = fork\npid_file = r.pid\nrestart = temporary")
    pid = tree.pid("a")
    tree.crash() if how == "crash" else tree.ctl("upgrade")
    assert tree.pid("a") == pid
    tree.ctl("signal", "TERM", "a")
    tree.wait_state("a", "done")


def test_an_end_while_there_is_no_supervisor_keeps_its_status(tree):
    tree.up(f"[worker:a]\nshell = ({AWAIT_GO}; exit 7) &\nready = fork\nrestart = temporary")
    pid = tree.pid("a")
    kill(tree.supervisor(), signal.SIGSTOP)
    tree.write("go", "")
    wait_for(lambda: not alive(pid), "the daemon to end")
    tree.crash().wait_state("a", "failed")
    assert tree.status()["a"]["last_exit"]["code"] == 7


def test_a_daemon_dies_with_both_of_coppices_processes(tree):
    tree.up(f"[worker:a]\ncommand = {REDIS}\nready = fork\npid_file = r.pid")
    pid, supervisor = tree.pid("a"), tree.supervisor()
    kill(supervisor, signal.SIGSTOP)
    tree.stop(signal.SIGKILL)
    kill(supervisor)
    wait_for(lambda: not alive(pid), "the daemon to die")


WRAPPER = """
    import os, socket, sys, time

    def notify(text):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as out:
            out.sendto(text.encode(), "\\0" + os.environ["NOTIFY_SOCKET"][1:])

    child = os.fork()
    if not child:
        while not os.path.exists("go"):
            time.sleep(0.02)
        os._exit(7)
    open("child", "w").write(str(child))
    notify(f"MAINPID={child}")
    notify(f"MAINPID={os.getppid()}\\nREADY=1")
    if sys.argv[1] == "exits":
        sys.exit(1)
    if sys.argv[1] == "reaps":
        os.wait()
    time.sleep(600)
"""


@pytest.mark.parametrize("parent", ["exits", "reaps", "sleeps"])
def test_mainpid_names_the_main_process(tree, parent):
    tree.write("wrapper.py", WRAPPER)
    tree.up(f"[worker:a]\ncommand = python3 wrapper.py {parent}\nready = notify\nrestart = temporary")
    assert tree.pid("a") == pid_in(tree, "child")
    tree.write("go", "")
    tree.wait_state("a", "failed")
    if parent != "reaps" or KEEPS_STATUSES:
        assert tree.status()["a"]["last_exit"]["code"] == 7
    assert only_coppice_is_left(tree)


@pytest.mark.parametrize("option, ready", [("", "http://127.0.0.1:$PORT/"), ("--daemon", "fork")])
def test_gunicorn_replaces_its_master(tree, option, ready):
    port = free_port()
    tree.write("app.py", "def app(environ, start):\n    start('200 OK', [])\n    return [b'hi']\n")
    tree.up(f"""
        [worker:a]
        env = PORT={port}
        command = gunicorn {option} --bind 127.0.0.1:$PORT --pid g.pid app:app
        ready = {ready}
        pid_file = g.pid
    """)
    for _ in range(2):
        old = pid_in(tree, "g.pid")
        assert (tree.pid("a"), get(port)) == (old, b"hi")
        tree.ctl("signal", "USR2", "a")
        new = pid_in(tree, "g.pid.2")
        tree.ctl("signal", "TERM", "a")
        wait_main(tree, "a", new)
    assert get(port) == b"hi"
    assert tree.status()["a"]["restarts"] == 0
    tree.ctl("stop", "a")
    assert only_coppice_is_left(tree)


@pytest.fixture
def nginx(tree):
    tree.write("nginx.conf", "pid nginx.pid; error_log stderr; events {}")
    return tree.up(f"""
        [worker:a]
        command = {NGINX} -p . -e stderr -c nginx.conf
        ready = fork
        pid_file = nginx.pid
    """)


@pytest.mark.parametrize("survivor", ["new", "old"])
def test_a_binary_upgrade_of_nginx_can_be_completed_or_undone(nginx, survivor):
    old = pid_in(nginx, "nginx.pid")
    wait_for(lambda: descendants(old), "its worker")
    nginx.ctl("signal", "USR2", "a")
    new = pid_in(nginx, "nginx.pid", other_than=old)
    wait_for(lambda: descendants(new), "the new worker")
    nginx.crash()
    stays, goes = (new, old) if survivor == "new" else (old, new)
    kill(goes, signal.SIGQUIT)
    wait_for(lambda: not alive(goes), "one master to end")
    wait_main(nginx, "a", stays)
    assert nginx.status()["a"]["restarts"] == 0
    nginx.ctl("stop", "a")
    assert only_coppice_is_left(nginx)


def test_the_workers_of_a_killed_master_are_not_taken_for_it(nginx):
    master = nginx.pid("a")
    workers = wait_for(lambda: descendants(master), "its worker")
    kill(master)
    wait_main(nginx, "a", pid_in(nginx, "nginx.pid", other_than=master))
    assert not any(map(alive, workers))
    assert nginx.status()["a"]["restarts"] == 1


def test_kept_leftovers_live_until_the_last_ends_or_a_stop(tree):
    tree.write("service", "for i in 1 2; do setsid sleep 600 > /dev/null 2>&1 & echo $! > $i.pid; done")
    keys = "leftovers = keep\nrestart = temporary\nmin_uptime = 0"
    tree.up(f"[worker:a]\ncommand = sh service\n{keys}\n[worker:job]\ncommand = true\n{keys}")
    one, two = pid_in(tree, "1.pid"), pid_in(tree, "2.pid")
    wait_main(tree, "a", one)
    tree.wait_state("job", "done")
    kill(one)
    wait_main(tree, "a", two)
    tree.ctl("stop", "a")
    assert not alive(two)


@pytest.mark.parametrize(
    "keys", ["startsecs=0\nautorestart=false", "startsecs=0", "autorestart=false\nstartsecs=2"]
)
def test_the_daemon_of_an_imported_service_start_lives_until_it_is_stopped(tree, keys):
    tree.write("service", f"{REDIS} --logfile r.log")
    tree.config = tree.write("supervisord.conf", f"[supervisord]\n[program:x]\ncommand=sh service start\n{keys}")
    pid = pid_in(tree.up(), "r.pid")
    wait_main(tree, "x", pid)
    assert tree.states() == {"x": "running"}
    tree.ctl("restart", "x")
    assert not alive(pid)
    pid = pid_in(tree, "r.pid", other_than=pid)
    assert tree.stop() == 0
    assert not alive(pid)
