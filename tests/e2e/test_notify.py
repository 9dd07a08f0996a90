"""The messages of sd_notify(3) that move a deadline."""

from harness import wait_for

MINUTE = 60_000_000


def test_a_slow_start_can_ask_for_more_time(tree):
    tree.up(f"""
        [worker:a]
        command = dummy notify=EXTEND_TIMEOUT_USEC={MINUTE} sleep=1500
        ready = notify
        ready_timeout = 1s
        restart = temporary
    """)
    assert tree.states() == {"a": "running"}


def test_a_slow_stop_can_ask_for_more_time(tree):
    tree.up(f"""
        [worker:a]
        command = dummy on-stop notify=EXTEND_TIMEOUT_USEC={MINUTE} sleep=1500
        ready = notify
        stop_timeout = 1s
    """)
    tree.ctl("stop", "a")
    assert tree.status()["a"]["last_exit"] == {"code": 0, "signal": None}


def test_a_worker_sets_its_own_watchdog(tree):
    tree.up(f"""
        [worker:longer]
        command = dummy notify=WATCHDOG_USEC={MINUTE}
        ready = notify
        watchdog = 100ms

        [worker:off]
        command = dummy notify=WATCHDOG_USEC=0
        ready = notify
        watchdog = 100ms

        [worker:new]
        command = dummy ready notify=WATCHDOG_USEC=300000
        ready = notify
        after = longer, off
        restart = temporary
    """)
    tree.wait_state("new", "failed")
    assert "no WATCHDOG=1 for 300ms" in tree.ctl("why", "new").stdout
    assert [tree.status()[name]["restarts"] for name in ("longer", "off")] == [0, 0]


def test_a_worker_that_says_it_is_stopping_is_shown_so_and_left_in_peace(tree):
    tree.up("""
        [worker:a]
        command = dummy
        ready = notify
        health = exec:sh -c 'test ! -e closed || ! echo >> failures'
        health_interval = 10ms
        health_failures = 1
        stop_timeout = 1m
        restart = transient
    """)
    tree.tell("a", "notify=STOPPING=1")
    tree.wait_state("a", "stopping")
    assert "STOPPING=1" in tree.ctl("status", code=3).stdout
    tree.write("closed", "")
    wait_for(lambda: len(tree.read("failures")) > 3, "several probes to fail")
    tree.tell("a", "exit=0")
    tree.wait_state("a", "done")
    assert tree.events() == ["start a"]


def test_a_worker_that_says_it_is_stopping_must_end(tree):
    tree.start("""
        [worker:a]
        command = dummy ready notify=STOPPING=1
        ready = notify
        stop_timeout = 200ms
        restart = temporary
    """)
    tree.wait_state("a", "failed")
    assert "sent STOPPING=1, and did not end within" in tree.ctl("why", "a").stdout
