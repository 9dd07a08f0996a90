"""Supervision where an emulator, a sandbox or an old kernel refuses something."""

import os
import re
import signal

import pytest
from harness import alive, kill, processes, wait_for

SYSTEMS = {
    "qemu": "subreaper,clone_parent",
    "gvisor": "clone_pidfd,pidfd_open",
    "docker": "pidfd_send_signal,close_range,statx",
    "no-lists": "children",
}
SYSTEMS["all"] = ",".join(SYSTEMS.values())
FAMILY = "[worker:a]\ncommand = dummy child daemon\nready = notify\n"


@pytest.fixture(params=SYSTEMS)
def calls(request):
    return SYSTEMS[request.param]


def start(tree, calls, ini):
    if "children" in calls:
        tree.preload("no_children")
    return tree.start(ini, argv=("refusing", calls, "coppice", tree.config))


def test_one_warning_names_what_is_weaker(tree, calls):
    start(tree, calls, FAMILY).settle()
    tree.crash()
    warnings = [line for line in tree.output().splitlines() if "warning" in line]
    weaker = [call for call in ("subreaper", "pidfd_send_signal") if call in calls]
    assert len(warnings) == bool(weaker)
    assert [call for call in ("subreaper", "pidfd_send_signal") if call in str(warnings)] == weaker


def test_leftovers_get_their_stop_signal_before_the_replacement_starts(tree, calls):
    start(tree, calls, FAMILY + "[worker:b]\ncommand = dummy daemon\nready = notify").settle()
    left = [tree.dummy_pid(name) for name in ("a/child", "a/daemon", "b/daemon")]
    tree.end("a", 7).wait_event("ready a")
    events = tree.events()
    assert sorted(events[:2]) == ["stop a/child", "stop a/daemon"] and events[2] == "start a"
    assert list(map(alive, left)) == [False, False, True]
    assert "code 7" in tree.ctl("why", "a").stdout
    assert "orphan" not in tree.ctl("status").stdout


def test_workers_outlive_a_crash_and_an_upgrade_but_not_the_keeper(tree, calls):
    start(tree, calls, FAMILY).settle()
    family = [tree.dummy_pid(name) for name in ("a", "a/child", "a/daemon")]
    assert processes.parent_of(family[0]) == tree.process.pid
    tree.crash().ctl("upgrade")
    assert tree.pid("a") == family[0] and all(map(alive, family))
    tree.stop(signal.SIGKILL)
    wait_for(lambda: not any(map(alive, family)), "the workers to die")


def test_max_memory_counts_orphans(tree, calls):
    start(tree, calls, "[worker:hog]\ncommand = escapee hog pid\nmax_memory = 48MB\nstop_timeout = 10ms")
    wait_for(lambda: "and may use 48" in tree.ctl("why", "hog", code=None).stdout, "the limit")


def test_each_process_of_a_worker_is_counted_once(tree, calls):
    start(tree, calls, FAMILY).settle()
    for name in ("a/child", "a/daemon"):
        tree.dummy_pid(name)
    count = re.compile(r'^coppice_\w*processes\{.*"a".*\} 3$', re.MULTILINE)
    wait_for(lambda: count.search(tree.ctl("metrics").stdout), "three processes")


def test_a_daemon_is_followed_and_its_end_is_noticed(tree, calls):
    tree.write("fork", "#!/bin/sh\nsetsid dummy &\necho $! >pid\n", 0o755)
    start(tree, calls, "[worker:a]\ncommand = ./fork\npid_file = pid\n")
    daemon = tree.dummy_pid("a")
    wait_for(lambda: tree.pid("a") == daemon, "the daemon to be followed")
    kill(daemon)
    tree.wait_event("start a", times=2)


def test_a_worker_gets_its_settings_and_no_other_descriptor(tree, calls):
    start(tree, calls, """
        [worker:a]
        command = sleep 1000
        directory = /usr
        umask = 027
        nice = 19
        limit_nofile = 99
        listen = unix:a.sock
    """).settle()
    pid = tree.pid("a")
    wait_for(lambda: sorted(os.listdir(f"/proc/{pid}/fd")) == list("0123"), "its four descriptors")
    assert os.readlink(f"/proc/{pid}/cwd") == "/usr"
    assert os.getpriority(os.PRIO_PROCESS, pid) == 19
    assert "Umask:\t0027" in tree.read(f"/proc/{pid}/status")
    assert "Max open files 99 99" in " ".join(tree.read(f"/proc/{pid}/limits").split())
    assert f"LISTEN_PID={pid}" in tree.read(f"/proc/{pid}/environ").split("\0")


def test_a_failed_start_names_its_cause(tree, calls):
    tree.write("script", "#!/no/such/shell\n", 0o755)
    start(tree, calls, "[worker:a]\ncommand = ./script\nautostart = false")
    result = tree.ctl("start", "a", code=1)
    assert "/no/such/shell" in result.stdout + result.stderr
