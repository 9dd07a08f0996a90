"""What another user can take or plant before root's Coppice gets there."""

import os
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from harness import alive, kill, needs_root, wait_for
from log_tools import supervisor_pid

pytestmark = needs_root

STRANGER = 65534
WORKER = "[worker:a]\ncommand = dummy lock=held daemon\nready = notify\n"
POOL = "[pool:p]\ncommand = routee\nrouting = round_robin\nprotocol = lines\n"

# Binds the addresses in its arguments, where @ marks an abstract one, until its stdin ends.
HOLDER = """
import socket, sys
manner, *names = sys.argv[1:]
held = [socket.socket(type=socket.SOCK_DGRAM if manner == "datagram" else socket.SOCK_STREAM,
                      family=socket.AF_UNIX) for _ in names]
for link, name in zip(held, names):
    link.bind(name.replace("@", "\\0"))
    if manner == "listening":
        link.listen()
print("bound", flush=True)
sys.stdin.read()
"""


def hold(tree, manner, *names):
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    holder = tree.spawn(sys.executable, "-c", HOLDER, manner, *names, user=STRANGER, **pipes)
    assert holder.stdout.readline() == b"bound\n"
    return holder


def abstract_names(pid):
    sockets = {fd.resolve().name for fd in Path(f"/proc/{pid}/fd").iterdir()}
    rows = (line.split() for line in Path("/proc/net/unix").read_text().splitlines())
    return [row[7] for row in rows if f"socket:[{row[6]}]" in sockets and row[-1].startswith("@")]


def theirs(tree, *command):
    """Runs a command as the stranger, in a directory of the stranger's."""
    if not (tree.dir / "theirs").exists():
        tree.share()
        tree.dir.chmod(0o755)
        (tree.dir / "theirs").mkdir()
        os.chown(tree.dir / "theirs", STRANGER, STRANGER)
    tree.run(*command, cwd=tree.dir / "theirs", user=STRANGER)


def private_file(tree, name):
    return tree.write(f"private/{name}", "intact\n", mode=0o600)


def is_intact(path):
    status = path.stat()
    return (stat.S_IMODE(status.st_mode), status.st_uid, path.read_text()) == (0o600, 0, "intact\n")


def start_without_the_lock(tree, manner):
    tree.share()
    names = [name for name in abstract_names(tree.up(WORKER).process.pid) if "coppice" in name]
    assert len(names) == 2
    tree.stop()
    holder = hold(tree, manner, *names)
    tree.mark().up()
    tree.wait_output("another user has taken the public lock")
    return holder


@pytest.mark.parametrize("manner, gives_it_up", [("listening", True), ("silent", False)])
def test_taking_the_lock_first_yields_neither_no_tree_nor_two(tree, manner, gives_it_up):
    holder = start_without_the_lock(tree, manner)
    if gives_it_up:
        holder.communicate()
    assert "already running" in tree.run("coppice", "--socket", "other.sock", code=2).stderr
    assert tree.events() == ["start a", "start a/daemon"]


def test_without_the_lock_a_new_start_still_ends_what_the_last_one_left(tree):
    start_without_the_lock(tree, "listening")
    left = tree.dummy_pid("a/daemon")
    both = supervisor_pid(tree), tree.process.pid
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in both:
            kill(pid, number)
    tree.wait_exit()
    assert alive(left)
    tree.up()
    assert not alive(left) and not tree.journal("overlap")


def test_the_last_notify_socket_is_of_no_use_to_take(tree):
    tree.share()
    keeper = tree.up(WORKER).wait_keeper().process.pid
    (name,) = (name for name in abstract_names(keeper) if "coppice" not in name)
    tree.ctl("stop", "a")
    wait_for(lambda: name not in abstract_names(keeper), "the socket to close")
    hold(tree, "datagram", name)
    tree.ctl("start", "a")
    assert tree.states() == {"a": "running"}


SOCKETS = {
    "listen": WORKER + "listen = unix:{}\nlisten_owner = nobody\n",
    "serve": POOL + "serve = unix:{}\n",
    "control": "[supervisor]\nsocket = {}\n" + WORKER,
}
every_socket = pytest.mark.parametrize("kind", SOCKETS)


def configure(tree, kind, path):
    tree.write(tree.config, SOCKETS[kind].format(path))
    if kind == "control":
        del tree.env["COPPICE_SOCKET"]
        tree.socket = tree.dir / path


@every_socket
def test_a_socket_that_another_user_listens_on_stops_the_start(tree, kind):
    theirs(tree, "true")
    hold(tree, "listening", tree.dir / "theirs/s")
    configure(tree, kind, "theirs/s")
    assert "already" in tree.run("coppice", code=2).stderr
    assert tree.events() == [] and (tree.dir / "theirs/s").stat().st_uid == STRANGER


@every_socket
@pytest.mark.parametrize("target", ["file", "new"])
def test_a_link_in_a_sockets_place_is_not_followed(tree, kind, target):
    file = private_file(tree, "file")
    theirs(tree, "ln", "-s", f"../private/{target}", "s")
    configure(tree, kind, "theirs/s")
    if kind == "control":
        tree.up().stop()
    else:
        assert "already in use" in tree.run("coppice", code=2).stderr
    assert is_intact(file) and os.listdir(file.parent) == ["file"]


@every_socket
def test_a_link_cannot_lead_a_socket_into_roots_directory(tree, kind):
    private = private_file(tree, "file").parent
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(private / "s"))
    before = (private / "s").stat()
    theirs(tree, "ln", "-s", "../private", "run")
    configure(tree, kind, "theirs/run/s")
    tree.launch().wait_output("another user's link")
    tree.stop() if kind == "control" else tree.wait_exit()
    assert (private / "s").stat() == before and len(os.listdir(private)) == 2


@every_socket
def test_a_link_may_lead_a_socket_into_its_owners_directory(tree, kind):
    theirs(tree, "sh", "-c", "mkdir release && ln -s release current")
    configure(tree, kind, "theirs/current/s")
    tree.up()
    assert (tree.dir / "theirs/release/s").is_socket()


@pytest.mark.parametrize("swap", ["mv run old && ln -s ../private run", "mv run/roots run/s"])
def test_a_reload_gives_away_only_the_socket_that_was_bound(tree, swap):
    theirs(tree, "mkdir", "run")
    file = private_file(tree, "s")
    tree.write("theirs/run/roots", "intact\n", mode=0o600)
    tree.up(WORKER + "listen = unix:theirs/run/s\nlisten_mode = 660\n")
    theirs(tree, "sh", "-c", swap)
    configure(tree, "listen", "theirs/run/s")
    tree.ctl("reload", code=None)
    assert is_intact(file) and is_intact(tree.dir / "theirs/run/s")
    tree.wait_output("cannot give it its listen_mode and listen_owner")


@pytest.mark.parametrize("target, path", [("private/file", "link"), ("private", "link/new")])
def test_a_link_cannot_lead_dead_letters_to_roots_files(tree, target, path):
    file = private_file(tree, "file")
    theirs(tree, "ln", "-s", f"../{target}", "link")
    tree.up(POOL + f"dead_letters = theirs/{path}\n")
    tree.ctl("call", "p", "die", code=1)
    tree.wait_output('"message":"die"')
    assert is_intact(file) and os.listdir(file.parent) == ["file"]
