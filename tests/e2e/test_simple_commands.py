"""A shell gives way to the program that it runs, wherever that changes nothing else."""

import urllib.request

import pytest
from harness import DEADLINE, free_port

DRAINS = """
    #!/usr/bin/python3 -S
    import signal, subprocess, sys, time
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)

    def drain(*_):
        child.communicate()
        print("its child exited", child.returncode)
        sys.exit()

    signal.signal(signal.SIGTERM, drain)
    signal.signal(signal.SIGHUP, lambda *_: print("it reloads"))
    print("it serves")
    while True:
        time.sleep(0.05)
"""


@pytest.mark.parametrize("line", ["./app --port $PORT", "exec ./app", "cd . && A=1 ./app 2>&1"])
def test_a_procfile_line_gets_signals_itself_and_drains_its_children(tree, line):
    tree.write("app", DRAINS, 0o755)
    tree.write("Procfile", f"web: {line}\n")
    tree.up(argv=["coppice", "Procfile"]).wait_output("it serves")
    tree.ctl("signal", "HUP", "web")
    tree.wait_output("it reloads")
    assert tree.stop() == 0
    assert "its child exited 0\n" in tree.output()


@pytest.mark.parametrize("text", ["gunicorn app:app", "cd . && A=1 gunicorn ${APP:-app}:app >log"])
def test_gunicorn_takes_the_socket(tree, text):
    port = free_port()
    tree.write("app.py", "def app(_, begin):\n    begin('200 OK', [])\n    return [b'served']\n")
    tree.up(f"[worker:web]\nshell = {text}\nlisten = tcp:{port}\nready = notify")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/", timeout=DEADLINE) as response:
        assert response.read() == b"served"


def test_nginx_reloads_at_hup_and_stops_at_quit(tree):
    conf = "daemon off; pid pid; error_log stderr notice; events {{}} worker_processes {};"
    tree.write("nginx.conf", conf.format(1))
    tree.env["PATH"] += ":/usr/sbin"
    tree.up("""
        [worker:web]
        shell = nginx -e stderr -p "$PWD" -c nginx.conf
        ready = log:start worker process [0-9]
        stop_signal = QUIT
    """)
    pid = tree.pid("web")
    assert int(tree.read("pid")) == pid
    tree.ctl("signal", "HUP", "web")
    tree.wait_output("reconfiguring")
    tree.ctl("stop", "web")
    assert tree.status()["web"]["last_exit"]["code"] == 0 == tree.status()["web"]["restarts"]


GIVES_WAY = [
    "dummy",
    "dummy # a comment; it's | all & (that)",
    "A='x; y' B=$(echo \")\" | cat) dummy",
    "$NOTHING `echo dummy` ${NOTHING:+a|b} 2>&1 </dev/null",
    '"dum"my;',
    "echo a | cat; false || dummy",
]
STAYS = [
    "dummy | cat",
    "cat | dummy",
    "dummy; echo done",
    "trap 'echo bye' EXIT; dummy",
    "sleep 100 & dummy",
    "f() { dummy; true; }; f",
    ". ./functions && f",
    "if true; then dummy; true; fi",
    "! dummy",
]


def test_only_a_shell_with_nothing_left_to_do_gives_way(tree):
    tree.write("functions", "f() { dummy; true; }\n")
    texts = {f"w{i}": text for i, text in enumerate(GIVES_WAY + STAYS)}
    tree.up("".join(f"[worker:{name}]\nshell = {text}\n" for name, text in texts.items()))
    direct = [text for name, text in texts.items() if tree.dummy_pid(name) == tree.pid(name)]
    assert direct == GIVES_WAY


def test_assignments_reach_the_program_and_builtins_still_work(tree):
    tree.write("Procfile", "a: A='b c' printenv A\n")
    assert "| b c\n" in tree.run("coppice", "Procfile").stdout
    for line, code in ("exit 7", 7), ("cd /", 0), ("A=1", 0), (":", 0), ("no-such-program", 127):
        tree.write("Procfile", f"a: {line}\n")
        tree.run("coppice", "Procfile", code=code)


def test_a_shell_that_stays_has_its_whole_group_signalled(tree):
    tree.up("[worker:a]\nshell = trap : TERM; dummy; true").wait_event("ready a")
    tree.ctl("stop", "a")
    assert tree.events("stop") == ["stop a"]


def test_a_shell_that_stays_before_a_socket_draws_a_warning(tree):
    for text, warns in (". ./env && gunicorn", True), (". ./env && exec gunicorn", False):
        tree.write(tree.config, f"[worker:web]\nshell = {text}\nlisten = tcp:8000")
        assert ("put `exec` before" in tree.run("coppice", "check").stderr) == warns


def test_quotes_around_a_whole_command_draw_a_warning(tree):
    tree.write(tree.config, '[worker:web]\nshell = "sleep 100"')
    assert "remove the quotes" in tree.run("coppice", "check").stderr
