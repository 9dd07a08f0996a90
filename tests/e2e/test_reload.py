"""`reload`, SIGHUP and `restart --rolling`, as an operator meets them."""

import json
import os
import re
import signal
import socket
from pathlib import Path

import pytest
from harness import DEADLINE, alive, free_port, wait_for
from harness.wire import Client


def worker(name, *keys, command="dummy"):
    return "\n".join([f"[worker:{name}]", f"command = {command}", "ready = notify", *keys, ""])


def reload(tree, ini, *options, **expected):
    tree.write(tree.config, ini)
    tree.mark()
    return tree.ctl("reload", *options, **expected)


def test_a_new_rule_applies_to_the_same_process(tree):
    stubborn = "dummy ignore-stop"
    tree.up(worker("a") + worker("b", "stop_timeout = 1h", command=stubborn))
    pids = tree.pid("a"), tree.pid("b")
    new = worker("a", "restart = temporary") + worker("b", "stop_timeout = 50ms", command=stubborn)
    assert reload(tree, new).stdout == "update  a (restart)\nupdate  b (stop_timeout)\nreloaded\n"
    assert (tree.pid("a"), tree.pid("b")) == pids
    tree.kill("a")
    tree.wait_state("a", "failed")
    tree.ctl("stop", "b")


def test_the_new_process_shows_every_edit(tree):
    tree.up(worker("a", "env = KEPT=1 CHANGED=old GONE=1") + worker("b"))
    reload(tree, worker("a", "env = KEPT=1 CHANGED=new", command="dummy say=v2") + worker("b"))
    assert tree.events() == ["stop a", "start a"]
    process = Path(f"/proc/{tree.pid('a')}")
    assert (process / "cmdline").read_bytes().endswith(b"say=v2\0")
    environment = dict(v.split("=", 1) for v in (process / "environ").read_text().split("\0") if v)
    assert [environment.get(name) for name in ("KEPT", "CHANGED", "GONE")] == ["1", "new", None]


def test_a_dry_run_prints_the_plan_that_a_reload_then_carries_out(tree):
    tree.up(worker("db") + worker("web", "requires = db") + worker("old") + worker("same"))
    assert tree.ctl("reload").stdout == "no changes\n"
    new = worker("db", "umask = 077") + worker("web", "requires = db") + worker("same")
    plan = reload(tree, new + worker("new"), "--dry-run").stdout
    assert sorted(plan.splitlines()) == [
        "add     new",
        "remove  old",
        "restart db (umask)",
        "restart web (requires db)",
    ]
    steps = json.loads(tree.ctl("reload", "--dry-run", "--json").stdout)["steps"]
    assert {"action": "restart", "type": "process", "name": "db", "reason": "umask"} in steps
    assert tree.events() == [] and "old" in tree.states()
    assert tree.ctl("update").stdout == plan + "reloaded\n"
    ordered = [event for event in tree.events() if event.split()[1] in ("db", "web")]
    assert ordered == ["stop web", "stop db", "start db", "start web"]
    assert tree.states() == dict.fromkeys(["db", "web", "same", "new"], "running")


def test_any_error_changes_nothing_and_is_printed(tree):
    tree.up(worker("a"))
    bad = worker("b", "restrat = transient") + worker("c", "env_file = missing.env")
    complaint = reload(tree, bad, code=1).stderr
    assert re.search(r'coppice.ini:4: .*"restart"', complaint) and "missing.env" in complaint
    tree.process.send_signal(signal.SIGHUP)
    tree.wait_output("nothing was changed")
    tree.wait_output("coppice.ini:4: ")
    tree.config.unlink()
    assert "coppice.ini" in tree.ctl("reload", code=1).stderr
    assert tree.events() == [] and tree.states() == {"a": "running"}


def test_an_address_that_is_taken_changes_nothing(tree):
    tree.up(worker("a"))
    with socket.create_server(("127.0.0.1", free_port())) as taken:
        new = worker("a", f"listen = tcp:{taken.getsockname()[1]}")
        assert "in use" in reload(tree, new, code=1).stderr
    assert tree.events() == []
    tree.ctl("reload")


def test_sighup_reloads_and_what_was_stopped_stays_stopped(tree):
    tree.up(worker("a") + worker("b"))
    tree.ctl("stop", "a")
    tree.write(tree.config, worker("a", "umask = 077") + worker("c"))
    tree.process.send_signal(signal.SIGHUP)
    tree.wait_output("coppice: reloaded")
    assert tree.states() == {"a": "stopped", "c": "running"}
    tree.wait_output("reload: remove b")


def test_status_says_when_a_file_differs_from_what_runs(tree):
    tree.write("a.env", "A=1")
    tree.up("[supervisor]\ninclude = conf.d/*.ini\n" + worker("a", "env_file = a.env"))
    tree.write("a.env", "A=1")
    assert "has changed" not in tree.ctl("status").stdout
    for name, text, shown in ("a.env", "A=2", "a.env"), ("conf.d/b.ini", worker("b"), "*.ini"):
        tree.write(name, text)
        assert f"{shown} has changed" in tree.ctl("status").stdout
        tree.ctl("reload")
        assert json.loads(tree.ctl("status", "--json").stdout)["changed_file"] is None


def test_a_new_worker_that_fails_fails_the_reload(tree):
    tree.up(worker("a"))
    new = worker("a") + worker("b", command="dummy say=typo exit=1")
    assert "| typo" in reload(tree, new, code=1).stderr
    assert tree.states()["a"] == "running"


POOL = "[pool:p]\ncommand = dummy need=good\nready = notify\nsize = 2\ncanary = 1s\n"


def test_a_rolling_restart_readies_each_new_process_before_it_stops_the_old(tree):
    tree.write("good", "")
    tree.up(POOL).mark()
    tree.ctl("restart", "--rolling", "p")
    assert tree.events("ready", "stop") == ["ready p.1", "stop p.1", "ready p.2", "stop p.2"]


def test_a_roll_to_a_broken_version_exits_1_and_keeps_the_old_processes(tree):
    tree.write("good", "")
    pids = tree.up(POOL).ctl("pid", "p").stdout
    (tree.dir / "good").unlink()
    assert "0 of 2 replaced" in tree.ctl("restart", "--rolling", "p", code=1).stderr
    assert "0 of 2 replaced" in reload(tree, POOL + "umask = 077", code=1).stderr
    assert tree.ctl("pid", "p").stdout == pids and all(alive(int(pid)) for pid in pids.split())


@pytest.mark.parametrize(
    "keys, complaint",
    [
        ("health = unix:absent\nhealth_interval = 10ms\nhealth_failures = 1", "health check"),
        ("watchdog = 10ms", "watchdog"),
    ],
)
def test_a_version_that_is_ready_but_unwell_replaces_nothing(tree, keys, complaint):
    tree.write("good", "")
    pids = tree.up(POOL).ctl("pid", "p").stdout
    errors = reload(tree, f"{POOL}env = NEW=1\n{keys}", code=1).stderr
    assert complaint in errors and "0 of 2 replaced" in errors
    assert tree.ctl("pid", "p").stdout == pids


def test_a_newcomer_gets_the_rules_of_a_reload_that_came_during_its_turn(tree):
    ini = "[pool:p]\ncommand = dummy await=go\nready = notify\ncanary = 1s\n"
    go = tree.write("go", "")
    old = tree.up(ini).mark().pid("p.1")
    go.unlink()
    roll = tree.spawn("coppicectl", "restart", "--rolling", "p")
    tree.wait_event("start p.1")
    reload(tree, ini + "health = exec:touch probed\nhealth_interval = 50ms")
    tree.write("go", "")
    assert roll.wait(DEADLINE) == 0 and not alive(old)
    (tree.dir / "probed").unlink()
    wait_for((tree.dir / "probed").exists, "the new process to be probed")


def test_a_thousand_reloads_leave_memory_and_descriptors_flat(tree):
    # A sanitizer would otherwise keep what is freed, to catch its later use.
    tree.env["ASAN_OPTIONS"] += ":quarantine_size_mb=0:thread_local_quarantine_size_kb=0"

    def version(n):
        ini = worker("kept", f"stop_timeout = {n + 1}s")
        ini += worker(f"idle{n}", "autostart = no", f"listen = unix:{n}.sock")
        return ini + worker(f"runs{n // 10}", f"log = {n // 10}.log")

    def usage(pid):
        status = Path(f"/proc/{pid}/status").read_text()
        return int(re.search(r"RssAnon:\s+(\d+)", status)[1]), len(os.listdir(f"/proc/{pid}/fd"))

    kept = tree.up(version(0)).pid("kept")
    with Client(tree) as client:
        for n in range(1, 1101):
            tree.write(tree.config, version(n))
            assert client.send("reload").answer()[1] == {"code": 0}
            if n == 100:
                memory, descriptors = usage(client.daemon_pid())
        wait_for(lambda: usage(client.daemon_pid())[1] <= descriptors, "descriptors to close")
        assert usage(client.daemon_pid())[0] - memory < 256
    assert tree.pid("kept") == kept
