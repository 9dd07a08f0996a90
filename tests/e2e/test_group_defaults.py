"""Keys that groups pass down, and `user = NAME:GROUP`."""

import pytest
from harness import wait_for

SHOW = "shell = pwd; exec sleep 1000\n"


def test_the_nearest_setting_wins_and_paths_start_where_they_are_written(tree):
    for directory in "top", "inner", "conf.d/own":
        tree.write(f"{directory}/.keep", "")
    tree.write("conf.d/more.ini", f"[worker:far]\n{SHOW}[worker:own]\n{SHOW}directory = own\n")
    tree.up(
        "[supervisor]\ninclude = conf.d/*.ini\ndirectory = top\nlog = logs/$COPPICE_NAME.log\n"
        f"[group:g]\ndirectory = inner\n[group:h]\ngroup = g\n[pool:deep]\ngroup = h\n{SHOW}"
    )
    for name, directory in {"far": "top", "own": "conf.d/own", "deep.1": "inner"}.items():
        wait_for(lambda: tree.read(f"logs/{name}.log").endswith(f"/{directory}\n"))


def test_a_reload_restarts_only_what_a_default_reaches(tree):
    ini = "[group:g]\nlog = %s\nstop_signal = INT\n[worker:a]\ngroup = g\ncommand = sleep 1000\n"
    ini += "[worker:b]\ngroup = g\ncommand = sleep 1000\nlog = none\n"
    tree.up(ini % "one.log")
    a, b = tree.pid("a"), tree.pid("b")
    tree.write("coppice.ini", ini % "two.log")
    tree.ctl("reload")
    assert tree.pid("a") != a and tree.pid("b") == b
    assert tree.status()["a"]["last_exit"]["signal"] == "INT"


def test_a_bad_default_is_reported_once_at_its_own_line(tree):
    workers = "[worker:a]\ncommand = true\n[worker:b]\ncommand = true\n"
    tree.write("coppice.ini", f"[supervisor]\nuser = root:no-such\nlog = $UNSET_HERE\n{workers}")
    errors = tree.run("coppice", "check", code=2).stderr
    assert errors.count("coppice.ini:3: log:") == 1
    assert errors.count('coppice.ini:2: warning: user: there is no group "no-such"') == 1


@pytest.mark.needs_root
@pytest.mark.parametrize("user, ids", [("nobody:daemon", "65534 1"), ("4321:8765", "4321 8765")])
def test_a_worker_gets_the_chosen_group_and_on_event_does_not(tree, user, ids):
    tree.share()
    tree.launch(
        f"[supervisor]\nuser = {user}\non_event = sh -c 'echo hook $(id -u) $HOME.'\n"
        "[worker:a]\nshell = echo ids $(id -u) $(id -G).; false\nrestart = temporary\n"
    )
    tree.wait_output(f"ids {ids}.")
    tree.wait_output(f"hook 0 {tree.env['HOME']}.")


def test_a_stop_command_is_passed_down_unless_a_signal_is_nearer(tree):
    ini = "[group:g]\nstop_command = sh -c 'echo %s >> $COPPICE_NAME.said; kill $COPPICE_PID'\n"
    ini += "[worker:a]\ngroup = g\ncommand = sleep 1000\n"
    ini += "[worker:b]\ngroup = g\ncommand = sleep 1000\nstop_signal = INT\n"
    tree.up(ini % "old")
    a = tree.pid("a")
    tree.write("coppice.ini", ini % "new")
    tree.ctl("reload")
    assert tree.pid("a") == a
    tree.ctl("stop", "g")
    assert tree.read("a.said") == "new\n" and not (tree.dir / "b.said").exists()
    assert tree.status()["b"]["last_exit"]["signal"] == "INT"
