"""No job is killed, and no caller held up, by what Coppice or another sender is doing."""

import socket
import struct

import pytest
from harness import DEADLINE, wait_for
from harness.wire import frame
from pools import Background, echoed, map_lines, pool, routees, wait_load

IMPATIENT = dict(stop_timeout="100ms", min_uptime=0, size=2)
OTHER = "[worker:other]\ncommand = dummy\nmin_uptime = 0\n"
WAITING = "waiting for p.2 to finish its job"


def hold(tree, name="p.2"):
    job = Background(tree, "call", name, "wait=go")
    wait_load(tree, held=1)
    return job


def finish(tree, job):
    assert job.process.poll() is None, job.errors
    tree.write("go", "")
    assert echoed(job.finish()) == ["wait=go"]


def await_notice(command):
    wait_for(lambda: WAITING in command.errors, "the command to say that it waits")
    assert command.process.poll() is None


@pytest.mark.parametrize(
    ("config", "arguments"),
    [
        (None, ("scale", "p", "0")),
        (None, ("restart", "--rolling", "p")),
        (pool(**IMPATIENT, command="env NEW=1 routee"), ("reload",)),
        (pool(**IMPATIENT | dict(size=1)), ("reload",)),
        (OTHER, ("reload",)),
    ],
    ids=["scale", "roll", "reload", "reload-size", "reload-removal"],
)
def test_a_command_waits_for_the_job_and_says_so(tree, config, arguments):
    tree.up(pool(**IMPATIENT))
    job = hold(tree)
    if config:
        tree.write(tree.config, config)
    command = Background(tree, *arguments)
    await_notice(command)
    tree.wait_output(WAITING)
    assert "finishing its messages" in tree.status()["p.2"]["note"]
    finish(tree, job)
    command.finish()


def test_max_memory_waits_for_the_job(tree):
    tree.write(
        "hog.py",
        """
        import os, time
        def run(message):
            hoard = b"x" * 80_000_000
            while not os.path.exists("go"):
                time.sleep(0.01)
            return f"{len(hoard)} {message}"
        """,
    )
    tree.up(
        "[pool:p]\nfunction = hog.py:run\nrouting = balancing\nsize = 2\n"
        "max_memory = 60MB\nstop_timeout = 100ms\n"
    )
    pid = tree.pid("p.2")
    job = hold(tree)
    tree.wait_output(WAITING + " (p.2 went over max_memory")
    finish(tree, job)
    wait_for(lambda: tree.pid("p.2") not in (None, 0, pid), "a new process")


def test_a_reload_keeps_a_server_up_while_it_waits(tree):
    tree.up(OTHER + pool(**IMPATIENT))
    job = hold(tree)
    tree.write(tree.config, OTHER.replace("dummy", "env NEW=1 dummy"))
    tree.wait_event("start other")
    tree.mark()
    command = Background(tree, "reload")
    await_notice(command)
    assert tree.events() == []
    finish(tree, job)
    command.finish()
    tree.wait_event("start other")


@pytest.mark.parametrize("arguments", [("stop", "p.2"), ("restart", "p"), ("shutdown",)])
def test_an_operator_can_cut_the_wait_short(tree, arguments):
    tree.up(pool(**IMPATIENT))
    job = hold(tree)
    await_notice(Background(tree, "scale", "p", "1"))
    tree.ctl(*arguments)
    job.finish(1)
    assert "p.2 ended before it replied" in job.errors


def test_a_failed_health_check_ends_the_wait(tree):
    probe = dict(health="exec:test ! -e sick", health_interval="20ms", health_failures=1)
    tree.up(pool(**IMPATIENT, **probe))
    job = hold(tree)
    command = Background(tree, "scale", "p", "0")
    await_notice(command)
    tree.write("sick", "")
    command.finish()
    assert "p.2 failed its health check" in command.errors
    job.finish(1)


def test_a_missed_watchdog_ends_the_wait(tree):
    tree.write(
        "stuck.py",
        """
        import os, socket, time
        def run(message):
            while not os.path.exists("sick"):
                time.sleep(0.01)
            address = os.environ["NOTIFY_SOCKET"].replace("@", "\\0")
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"WATCHDOG_USEC=1000", address)
            time.sleep(600)
        """,
    )
    tree.up(pool(**IMPATIENT, function="stuck.py:run", watchdog="1h"))
    job = hold(tree)
    command = Background(tree, "scale", "p", "1")
    await_notice(command)
    tree.write("sick", "")
    command.finish()
    assert "p.2 missed its watchdog" in command.errors
    job.finish(1)


def test_a_pool_shrinks_only_by_idle_routees(tree):
    tree.up(pool(**IMPATIENT | dict(size="1..4", shrink_after="1h", shrink_below="90%")))
    tree.ctl("scale", "p", "4")
    job = hold(tree, "p.3")
    tree.write(tree.config, tree.read(tree.config).replace("1h", "50ms"))
    tree.ctl("reload")
    wait_load(tree, size=3)
    for _ in range(20):
        tree.ctl("call", "p.1", "x")
    assert tree.states()["p.3"] == "running"
    finish(tree, job)
    wait_load(tree, size=1)


def test_a_call_does_not_wait_for_a_batch(tree):
    tree.up(pool(command="env RAN=ran routee", routing="balancing", size=1))
    batch = Background(tree, "map", "p", messages=["wait=go", *range(500)])
    wait_load(tree, queued=500)
    call = Background(tree, "call", "p", "urgent")
    wait_load(tree, queued=501)
    tree.write("go", "")
    call.finish()
    batch.finish()
    assert tree.read("ran").splitlines().index("urgent") <= 2


def test_a_routee_that_has_replied_returns_at_once(tree):
    tree.up(pool(backoff="1h", size=1))
    assert echoed(map_lines(tree, "p", ["a", "die"] * 20, code=1)) == ["a", ""] * 20
    assert not tree.status()["p.1"]["flapping"]


def test_a_routee_that_dies_between_messages_is_flapping(tree):
    tree.up(pool(size=1))
    for restarts in range(1, 4):
        map_lines(tree, "p", ["a"])
        tree.ctl("signal", "KILL", "p.1")
        wait_for(lambda n=restarts: tree.status()["p.1"]["restarts"] == n, "a restart")
    assert tree.status()["p.1"]["flapping"]


def test_so_does_one_that_exits_right_after_its_reply(tree):
    tree.up(pool(backoff="1h", size=1))
    for restarts in range(1, 11):
        assert echoed(map_lines(tree, "p", ["last"])) == ["last"]
        wait_for(lambda n=restarts: tree.status()["p.1"]["restarts"] == n, "a restart")


def test_a_routee_that_never_replies_still_backs_off(tree):
    tree.up(pool(backoff="1h", size=1))
    map_lines(tree, "p", ["die", "die"], code=1)
    tree.wait_state("p.1", "backoff")


@pytest.mark.parametrize("routing", ["balancing", "round_robin"])
def test_a_pool_behind_a_router_shows_its_load_and_grows(tree, routing):
    tree.up(pool(size="1..3") + f"[router:r]\nroutees = p\nrouting = {routing}\n")
    batch = Background(tree, "map", "r", messages=["wait=go"] * 10)
    wait_load(tree, size=3, busy=3, held=3, queued=7)
    assert "3 of 3 busy, 7 queued" in tree.status()["p"]["note"]
    tree.write("go", "")
    batch.finish()
    assert routees(tree)["busy"] == 0


def test_a_client_is_told_of_each_outage(tree):
    tree.up(pool(backoff="1h", size=1))
    call, reply, failure, notice = 16, 23, 24, 27
    with socket.socket(socket.AF_UNIX) as client, client.makefile("rb") as answers:
        client.connect(str(tree.socket))
        client.settimeout(DEADLINE)

        def send(body):
            client.sendall(frame(struct.pack("<QBHH", 1, 0, 1, 0) + b"p" + body, call))

        def receive():
            size, _, kind = struct.unpack("<IBB", answers.read(6))
            answers.read(size)
            return kind

        for _ in range(2):
            for _ in range(2):
                send(b"die")
                assert receive() == failure
            send(b"x")
            assert receive() == notice
            tree.ctl("start", "p")
            assert receive() == reply
