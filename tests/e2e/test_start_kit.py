"""What a program may expect of whoever starts it."""

import os
import signal
import sys

import pytest
from harness import free_port, needs_root, wait_for


@pytest.mark.parametrize(
    "name, text",
    [
        ("Procfile", "js: esbuild a.ts --outdir=out --watch\ncat: cat\n"),
        (
            "supervisord.conf",
            "[program:js]\ncommand = esbuild a.ts --outdir=out --watch\nstartsecs = 0\n"
            "[program:cat]\ncommand = cat\nstartsecs = 0\n",
        ),
    ],
)
def test_an_imported_program_that_reads_stdin_runs_on(tree, name, text):
    tree.write("a.ts", "let first: number = 1")
    tree.up(argv=("coppice", tree.write(name, text)))
    wait_for(lambda: "first" in tree.read("out/a.js"), "the first build")
    tree.write("a.ts", "let second: number = 2")
    wait_for(lambda: "second" in tree.read("out/a.js"), "the second build")
    assert tree.states() == {"js": "running", "cat": "running"}
    assert tree.status()["cat"]["restarts"] == 0


def test_stdin_is_null_by_default(tree):
    tree.up("[worker:a]\ncommand = cat\nready = exit\n")
    assert tree.states() == {"a": "done"}


def test_no_worker_can_make_anothers_stdin_non_blocking(tree):
    tree.write("a.py", "import os, signal\nos.set_blocking(0, False)\nprint('set')\nsignal.pause()")
    tree.write("b.py", "import os\nprint('blocking:', os.get_blocking(0))\nos.read(0, 1)")
    tree.up(f"""
        [worker:a]
        command = {sys.executable} a.py
        ready = log:set
        stdin = open
        [worker:b]
        command = {sys.executable} b.py
        stdin = open
    """)
    tree.wait_output("blocking: True")
    assert os.readlink(f"/proc/{tree.pid('b')}/fd/0").startswith("pipe:")
    wait_for(lambda: sorted(os.listdir(f"/proc/{tree.pid('b')}/fd")) == ["0", "1", "2"])


def test_an_open_stdin_outlasts_being_reopened_and_the_supervisor(tree):
    tree.write(
        "a.py",
        """
        import os, select, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.dup2(os.open("/dev/stdin", os.O_RDONLY), 0)
        print("reopened")
        signal.sigwait([signal.SIGUSR1])
        print("ended:", bool(select.select([0], [], [], 0)[0]))
        signal.pause()
        """,
    )
    tree.up(f"[worker:a]\ncommand = {sys.executable} a.py\nready = log:reopened\nstdin = open")
    tree.crash().kill("a", signal.SIGUSR1)
    tree.wait_output("ended: False")


@needs_root
def test_another_user_can_open_its_stdin_by_name(tree):
    tree.up("""
        [worker:a]
        shell = exec 3< /dev/stdin && echo opened && cat <&3
        user = nobody
        directory = /
        stdin = open
    """)
    tree.wait_output("opened")


@pytest.mark.parametrize("env, expected", [("", "'1'"), ("env = PYTHONUNBUFFERED=", "''")])
def test_python_is_unbuffered_unless_env_says_otherwise(tree, env, expected):
    tree.env.pop("PYTHONUNBUFFERED", None)
    tree.write("a.py", "import os\nprint('has', repr(os.environ['PYTHONUNBUFFERED']))")
    tree.up(f"[worker:a]\ncommand = {sys.executable} a.py\nready = exit\n{env}\n")
    tree.wait_output(f"has {expected}")


def test_sigquit_lets_redis_save(tree):
    tree.up("""
        [worker:redis]
        command = redis-server --port 0 --unixsocket r.sock --save "3600 1" --supervised auto
        ready = notify
    """)
    tree.run("redis-cli", "-s", "r.sock", "set", "unsaved", "key")
    assert tree.stop(signal.SIGQUIT) == 0
    assert "unsaved" in tree.read("dump.rdb")


def test_a_colon_in_a_name_does_not_split_the_names_of_sockets(tree):
    tree.up(f"""
        [worker:shop:web]
        command = printenv LISTEN_FDNAMES
        ready = exit
        listen = tcp:{free_port()}
        listen = unix:web.sock
    """)
    tree.wait_output(" shop_web:shop_web\n")
