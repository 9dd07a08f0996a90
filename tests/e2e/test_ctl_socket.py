"""Where the control socket is, how coppicectl finds it, and who may use it."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, needs_root, wait_for

ONE = "[worker:a]\ncommand = dummy\nready = notify\n"
NOBODY = dict(user=65534, group=65534, extra_groups=[])


@pytest.fixture
def bare(tree):
    """A tree with no hint of a socket in its environment."""
    del tree.env["COPPICE_SOCKET"]
    tree.runtime = tree.dir / "run"
    tree.env["COPPICE_RUNTIME_DIR"] = str(tree.runtime)
    return tree


def await_tree(tree, *hint, **options):
    wait_for(lambda: tree.ctl(*hint, "wait", "all", code=None, **options).returncode == 0)


def config_of(tree, *hint, **options):
    return json.loads(tree.ctl(*hint, "status", "--json", **options).stdout)["config"]


def share_programs(tree):
    tree.share()
    for program in "coppice", "coppicectl":
        shutil.copy(BUILD / program, tree.env["PATH"].partition(":")[0])


def test_the_socket_follows_from_the_files_real_path(bare):
    bare.launch(ONE)
    await_tree(bare)
    (path,) = bare.runtime.glob("*.sock")
    assert stat.S_IMODE(bare.runtime.stat().st_mode) == 0o700
    assert path.is_socket() and stat.S_IMODE(path.stat().st_mode) == 0o600
    (bare.dir / "alias.ini").symlink_to(bare.config)
    bare.ctl("-c", bare.dir / "alias.ini", "restart", "a", cwd="/")
    bare.config.unlink()
    bare.ctl("-c", bare.config, "shutdown", cwd="/")
    assert list(bare.runtime.iterdir()) == []


def test_the_option_beats_the_variable_which_beats_the_key(bare):
    bare.write(bare.config, "[supervisor]\nsocket = key.sock\n" + ONE)
    variable = {"COPPICE_SOCKET": "variable.sock"}
    for arguments, env, expected in [
        (["--socket", "option.sock"], variable, "option.sock"),
        ([], variable, "variable.sock"),
        ([], variable | {"COPPICE_NAME": "inner"}, "key.sock"),
    ]:
        bare.launch(argv=["coppice", *arguments], env=bare.env | env)
        await_tree(bare, "--socket", expected)
        assert [path.name for path in bare.dir.glob("*.sock")] == [expected]
        bare.ctl("-c", bare.config, "shutdown", cwd="/")


def test_only_a_verb_that_reads_may_guess_and_only_among_one(bare):
    first, second = bare.write("x/first.ini", ONE), bare.write("x/second.ini", ONE)
    assert "no coppice is running" in bare.ctl("status", code=5).stderr
    bare.spawn("coppice", first)
    await_tree(bare, "-c", first)
    assert config_of(bare) == str(first)
    assert f"-c {first}" in bare.ctl("stop", "a", code=5).stderr
    bare.write(bare.config, ONE)
    assert "this is another tree" in bare.ctl("status").stderr
    assert bare.ctl("metrics").stderr.count("this is another tree") == 1
    bare.spawn("coppice", second)
    await_tree(bare, "-c", second)
    choices = bare.ctl("status", code=5).stderr
    assert f"-c {first}" in choices and f"-c {second}" in choices


def test_a_tree_is_found_after_a_deploy_moves_its_link(bare):
    bare.write("v1/coppice.ini", ONE)
    bare.write("v2/coppice.ini", ONE + "[worker:b]\ncommand = dummy")
    current = bare.dir / "current"
    current.symlink_to("v1")
    bare.launch(argv=["coppice", current / "coppice.ini"])
    await_tree(bare, "-c", current / "coppice.ini")
    current.unlink(), current.symlink_to("v2")
    bare.ctl("reload", cwd=current)
    assert bare.ctl("-c", current / "coppice.ini", "pid", "b").stdout


def test_a_path_too_long_for_an_address_works(bare):
    path = bare.write("d" * 200 + "/" + "e" * 200 + "/keep", "").with_name("s" * 150)
    bare.write(bare.config, ONE)
    bare.launch(argv=["coppice", "--socket", path])
    await_tree(bare, "--socket", path)
    assert path.is_socket() and config_of(bare) == str(bare.config)


def test_a_stale_socket_is_replaced(tree):
    tree.up(ONE).stop(signal.SIGKILL)
    wait_for(lambda: tree.ctl("status", code=None).returncode == 5)
    if not tree.socket.exists():
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(str(tree.socket))
    assert tree.up().states() == {"a": "running"}


def test_a_deleted_socket_comes_back_with_its_directory(bare):
    bare.launch(ONE)
    await_tree(bare)
    next(bare.runtime.glob("*.sock")).unlink()
    await_tree(bare)
    shutil.rmtree(bare.runtime)
    await_tree(bare)
    assert bare.events() == ["start a"]


def test_the_link_to_a_socket_comes_back_and_never_leads_to_another_tree(bare):
    bare.launch("[supervisor]\nsocket = key.sock\n" + ONE)
    await_tree(bare)
    (link,) = bare.runtime.glob("*.sock")
    link.unlink()
    await_tree(bare)
    bare.ctl("shutdown")
    link.symlink_to(bare.dir / "key.sock")  # as SIGKILL leaves it
    other = bare.write("other.ini", bare.read(bare.config))
    bare.launch(argv=["coppice", other])
    await_tree(bare, "-c", other)
    bare.ctl("-c", bare.config, "stop", "all", code=5)


def test_a_file_or_anothers_socket_at_the_path_is_left_alone(tree):
    tree.write(tree.config, ONE)
    tree.socket.write_text("precious")
    assert "is not a socket" in tree.run("coppice", code=2).stderr
    assert tree.socket.read_text() == "precious"
    tree.socket.unlink()
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(tree.socket))
        other.listen()
        assert "already listens" in tree.run("coppice", code=2).stderr
    assert tree.events() == []


def test_with_nowhere_to_listen_the_tree_runs_and_listens_when_it_can(tree):
    tree.socket = tree.dir / "later/control.sock"
    tree.env["COPPICE_SOCKET"] = str(tree.socket)
    tree.launch(ONE).wait_event("ready a")
    tree.wait_output("warning: running without a control socket")
    tree.socket.parent.mkdir()
    await_tree(tree)


def test_a_runtime_directory_that_others_can_write_is_not_used(bare):
    bare.runtime.mkdir()
    bare.runtime.chmod(0o777)
    bare.launch(ONE).wait_event("ready a")
    bare.wait_output("only this user can write")
    assert list(bare.runtime.iterdir()) == []


@needs_root
def test_another_user_is_refused_even_if_the_file_lets_them_in(tree):
    share_programs(tree)
    tree.socket = tree.dir / "control.sock"
    tree.env["COPPICE_SOCKET"] = str(tree.socket)
    tree.up(ONE)
    assert "owner and root" in tree.ctl("stop", "a", code=5, **NOBODY).stderr
    tree.socket.chmod(0o666)
    assert "owner and root" in tree.ctl("stop", "a", code=1, **NOBODY).stderr
    assert tree.states() == {"a": "running"}


@needs_root
def test_root_reaches_a_users_tree_by_its_file_only_if_the_user_owns_that(bare):
    share_programs(bare)
    bare.launch(ONE, **NOBODY)
    await_tree(bare, **NOBODY)
    bare.ctl("-c", bare.config, "status", code=5)
    bare.ctl("--socket", next(bare.runtime.glob("*.sock")), "status")
    os.chown(bare.config, 65534, 65534)
    bare.ctl("-c", bare.config, "shutdown")


@needs_root
def test_the_client_does_not_talk_to_another_users_socket(bare):
    share_programs(bare)
    listen = "import socket, sys; s = socket.socket(socket.AF_UNIX); s.bind('fake'); s.listen();"
    other = dict(user=65533, umask=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    listener = bare.spawn(sys.executable, "-c", listen + "print(flush=True); input()", **other)
    listener.stdout.readline()
    assert "another user" in bare.ctl("-s", "fake", "status", code=5, **NOBODY).stderr


@needs_root
def test_the_runtime_directory_is_the_same_from_anywhere_and_cannot_be_claimed_first(bare):
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    share_programs(bare)
    del bare.env["COPPICE_RUNTIME_DIR"]
    bare.write(bare.config, ONE)
    # A private /tmp and /run, in which only this test's directory is as it was.
    script = """
        top=$(dirname "$PWD"); tree=$PWD
        mount -t tmpfs -o mode=755 none /run; mkdir /run/top; mount --bind "$top" /run/top
        mount -t tmpfs none /dev/shm; mount -t tmpfs none /tmp
        mkdir "$top"; mount --bind /run/top "$top"; cd "$tree"
        install -d -o 65533 -m 777 /tmp/coppice-65534
        user="setpriv --reuid 65534 --regid 65534 --clear-groups"
        $user env TMPDIR=/a XDG_RUNTIME_DIR=/b coppice >&2 &
        trap 'kill $! 2>/dev/null || true; wait' EXIT
        until $user coppicectl wait all; do kill -0 $!; done
        find /tmp/coppice-65534* -type s
        $user env HOME=/c coppicectl shutdown
    """
    path = Path(bare.run("unshare", "--mount", "sh", "-ec", script).stdout.strip())
    assert path.match("/tmp/coppice-65534.??????/*.sock")
