"""A reload never takes down what works for the sake of what cannot start."""

import os
import signal

import pytest
from harness import needs_root

WEB = "[worker:web]\ncommand = dummy\n"
BUILD = "[worker:build]\nready = exit\nshell = {}\n"
MAKES_APP = "printf '#!/bin/sh\\nexec dummy\\n' > app && chmod +x app"


def reload(tree, ini, *options, **expected):
    tree.write(tree.config, ini)
    return tree.ctl("reload", *options, **expected)


@pytest.mark.parametrize(
    "ini, culprit, line",
    [
        ("[worker:web]\ncommand = dumy\n", "dumy", 2),
        ("[worker:web]\nshell = A=1 dumy $A\n", "dumy", 2),
        ("[worker:web]\ncommand = ./coppice.ini\n", "not executable", 2),
        ("[pool:web]\ncommand = dumy\n", "dumy", 2),
        ("[worker:renamed]\ncommand = dumy\n", "dumy", 2),
        (WEB + "directory = nowhere\n", "nowhere", 3),
        (WEB + "user = no-such-user\n", "no-such-user", 3),
        (WEB + "log_owner = no-such-user\nlog = web.log\n", "no-such-user", 3),
        (WEB + "cpus = 1023\n", "only the CPUs", 3),
        (WEB + "ready = exec:ture\n", "ture", 3),
        (WEB + "health = exec:ture\n", "ture", 3),
        (WEB + "[supervisor]\nenv = PATH=/nowhere\n", "not found in PATH", 2),
        (WEB + "env = A=1\nrequires = db\n[worker:db]\ncommand = dumy\n", "dumy", 6),
    ],
)
def test_a_misspelling_is_refused_and_the_worker_runs_on(tree, ini, culprit, line):
    pid = tree.up(WEB).pid("web")
    for options in ["--dry-run"], []:
        refusal = reload(tree, ini, *options, code=1).stderr
        assert "nothing was changed" in refusal
        assert f"could not run: {tree.config}:{line}: " in refusal and culprit in refusal
    tree.process.send_signal(signal.SIGHUP)
    tree.wait_output("reload: nothing was changed")
    assert tree.states() == {"web": "running"} and tree.pid("web") == pid


@needs_root
@pytest.mark.parametrize("closed", ["home", "home/app", "home/app/run"])
def test_a_user_with_no_access_is_refused_until_it_has_some(tree, closed):
    tree.share()
    tree.write("home/app/run", "#!/bin/sh\nexec sleep 1000\n", 0o755)
    for directory in "home", "home/app":
        (tree.dir / directory).chmod(0o755)
    (tree.dir / closed).chmod(0o750)
    ini = "[worker:web]\ndirectory = home/app\ncommand = ./run\nmin_uptime = 0\n"
    pid = tree.up(ini).pid("web")
    refusal = reload(tree, ini + "user = nobody\n", code=1).stderr
    assert refusal.endswith(f": the user nobody has no access to {tree.dir / closed}\n")
    assert tree.pid("web") == pid
    reload(tree, ini + "user = nobody:root\n")
    assert tree.settle() == {"web": "running"} and tree.pid("web") != pid


def test_a_one_shot_that_others_require_is_guarded_too(tree):
    ini = "[worker:migrate]\nready = exit\ncommand = {}\n" + WEB + "requires = migrate\n"
    pid = tree.up(ini.format("true")).pid("web")
    reload(tree, ini.format("ture"), code=1)
    assert tree.pid("web") == pid


@pytest.mark.parametrize(
    "order",
    [
        "after = build\n",
        "requires = db\n[worker:db]\ncommand = dummy\nafter = build\n",
        "[supervisor]\nstart = sequential\n",
    ],
)
def test_a_one_shot_that_runs_first_may_supply_the_program(tree, order):
    pid = tree.up(WEB).pid("web")
    reload(tree, BUILD.format(MAKES_APP) + "[worker:web]\ncommand = ./app\n" + order)
    assert tree.settle()["web"] == "running" and tree.pid("web") != pid


def test_a_one_shot_that_has_run_or_is_not_awaited_supplies_nothing(tree):
    pid = tree.up(BUILD.format("true") + WEB + "after = build\n").pid("web")
    app = "[worker:web]\ncommand = ./app\n"
    reload(tree, BUILD.format("true") + app + "after = build\n", code=1)
    reload(tree, BUILD.format(MAKES_APP) + app, code=1)
    assert tree.pid("web") == pid


def test_what_does_not_run_holds_no_reload_back(tree):
    broken = "[worker:broken]\ncommand = dumy\nrestart = temporary\n"
    pid = tree.up(WEB + broken + "[worker:off]\ncommand = dummy\n").pid("web")
    tree.ctl("stop", "off")
    later = "[worker:off]\ncommand = dumy\n[worker:later]\ncommand = dumy\nautostart = false\n"
    reload(tree, WEB + "env = A=1\n" + broken + later)
    assert tree.pid("web") not in (pid, None)


@pytest.mark.parametrize(
    "head, culprit",
    [
        ("#!/bin/bsh\n", '"/bin/bsh", which does not exist'),
        ("#! /usr/bin/env pyhton\n", '"pyhton", which is not found in PATH'),
        ("#!/bin/sh\r\n", "carriage return"),
        ("#!/usr/bin/env sh\r\n", "carriage return"),
        ("\ufeff#!/bin/sh\n", "must begin with a #! line"),
        ("", "must begin with a #! line"),
    ],
)
def test_a_script_that_the_kernel_cannot_run_is_refused(tree, head, culprit):
    pid = tree.up(WEB).pid("web")
    (tree.dir / "app").write_bytes(f"{head}exec dummy\n".encode())
    (tree.dir / "app").chmod(0o755)
    assert culprit in reload(tree, "[worker:web]\ncommand = ./app\n", code=1).stderr
    assert tree.pid("web") == pid


@pytest.mark.parametrize("key, head", [("shell", ""), ("command", "#!/usr/bin/env -S A=1 sh\n")])
def test_a_script_that_can_run_is_not(tree, key, head):
    pid = tree.up(WEB).pid("web")
    tree.write("app", head + "exec dummy\n", 0o755)
    reload(tree, f"[worker:web]\n{key} = ./app\nmin_uptime = 0\n")
    assert tree.pid("web") not in (pid, None)


@pytest.mark.parametrize(
    "setting", ["user = daemon", "[supervisor]\nuser = 4321:1", "limit_nofile = 600", "nice = -20"]
)
def test_what_coppice_lacks_the_privilege_for_is_refused(tree, setting):
    drop = ["setpriv", "--bounding-set=-setuid,-sys_resource,-sys_nice"] if os.geteuid() == 0 else []
    tree.write(tree.config, WEB)
    argv = ["prlimit", "--nofile=500", "--nice=0", *drop, "coppice", tree.config]
    pid = tree.up(argv=argv).pid("web")
    refusal = reload(tree, WEB + setting, code=1).stderr
    assert f"lacks the privilege for `{setting.splitlines()[-1]}`" in refusal
    assert tree.pid("web") == pid
