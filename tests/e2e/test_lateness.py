"""Coppice's own lateness or shortage is never a worker's fault."""

import contextlib
import resource
import signal
import sys
import time

from harness import descendants, free_port, kill, wait_for
from pools import pool


@contextlib.contextmanager
def frozen(tree, pids, seconds):
    for pid in pids:
        kill(pid, signal.SIGSTOP)
    try:
        for pid in pids:
            wait_for(lambda: "State:\tT" in tree.read(f"/proc/{pid}/status"), "it to freeze")
        until = time.monotonic() + seconds
        yield
        wait_for(lambda: time.monotonic() > until, "the deadlines to pass")
    finally:
        for pid in pids:
            kill(pid, signal.SIGCONT)


def test_a_worker_is_stopped_in_order_however_far_behind_the_keeper_is(tree):
    tree.preload("late", LATE="keeper").launch("[worker:a]\ncommand = dummy\nready = notify")
    tree.wait_event("ready a")
    assert tree.stop() == 0
    assert tree.events() == ["start a", "stop a"]


def test_what_came_while_the_supervisor_was_frozen_came_in_time(tree):
    tree.start("""
        [worker:starter]
        command = dummy await=go
        ready = notify
        ready_timeout = 2s
        restart = temporary

        [worker:probed]
        command = sleep 60
        health = exec:dummy await=go exit=0
        health_interval = 10ms
        health_timeout = 2s
        health_failures = 1
        restart = temporary
    """)
    tree.wait_event("start starter")
    tree.wait_event("start probed")
    with frozen(tree, [tree.supervisor()], 2.2):
        tree.write("go", "")
        tree.wait_event("ready starter")
        tree.wait_event("exit probed")
    tree.wait_event("start probed", times=2)
    assert tree.states() == {"starter": "running", "probed": "running"}


def test_time_for_which_everything_was_frozen_counts_against_no_deadline(tree):
    tree.up("""
        [worker:a]
        command = dummy on-stop await=go
        ready = notify
        stop_timeout = 2s

        [worker:watched]
        command = dummy
        ready = notify
        restart = temporary
    """)
    tree.tell("watched", "notify=WATCHDOG_USEC=2000000", "note=armed", "await=go", "exit=0")
    tree.wait_event("armed watched")
    stop = tree.spawn("coppicectl", "stop", "a")
    tree.wait_event("stop a")
    with frozen(tree, [tree.process.pid, *descendants(tree.process.pid)], 2.2):
        pass
    assert tree.states() == {"a": "stopping", "watched": "running"}
    tree.write("go", "")
    assert stop.wait() == 0
    assert tree.settle() and tree.status()["a"]["last_exit"]["code"] == 0
    tree.wait_state("watched", "done")


def test_a_frozen_routee_has_not_missed_its_timeout(tree):
    tree.write("slow", "read job; dummy await=go exit=0 >&2; echo done; read job")
    tree.up(pool(command="sh slow", timeout="2s"))
    call = tree.spawn("coppicectl", "call", "p", "job")
    tree.wait_event("start p.1")
    with frozen(tree, [tree.process.pid, *descendants(tree.process.pid)], 2.2):
        pass
    assert tree.states() == {"p.1": "running"}
    tree.write("go", "")
    assert call.wait() == 0


def test_more_probes_than_can_run_kill_nobody(tree):
    tree.up("""
        [pool:p]
        size = 200
        command = sleep 60
        health = exec:sh -c 'echo >> probes'
        health_interval = 10ms
        health_timeout = 1s
    """)
    wait_for(lambda: len(tree.read("probes")) > 1000, "many probes")
    assert not any(row["restarts"] for row in tree.status().values())


def test_a_start_with_no_descriptor_is_retried_and_harms_no_sibling(tree):
    tree.up("""
        [supervisor]
        strategy = one_for_all
        max_restarts = 0
        backoff = 10ms..20ms

        [worker:healthy]
        command = dummy

        [worker:job]
        command = sh -c 'echo >> runs'
        ready = exit
        every = 50ms
        restart = transient
    """)
    limits = resource.prlimit(tree.supervisor(), resource.RLIMIT_NOFILE)
    resource.prlimit(tree.supervisor(), resource.RLIMIT_NOFILE, (3, limits[1]))
    wait_for(lambda: tree.output().count("job could not start") > 2, "starts to fail")
    runs = tree.read("runs")
    resource.prlimit(tree.supervisor(), resource.RLIMIT_NOFILE, limits)
    wait_for(lambda: tree.read("runs") != runs, "the job to run again")
    tree.wait_event("start healthy")
    assert tree.events() == ["start healthy"]


def test_a_probe_with_no_descriptor_counts_for_nothing(tree):
    port = free_port()
    tree.up(f"""
        [worker:run]
        command = dummy
        health = exec:sh -c 'echo >> probes'
        health_interval = 10ms
        health_failures = 1

        [worker:dial]
        command = {sys.executable} -m http.server --bind 127.0.0.1 {port}
        ready = tcp:{port}
        health = tcp:{port}
        health_interval = 10ms
        health_failures = 1
    """)
    supervisor = tree.supervisor()
    limits = resource.prlimit(supervisor, resource.RLIMIT_NOFILE)
    resource.prlimit(supervisor, resource.RLIMIT_NOFILE, (3, limits[1]))
    until = time.monotonic() + 0.5
    wait_for(lambda: time.monotonic() > until, "many probes to fall due")
    resource.prlimit(supervisor, resource.RLIMIT_NOFILE, limits)
    count = len(tree.read("probes"))
    wait_for(lambda: len(tree.read("probes")) > count + 2, "probes to run again")
    assert not any(row["restarts"] for row in tree.status().values())
