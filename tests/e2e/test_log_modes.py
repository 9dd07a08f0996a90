"""Who may read the log files that Coppice creates."""

import pwd
import stat

import pytest
from harness import needs_root, wait_for
from log_tools import job


def mode(tree, name):
    return stat.S_IMODE((tree.dir / name).stat().st_mode)


@pytest.mark.parametrize(
    "keys, umask, modes",
    [
        ([], 0o022, (0o640, 0o640)),
        ([], 0o077, (0o600, 0o600)),
        (["log_mode = 0664"], 0o022, (0o664, 0o664)),
        (["log_mode = 0644", "stderr_log_mode = 0600"], 0o077, (0o644, 0o600)),
    ],
)
def test_the_mode_of_a_new_log(tree, keys, umask, modes):
    job(tree, ["command = echo hello", "log = out", "stderr_log = err", *keys], umask=umask)
    assert (mode(tree, "out"), mode(tree, "err")) == modes
    assert tree.read("out") == "hello\n"


def test_a_file_that_is_there_keeps_its_mode(tree):
    tree.write("out", "", mode=0o604)
    job(tree, ["command = echo hello", "log = out", "log_mode = 0600"])
    assert mode(tree, "out") == 0o604


def run_supervisord_file(tree, daemon_keys, umask):
    config = tree.write("supervisord.conf", f"""
        [supervisord]
        childlogdir = {tree.dir}
        {daemon_keys}
        [program:a]
        command = sh -c "echo 1; echo 2 >&2; exec sleep 600"
        stdout_logfile = {tree.dir}/named.log
        """)
    tree.launch(argv=["coppice", config], umask=umask)
    wait_for(lambda: tree.read("named.log") and tree.read("a-stderr.log"))


@pytest.mark.parametrize(
    "keys, umask, named",
    [("", 0o077, 0o644), ("umask = 002", 0o022, 0o664), ("nodaemon = true", 0o027, 0o640)],
)
def test_an_imported_file_gets_supervisords_modes(tree, keys, umask, named):
    run_supervisord_file(tree, keys, umask)
    assert (mode(tree, "named.log"), mode(tree, "a-stderr.log")) == (named, 0o600)


@needs_root
def test_and_its_owner(tree):
    tree.share()
    run_supervisord_file(tree, "user = nobody", 0o022)
    nobody = pwd.getpwnam("nobody")
    for name in "named.log", "a-stderr.log":
        status = (tree.dir / name).stat()
        assert (status.st_uid, status.st_gid) == (nobody.pw_uid, nobody.pw_gid)
