"""A program's user, who owns its log's directory, cannot choose a file for coppice-rpc to use."""

import os
import pwd

import pytest
from supervisord_tools import UnixConnection, fault, serve

pytestmark = pytest.mark.needs_root
NOBODY = pwd.getpwnam("nobody").pw_uid
PROGRAM = "[program:a]\ncommand = sleep 1000\nautostart = false\nstdout_logfile = %(here)s/theirs/link"


def plant(tree, target, make=os.symlink):
    (tree.dir / "theirs").mkdir()
    os.chown(tree.dir / "theirs", NOBODY, -1)
    make(target, tree.dir / "theirs/link")
    if make is os.symlink:
        os.lchown(tree.dir / "theirs/link", NOBODY, -1)


@pytest.mark.parametrize("make", [os.symlink, os.link])
def test_roots_file_is_neither_read_nor_cleared_as_a_log(tree, make):
    plant(tree, tree.write("private", "root's\n"), make)
    rpc = serve(tree, PROGRAM).supervisor
    assert fault(rpc.readProcessStdoutLog, "a", 0, 0) == (30, "FAILED")
    assert rpc.tailProcessStdoutLog("a", 0, 100)[0] == ""
    assert fault(rpc.clearProcessLogs, "a") == (30, "FAILED: a")
    connection = UnixConnection(tree.dir / "rpc.sock")
    connection.request("GET", "/logtail/a")
    assert connection.getresponse().status == 404
    assert tree.read("private") == "root's\n"


def test_a_link_to_the_users_own_file_is_followed(tree):
    plant(tree, tree.write("own", "theirs\n"))
    os.chown(tree.dir / "own", NOBODY, -1)
    rpc = serve(tree, PROGRAM).supervisor
    assert rpc.readProcessStdoutLog("a", 0, 0) == "theirs\n"
    assert rpc.clearProcessLogs("a") and tree.read("own") == ""


@pytest.mark.parametrize("key", ["pidfile", "logfile"])
def test_roots_file_is_not_written_for_the_daemon(tree, key):
    plant(tree, tree.write("private", "root's\n"))
    rpc = serve(tree, f"[supervisord]\n{key} = %(here)s/theirs/link", "[program:a]\ncommand = sleep 1000")
    assert rpc.supervisor.shutdown() and tree.wait_exit() == 0
    assert tree.read("private") == "root's\n"
    assert "another user's symbolic link" in tree.output()
