"""What a worker leaves behind: its clean-up gets time, and its daemons are explained."""

import shutil

import pytest
from harness import alive, wait_for
from watch.processes import children

TRAP = """
    trap 'sleep .3; echo $? >> slept; exit' TERM
    echo up
    while :; do sleep 60 & wait; done
"""


@pytest.mark.parametrize("key", ["command", "shell"])
def test_a_clean_up_below_two_wrappers_is_not_signalled(tree, key):
    tree.write("outer", "sh inner; true")
    tree.write("inner", "sh script; true")
    tree.write("script", TRAP)
    tree.up(f"[pool:p]\nsize = 12\n{key} = sh outer\nready = log:up\nstop_timeout = 5s")
    tree.ctl("stop", "p")
    assert tree.read("slept").split() == ["0"] * 12


@pytest.mark.parametrize("group", ["false", "true"])
def test_a_clean_up_may_outlive_the_main_process(tree, group):
    tree.write("flush", "sleep .3; echo $? > slept")
    tree.write("main", "trap 'setsid sh flush & exit' TERM\ndummy & wait")
    tree.up(f"[worker:a]\ncommand = sh main\nready = notify\nstop_group = {group}")
    tree.ctl("stop", "a")
    assert tree.read("slept") == "0\n"
    assert tree.events("stop") == ["stop a"]


def test_a_clean_up_ends_at_stop_timeout(tree):
    tree.up("[worker:a]\ncommand = dummy on-stop daemon\nready = notify\nstop_timeout = 1s")
    tree.ctl("stop", "a")
    assert not alive(tree.dummy_pid("a/daemon"))
    assert tree.events("stop") == ["stop a"]
    tree.wait_output("what a left did not end within 1s")


NGINX = "pid nginx.pid; error_log stderr; events {}"


@pytest.mark.parametrize(
    "command, program, cure",
    [
        (
            "redis-server --port 0 --unixsocket r.sock --daemonize yes --pidfile r.pid",
            "redis-server",
            "with --daemonize no",
        ),
        (
            f"{shutil.which('nginx') or '/usr/sbin/nginx'} -p . -e stderr -c nginx.conf",
            "nginx",
            "with -g 'daemon off;'",
        ),
        ("dummy daemon exit=0", "dummy", "with no daemon option and no &"),
    ],
)
def test_a_program_that_daemonizes_is_explained(tree, command, program, cure):
    tree.write("nginx.conf", NGINX)
    tree.start(f"[worker:a]\ncommand = {command}\nbackoff = 1h..1h\nstop_timeout = 1s")
    tree.wait_state("a", "backoff")
    text = f"left {program} in the background, which Coppice ended; run it in the foreground, {cure}"
    text += ", or set `ready = fork`"
    tree.wait_output(f"coppice: a {text}")
    assert text in tree.ctl("status", code=3).stdout
    assert f"    it {text}" in tree.ctl("why", "a").stdout


def test_what_a_crash_or_a_stop_leaves_is_no_daemon(tree):
    tree.up("[worker:a]\ncommand = dummy child\nready = notify")
    tree.end("a", code=1).wait_state("a")
    tree.ctl("stop", "a")
    assert "background" not in tree.output() + tree.ctl("why", "a").stdout


def test_the_daemons_of_a_large_tree_each_end_in_their_workers_turn(tree):
    names = [f"w{i}" for i in range(120)]
    tree.up(
        "[supervisor]\nstart = sequential\n"
        + "".join(f"[worker:{name}]\ncommand = dummy child daemon\nready = notify\n" for name in names)
    )
    tree.ctl("stop", *names[20:])
    ends = [entry.name.split("/")[0] for entry in tree.journal("exit")]
    assert ends == [name for name in reversed(names[20:]) for _ in range(3)]
    wait_for(lambda: len(children(tree.process.pid)) == 1 + 2 * 20, "the dead to be reaped")
