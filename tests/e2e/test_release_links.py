"""Deploys that move a symbolic link, `current`, from one release to the next."""

import os
import shutil
import socket

import pytest
from harness import alive, wait_for
from test_orphans import FAMILY, kill_together

APP = "[worker:app]\ncommand = ./app\nenv_file = .env\n"


@pytest.fixture
def current(tree):
    for release in "v1", "v2":
        tree.write(f"{release}/app", f"#!/bin/sh\necho release {release}\nexec dummy\n", 0o755)
        tree.write(f"{release}/.env", "A=1\n")
    (tree.dir / "current").symlink_to("v1")
    return tree.dir / "current"


def write_both(tree, name, text):
    for release in "v1", "v2":
        tree.write(f"{release}/{name}", text)


def move(current, release):
    current.with_name("next").symlink_to(release)
    current.with_name("next").rename(current)


def release_of(tree, name="app"):
    return os.path.basename(os.readlink(f"/proc/{tree.pid(name)}/cwd"))


@pytest.mark.parametrize("verb", [("restart", "app"), ("reload",)])
@pytest.mark.parametrize("way", ["absolute", "relative", "inside", "climbing", "Procfile", "include"])
def test_the_new_release_runs(tree, current, way, verb):
    write_both(tree, "coppice.ini", APP)
    write_both(tree, "Procfile", "app: ./app\n")
    tree.write(tree.config, "[supervisor]\ninclude = current/coppice.ini\n")
    path = {
        "absolute": current / "coppice.ini",
        "relative": "current/coppice.ini",
        "inside": "coppice.ini",
        "climbing": "v2/../current/coppice.ini",
        "Procfile": current / "Procfile",
        "include": tree.config,
    }[way]
    cwd = current if way == "inside" else tree.dir
    tree.up(argv=["coppice", path], cwd=cwd, env=tree.env | {"PWD": str(cwd)})
    tree.wait_output("release v1")
    pids = tree.ctl("pid", "app").stdout
    tree.ctl("reload")
    assert tree.ctl("pid", "app").stdout == pids
    move(current, "v2")
    tree.ctl(*verb)
    tree.wait_output("release v2")


def test_a_second_coppice_is_refused_however_it_names_the_new_release(tree, current):
    write_both(tree, "coppice.ini", APP)
    pid = tree.up(argv=["coppice", current / "coppice.ini"]).pid("app")
    move(current, "v2")
    other = ("coppice", "--socket", "other.sock")
    for path in current / "coppice.ini", "v2/coppice.ini":
        assert "already running" in tree.run(*other, path, code=2).stderr
    elsewhere = tree.env | {"COPPICE_RUNTIME_DIR": str(tree.dir / "run")}
    refusal = tree.run(*other, current / "coppice.ini", code=2, env=elsewhere).stderr
    assert f"(pid {tree.process.pid})" in refusal
    assert tree.pid("app") == pid
    tree.stop()
    tree.up(argv=["coppice", current / "coppice.ini"])
    assert release_of(tree) == "v2"


def test_logs_and_sockets_follow_the_link_and_back(tree, current):
    pool = "[pool:echo]\ncommand = cat\nsize = 1\nprotocol = lines\nserve = unix:echo.sock\n"
    write_both(tree, "coppice.ini", APP + "log = app.log\nlisten = unix:app.sock\n" + pool)
    tree.up(argv=["coppice", current / "coppice.ini"])
    wait_for(lambda: "release v1" in tree.read("v1/app.log"), "the first line")
    for release, lines in ("v2", 1), ("v1", 2):
        move(current, release)
        tree.ctl("restart", "all")
        wait_for(lambda: tree.read("current/app.log").count(release) == lines, "the next line")
        with socket.socket(socket.AF_UNIX) as app, socket.socket(socket.AF_UNIX) as echo:
            app.connect(str(current / "app.sock"))
            echo.connect(str(current / "echo.sock"))
            echo.sendall(b"hi\n")
            assert echo.recv(9) == b"hi\n"


def test_workers_still_reach_a_control_socket_that_is_beside_the_file(tree, current):
    ask = "[worker:ask]\nshell = coppicectl pid && echo asked $(pwd -P)\nready = exit\n"
    write_both(tree, "coppice.ini", "[supervisor]\nsocket = ctl.sock\n" + APP + ask)
    del tree.env["COPPICE_SOCKET"]
    tree.launch(argv=["coppice", current / "coppice.ini"])
    tree.wait_output(f"asked {tree.dir}/v1")
    move(current, "v2")
    tree.ctl("-c", current / "coppice.ini", "restart", "ask")
    tree.wait_output(f"asked {tree.dir}/v2")


@pytest.mark.parametrize("kind", ["worker", "pool"])
def test_a_reload_goes_by_the_release_that_each_process_runs(tree, current, kind):
    name = "app" if kind == "worker" else "app.1"
    write_both(tree, "coppice.ini", APP if kind == "worker" else "[pool:app]\ncommand = ./app\nsize = 1\ncanary = 0\n")
    tree.up(argv=["coppice", current / "coppice.ini"])
    move(current, "v2")
    tree.ctl("restart", "app")
    move(current, "v1")
    tree.crash().ctl("reload")
    assert release_of(tree, name) == "v1"

    move(current, "v2")
    tree.ctl("restart", "app")
    pid = tree.pid(name)
    assert "app" not in tree.ctl("reload").stdout
    assert tree.pid(name) == pid


def test_what_a_killed_tree_left_is_ended_after_the_link_has_moved(tree, current):
    write_both(tree, "coppice.ini", FAMILY)
    argv = ["coppice", current / "coppice.ini"]
    daemon = tree.up(argv=argv).dummy_pid("a/daemon")
    kill_together(tree.process.pid, tree.supervisor())
    tree.wait_exit()
    move(current, "v2")
    shutil.rmtree(tree.dir / "v1")
    tree.launch(argv=argv).wait_event("ready a", times=2)
    assert not alive(daemon)


@pytest.mark.parametrize(
    "keys",
    ["command = ./app\ndirectory = current", "command = current/app", "command = sh current/app"],
)
def test_a_reload_follows_a_link_that_is_not_on_the_way_to_the_file(tree, current, keys):
    other = "[worker:other]\ncommand = dummy\n"
    tree.up(f"[pool:app]\n{keys}\nsize = 2\ncanary = 0\nmin_uptime = 0\n{other}")
    tree.wait_output("release v1")
    bystander = tree.pid("other")
    assert "no changes" in tree.ctl("reload").stdout
    move(current, "v2")
    assert f"app ({current} moved)" in tree.ctl("reload").stdout
    wait_for(lambda: tree.output().count("release v2") == 2, "both to run the new release")
    assert "no changes" in tree.ctl("reload").stdout
    assert tree.pid("other") == bystander


def test_a_one_shot_runs_once_in_each_release_whatever_becomes_of_the_supervisor(tree, current):
    tree.up("[worker:migrate]\nshell = echo x >> runs\ndirectory = current\nready = exit\n")
    assert "no changes" in tree.crash().ctl("reload").stdout
    move(current, "v2")
    tree.crash().ctl("reload")
    assert tree.read("v1/runs") == tree.read("v2/runs") == "x\n"
