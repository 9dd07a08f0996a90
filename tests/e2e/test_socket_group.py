"""What a member of `socket_group` can do, and that it is nothing more."""

import contextlib
import json
import os
import re
import shutil
import socket
import stat
import struct

import pytest
from harness import BUILD, ROOT, needs_root, wait_for
from harness.wire import Client, frame

pytestmark = needs_root

GROUP = 65500
MEMBER = dict(user=65533, group=65533, extra_groups=[65400, GROUP])
STRANGER = dict(user=65532, group=65532, extra_groups=[65400])
SECRET = "hunter2"
TREE = f"""
[supervisor]
socket_group = {GROUP}
min_uptime = 0
env = PASSWORD={SECRET}
[worker:a]
command = dummy
ready = notify
[pool:echo]
command = cat
size = 1
protocol = lines
"""
OPEN = """status why pid wait logs events history usage graph forecast routees dead-letters
          start stop restart signal""".split()


@pytest.fixture
def shared(tree):
    """With no hint of the socket, which is in a runtime directory that Coppice makes."""
    tree.share()
    for program in "coppice", "coppicectl":
        shutil.copy(BUILD / program, tree.env["PATH"].partition(":")[0])
    del tree.env["COPPICE_SOCKET"]
    tree.env["COPPICE_RUNTIME_DIR"] = str(tree.dir / "run")
    return tree


def boot(tree, **options):
    tree.launch(TREE, **options)
    wait_for(lambda: tree.ctl("wait", "all", code=None, **options).returncode == 0)
    (tree.socket,) = (tree.dir / "run").glob("*.sock")
    return tree


@contextlib.contextmanager
def as_member():
    groups = os.getgroups()
    os.setgroups([GROUP])
    os.seteuid(MEMBER["user"])
    try:
        yield
    finally:
        os.seteuid(0)
        os.setgroups(groups)


def member_client(tree):
    with as_member():
        return Client(tree)


def test_a_member_can_do_what_is_listed(shared):
    tree = boot(shared)
    for change in lambda: None, lambda: tree.ctl("upgrade"), tree.crash:
        change()
        first = tree.pid("a")
        tree.ctl("-c", tree.config, "restart", "a", cwd="/", **MEMBER)
        assert tree.pid("a") != first
    tree.ctl("stop", "a", **MEMBER)
    assert tree.states()["a"] == "stopped"
    tree.ctl("start", "a", **MEMBER)
    tree.ctl("signal", "CONT", "a", **MEMBER)
    assert tree.ctl("call", "echo", "hi", **MEMBER).stdout == "hi\n"
    assert tree.ctl("map", "echo", input="1\n2\n", **MEMBER).stdout == "1\n2\n"
    tree.ctl("cast", "echo", "hi", **MEMBER)
    assert "hi" in tree.ctl("broadcast", "echo", "hi", **MEMBER).stdout
    tree.ctl("status", user=65533, group=GROUP, extra_groups=[])


def test_every_other_verb_is_refused_and_none_gives_the_environment(shared):
    tree = boot(shared)
    table = (ROOT / "supervisor/daemon/control/control.c").read_text()
    verbs = re.findall(r'\{"([\w-]+)", serve_', table)
    assert set(OPEN) | {"reload", "shutdown", "upgrade", "scale", "purge"} < set(verbs)
    before = tree.supervisor(), tree.pid("echo.1")
    requests = [(verb, {}) for verb in verbs]
    requests += [("dead-letters", {"retry": True}), ("dead-letters", {"purge": True})]
    for verb, fields in requests:
        name = "echo" if verb in ("routees", "dead-letters", "scale", "poison", "purge") else "a"
        with member_client(tree) as client:
            client.send(verb, name, signal="CONT", **fields)
            answer = ([client.item()], {}) if verb == "events" else client.answer()
        is_refused = "only the tree's owner and root" in answer[1].get("error", "")
        assert is_refused == (verb not in OPEN or bool(fields)), verb
        assert SECRET not in json.dumps(answer), verb
        assert not is_refused or not answer[0]
    assert (tree.supervisor(), tree.pid("echo.1")) == before


def test_the_frames_of_a_workers_channel_are_refused(shared):
    tree = boot(shared)
    call, room, failure = 16, 19, 24
    for kind in [*range(2, call), *range(room + 1, 40)]:
        with member_client(tree) as client:
            client.socket.sendall(frame(struct.pack("<QBHH", 1, 0, 1, 0) + b"a", kind))
            client.socket.shutdown(socket.SHUT_WR)
            reply = b"".join(iter(lambda: client.socket.recv(4096), b""))
        assert reply[5] == (failure if kind > room else 3), kind
        assert re.search(b"hangs up|is no request", reply), kind
    assert tree.states() == {"a": "running", "echo.1": "running"}


def test_a_stranger_is_refused_even_if_the_file_lets_them_in(shared):
    tree = boot(shared)
    status = tree.socket.stat()
    assert (stat.S_IMODE(status.st_mode), status.st_gid) == (0o660, GROUP)
    assert "socket_group" in tree.ctl("status", code=5, **STRANGER).stderr

    def ask():
        tree.socket.chmod(0o666)
        result = tree.ctl("-s", tree.socket, "stop", "a", code=None, **STRANGER)
        assert "owner and root" in result.stderr
        return result.returncode == 1

    wait_for(ask, "a refusal by the daemon itself")
    assert tree.states()["a"] == "running"


def test_a_deleted_socket_comes_back_for_the_group(shared):
    tree = boot(shared)
    shutil.rmtree(tree.dir / "run")
    wait_for(lambda: tree.ctl("status", code=None, **MEMBER).returncode == 0)


def test_a_reload_shuts_the_group_out_and_lets_it_in(shared):
    tree = boot(shared)
    with member_client(tree) as follower:
        follower.send("events").item()
        tree.write(tree.config, TREE.replace(f"socket_group = {GROUP}\n", ""))
        tree.ctl("reload")
        assert "owner and root" in follower.answer()[1]["error"]
    tree.ctl("status", code=5, **MEMBER)
    tree.write(tree.config, TREE)
    tree.ctl("reload")
    tree.ctl("status", **MEMBER)


def test_the_owner_need_not_be_root(shared):
    tree = boot(shared, user=65534, group=65534, extra_groups=[GROUP])
    tree.ctl("-s", tree.socket, "restart", "a", **MEMBER)
    tree.ctl("status", code=5, **MEMBER)
    os.chown(tree.config, 65534, 65534)
    tree.ctl("restart", "a", **MEMBER)


def test_an_owner_outside_the_group_is_told(shared):
    boot(shared, user=65534, group=65534, extra_groups=[]).wait_output("add Coppice's user")


def test_an_unknown_group_is_named_with_its_line(tree):
    tree.write(tree.config, TREE.replace(str(GROUP), "no-such-group"))
    assert "coppice.ini:2" in tree.run("coppice", "check").stderr
