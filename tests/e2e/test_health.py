"""Health probes, the watchdog, max_memory and on_event."""

import signal

from harness import alive, descendants, free_port, kill, wait_for

# Answers each connection with 200 OK.
SERVER = """
    import os, socket
    server = socket.socket(fileno=3)
    while True:
        with server.accept()[0] as client:
            try:
                client.recv(4096)
                client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n")
            except OSError:
                pass
"""


def wait_why(tree, name, text):
    wait_for(lambda: text in tree.ctl("why", name).stdout, f"{text!r} in why {name}")


def test_a_frozen_worker_is_replaced_and_why_names_the_check(tree):
    port = free_port()
    tree.write("server.py", SERVER)
    tree.up(f"""
        [worker:web]
        command = /usr/bin/python3 -S server.py
        listen = tcp:{port}
        ready = http://127.0.0.1:{port}/
        health = http://127.0.0.1:{port}/health
        health_interval = 20ms
        health_timeout = 400ms
        health_failures = 2
    """)
    frozen = tree.kill("web", signal.SIGSTOP)
    wait_for(lambda: tree.pid("web") not in (None, frozen), "a replacement")
    assert not alive(frozen)
    why = tree.ctl("why", "web").stdout
    assert "health" in why and "/health: no answer in 400ms, 2 times in a row" in why


def test_a_hung_probe_is_killed_with_all_that_it_started(tree):
    tree.up("""
        [worker:a]
        command = sleep 60
        restart = temporary
        health = exec:dummy ignore-stop daemon hang
        health_interval = 10ms
        health_timeout = 300ms
        health_failures = 2
    """)
    tree.wait_state("a", "failed")
    assert "start a/daemon" in tree.events()
    wait_for(lambda: len(descendants(tree.process.pid)) == 1, "the probes to end")


def test_only_failures_in_a_row_count(tree):
    tree.write("flip", "#!/bin/sh\necho >> tries\nrm flag 2>/dev/null || ! : > flag\n", mode=0o755)
    tree.up("""
        [worker:a]
        command = dummy
        health = exec:./flip
        health_interval = 1ms
        health_failures = 2
    """)
    wait_for(lambda: len(tree.read("tries")) > 8, "several probes")
    assert tree.events() == ["start a"]


def test_a_reload_adds_a_probe_to_a_running_worker(tree):
    worker = "[worker:a]\ncommand = dummy\nrestart = temporary\n"
    tree.up(worker)
    tree.write(tree.config, worker + "health = exec:false\nhealth_interval = 10ms")
    tree.ctl("reload", code=None)
    tree.wait_state("a", "failed")
    assert tree.events() == ["start a", "stop a"]


def test_the_watchdog_bites_only_the_silent(tree):
    pings = " notify=WATCHDOG=1 sleep=50" * 400
    tree.up(f"""
        [worker:lively]
        command = dummy {pings}
        watchdog = 1s

        [worker:silent]
        shell = echo usec=$WATCHDOG_USEC; exec dummy
        watchdog = 1200ms
        restart = temporary
    """)
    tree.wait_state("silent", "failed")
    why = tree.ctl("why", "silent").stdout
    assert "no WATCHDOG=1 for 1200ms" in why and "usec=1200000" in why
    assert tree.status()["lively"]["restarts"] == 0
    tree.tell("lively", "notify=WATCHDOG=trigger")
    wait_why(tree, "lively", "WATCHDOG=trigger")


def test_max_memory_counts_orphans_but_shared_pages_only_once(tree):
    tree.up("""
        [worker:sharers]
        command = escapee sharers first
        max_memory = 48MB
        stop_timeout = 10ms

        [worker:hog]
        command = escapee hog second
        max_memory = 48MB
        stop_timeout = 10ms
        after = sharers
    """)
    sharers = tree.pid("sharers")
    wait_why(tree, "hog", "and may use 48")
    tree.wait_state("hog")
    assert tree.pid("sharers") == sharers


def test_on_event_hears_of_crashes_and_of_the_final_give_up_in_order(tree):
    tree.write(
        "hook",
        """
        #!/bin/sh
        echo "$COPPICE_EVENT $COPPICE_EVENT_NAME $COPPICE_EVENT_CODE $COPPICE_EVENT_LINE" >> heard
        echo hook ran
        """,
        mode=0o755,
    )
    tree.launch("""
        [supervisor]
        on_event = ./hook
        max_restarts = 1

        [worker:fine]
        command = dummy exit=0
        ready = exit

        [worker:a]
        command = dummy 'say=$(touch injected)' exit=3
        after = fine
    """)
    assert tree.wait_exit() == 1
    heard = tree.read("heard").splitlines()
    assert heard[:2] == ["crash a 3 $(touch injected)"] * 2
    assert [line.split()[0] for line in heard[2:]] == ["gave_up"]
    tree.wait_output("on_event: hook ran")


def test_a_backlog_of_events_is_bounded_and_counted(tree):
    tree.start("""
        [supervisor]
        on_event = sh -c 'echo $COPPICE_EVENT_DROPPED >> dropped; exec dummy await=go exit=0'

        [pool:p]
        size = 100
        command = false
        restart = temporary
    """)
    tree.settle()
    tree.write("go", "")
    counts = lambda: [int(count) for count in tree.read("dropped").split()]
    wait_for(lambda: len(counts()) + sum(counts()) == 100, "each event to be run or counted")
    assert sum(counts()) > 0
    tree.wait_output("on_event is too slow")


def test_hung_hooks_do_not_pile_up_and_a_second_sigint_ends_them(tree):
    tree.start("""
        [supervisor]
        on_event = dummy hang

        [worker:a]
        command = false
        backoff = 5ms..5ms
    """)
    wait_for(lambda: len(tree.journal("start")) == 2, "a second hook")
    wait_for(lambda: tree.status()["a"]["restarts"] > 4, "more events than hooks")
    assert len(tree.journal("start")) <= 4
    kill(tree.process.pid, signal.SIGINT)
    tree.wait_output("the tree has stopped")
    tree.stop(signal.SIGINT)
    assert "on_event had not finished" in tree.output()
