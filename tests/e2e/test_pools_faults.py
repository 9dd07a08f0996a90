"""Routees that die, hang or never read, and senders that flood or never read."""

import json
import random
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness import DEADLINE, kill, wait_for
from pools import (
    Background,
    dead_letters,
    echoed,
    failed_lines,
    is_sanitized,
    map_lines,
    memory_mib,
    peak_mib,
    pool,
    routees,
    wait_load,
)


def map_while_killing(tree, count, code):
    """Feeds the input in pieces. Each is too large for the queues, and is followed by a kill."""
    dice = random.Random(1)
    with open(tree.dir / "out", "w") as out, open(tree.dir / "err", "w") as err:
        job = tree.spawn("coppicectl", "map", "p", stdin=subprocess.PIPE, stdout=out, stderr=err)
    piece = 50_000
    for start in range(0, count, piece):
        name = f"p.{dice.randint(1, 3)}"
        victim = wait_for(lambda: tree.pid(name))
        job.stdin.write("".join(f"{n}\n" for n in range(start, start + piece)).encode())
        kill(victim, signal.SIGKILL)
        wait_for(lambda: tree.pid(name) != victim)
    job.stdin.close()
    assert job.wait(60) == code, tree.read("err")[:1000]
    return echoed(tree.read("out").splitlines())


def test_random_kills_lose_nothing_and_repeat_nothing(tree):
    count = 1_000_000
    tree.up(pool(size=3, window=256, env="RAN=ran"))
    replies = map_while_killing(tree, count, code=1)
    failed = sorted(failed_lines(tree.read("err")))
    assert len(replies) == count
    assert [n for n, reply in enumerate(replies) if reply != str(n)] == failed
    assert {replies[n] for n in failed} == {""}
    assert len(failed) <= 20 * 256

    ran = tree.read("ran").splitlines()
    assert len(ran) == len(set(ran)) >= count - len(failed)
    counters = routees(tree)["messages"]
    assert (counters["replied"], counters["failed"]) == (count - len(failed), len(failed))


def test_with_retries_every_message_is_answered(tree):
    count = 1_000_000
    tree.up(pool(size=3, window=256, retries=5))
    assert map_while_killing(tree, count, code=0) == [str(n) for n in range(count)]
    assert routees(tree)["messages"]["retried"] > 0


def test_a_deadly_message_becomes_a_dead_letter_and_harms_no_other(tree):
    tree.up(pool(size=2, window=32, retries=2, dead_letters="dead.jsonl"))
    numbers = [b"%d" % n for n in range(500)]
    messages = b"\n".join([*numbers[:9], b"\xff\tdie", *numbers[9:]])
    result = tree.ctl("map", "p", input=messages, code=1)
    expected = [*map(str, range(9)), "", *map(str, range(9, 500))]
    assert echoed(result.stdout.decode().splitlines()) == expected
    assert failed_lines(result.stderr.decode()) == [9]

    written = json.loads(wait_for(lambda: tree.read("dead.jsonl")))
    assert bytes.fromhex(written["message_hex"]) == b"\xff\tdie"
    assert (written["fault"], written["attempts"], written["target"]) == ("crashed", 3, "p")
    assert written.items() <= dead_letters(tree, "p")[0].items()
    assert "crashed after 3 attempts" in tree.ctl("dead-letters").stdout


def test_a_last_reply_counts_and_half_a_line_does_not(tree):
    tree.up(pool())
    assert tree.ctl("call", "p", "last").stdout == "p.1 last\n"
    wait_for(lambda: tree.status()["p.1"]["restarts"] == 1)
    result = tree.ctl("call", "p", "half", code=1)
    assert result.stdout == ""
    assert "p.1 ended before it replied: exit 1" in result.stderr
    assert tree.ctl("call", "p", "x").stdout == "p.1 x\n"


@pytest.mark.parametrize("keys", [{}, {"window": 8}, {"window": 8, "protocol": "tagged"}], ids=str)
def test_messages_that_a_routee_never_read_are_not_lost_with_it(tree, keys):
    tree.up(pool(shell='for n in 1 2 3; do read -r x; echo "$x"; done', **keys))
    numbers = [str(n) for n in range(20)]
    assert map_lines(tree, "p", numbers) == numbers


def test_a_hung_routee_is_restarted(tree):
    tree.up(pool(timeout="100ms"))
    first = tree.pid("p.1")
    assert "timeout of 100ms" in tree.ctl("call", "p", "wait=never", code=1).stderr
    wait_for(lambda: tree.pid("p.1") not in (None, first))
    assert "hung" in tree.ctl("why", "p.1").stdout
    assert [letter["fault"] for letter in dead_letters(tree)] == ["timeout"]


def test_loading_does_not_count_toward_the_timeout(tree):
    tree.write("loads.py", """
        import sys, time
        loaded_at = time.monotonic() + 0.8
        while time.monotonic() < loaded_at:
            pass
        for line in sys.stdin:
            print(line, end="")
    """)
    asleep = pool("asleep", command="sleep 100", timeout="50ms")
    tree.up(pool(command="python3 loads.py", timeout="500ms", on_demand="true") + asleep)
    assert tree.ctl("call", "p", "x").stdout == "x\n"
    assert "has not read its stdin" in tree.ctl("call", "asleep", "x", code=1).stderr


def test_a_caller_is_told_that_no_routee_is_up_and_waits_on(tree):
    tree.start(pool(ready="exec:test -e open"))
    job = Background(tree, "call", "p", "x")
    wait_for(lambda: "waiting for p, which is not up" in job.errors)
    tree.write("open", "")
    assert job.finish() == ["p.1 x"]


def test_a_routees_retries_hold_behind_a_router(tree):
    tree.up(pool(retries=2) + "[router:r]\nroutees = p\n")
    tree.ctl("call", "r", "die", code=1)
    assert [letter["attempts"] for letter in dead_letters(tree)] == [3]


def test_a_caller_that_gives_up_withdraws_its_message(tree):
    tree.up(pool(env="RAN=ran"))
    tree.ctl("cast", "p", "wait=open")
    job = Background(tree, "call", "p", "withdrawn")
    wait_load(tree, queued=1)
    job.process.terminate()
    job.finish(code=-signal.SIGTERM)
    assert "--timeout" in tree.ctl("call", "--timeout", "50ms", "p", "late", code=1).stderr
    wait_load(tree, held=1)
    tree.write("open", "")
    tree.ctl("call", "p", "after")
    assert tree.read("ran") == "wait=open\nafter\n"


def test_a_routee_that_closes_its_stdout_has_crashed(tree):
    tree.up(pool(shell="read line; exec sleep 100 >&-"))
    assert "closed its stdin or stdout" in tree.ctl("call", "p", "x", code=1).stderr


def check_flat_and_responsive(tree, *others):
    """Those that keep all they are offered would pass these limits many times over."""
    supervisor = tree.supervisor()
    tree.wait_event("start bystander")
    tree.kill("bystander")
    tree.wait_event("start bystander", times=2)
    for pid in supervisor, *others:
        assert is_sanitized(pid) or peak_mib(pid) < 40


BYSTANDER = "[worker:bystander]\ncommand = dummy\n"


def start_flood(tree, verb):
    source = tree.spawn("timeout", 100, "yes", "x" * 1000, stdout=subprocess.PIPE)
    flood = tree.spawn("coppicectl", verb, "p", stdin=source.stdout, stdout=subprocess.DEVNULL)
    source.stdout.close()
    return flood


@pytest.mark.parametrize("verb", ["map", "cast"])
def test_a_flood_leaves_memory_flat(tree, verb):
    tree.up(BYSTANDER + pool(command="cat", size=2, window=256))
    flood = start_flood(tree, verb)
    wait_for(lambda: routees(tree)["messages"]["replied"] > 150_000)
    check_flat_and_responsive(tree, flood.pid)


def test_a_routee_that_never_reads_makes_its_sender_wait(tree):
    tree.up(BYSTANDER + pool(command="sleep 100", window=4096, stop_timeout="10ms", durable="false"))
    flood = start_flood(tree, "cast")
    wait_load(tree, blocked=1, queued=1024)
    check_flat_and_responsive(tree, flood.pid)
    assert routees(tree)["messages"]["accepted"] < 2000


def test_a_caller_that_never_reads_holds_up_only_itself(tree):
    """Each reply is 100KB, so the answers to one mailbox would be 100MB."""
    tree.write("big.py", "import sys\nfor line in sys.stdin: print('y' * 100_000)\n")
    tree.up(BYSTANDER + pool(command="python3 big.py", serve="unix:p.sock"))
    with socket.socket(socket.AF_UNIX) as deaf:
        deaf.connect(str(tree.dir / "p.sock"))
        deaf.sendall(b"x\n" * 1000)
        wait_for(lambda: routees(tree)["messages"]["accepted"] == 1000)
        assert len(tree.ctl("call", "p", "x").stdout) == 100_001
        assert routees(tree)["messages"]["replied"] < 50
        check_flat_and_responsive(tree)

        with deaf.makefile("rb") as replies:
            assert all(len(replies.readline()) == 100_001 for _ in range(1000))


LARGE_REPLIES = """
    import os, sys, time
    for line in sys.stdin:
        while line == "0\\n" and not os.path.exists("open"):
            time.sleep(0.002)
        print(line.strip().ljust(100_000))
"""


def check_large_replies(replies):
    for number in range(1000):
        assert replies.readline() == b"%-100000d\n" % number


def test_replies_behind_a_slow_one_do_not_pile_up_in_map(tree):
    tree.write("big.py", LARGE_REPLIES)
    tree.up(pool(command="python3 big.py", size=2, routing="balancing"))
    job = tree.spawn("coppicectl", "map", "p", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    job.stdin.write(b"".join(b"%d\n" % n for n in range(1000)))
    job.stdin.flush()
    wait_for(lambda: routees(tree)["messages"]["replied"] == 999)
    tree.write("open", "")
    check_large_replies(job.stdout)
    assert is_sanitized(job.pid) or peak_mib(job.pid) < 60
    assert job.communicate() == (b"", None) and job.returncode == 0


def test_replies_behind_a_slow_one_do_not_pile_up_in_serve(tree):
    tree.write("big.py", LARGE_REPLIES)
    keys = dict(size=2, routing="balancing", serve="unix:p.sock")
    tree.up(BYSTANDER + pool(command="python3 big.py", **keys))
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.settimeout(DEADLINE)
        connection.connect(str(tree.dir / "p.sock"))
        connection.sendall(b"".join(b"%d\n" % n for n in range(1000)))
        wait_for(lambda: routees(tree)["messages"]["replied"] > 80)
        tree.ctl("call", "p", "other")
        wait_load(tree, held=1)
        assert routees(tree)["messages"]["replied"] < 100
        tree.write("open", "")
        check_large_replies(replies)
    check_flat_and_responsive(tree)


def test_memory_returns_after_large_messages(tree):
    tree.up(pool(command="cat", size=2, window=4))
    supervisor = tree.supervisor()
    tree.ctl("map", "p", input=(b"x" * 4_000_000 + b"\n") * 10)
    wait_for(lambda: is_sanitized(supervisor) or memory_mib(supervisor, "VmRSS") < 12)


def test_a_pool_at_rest_never_wakes(tree):
    tree.up(pool(size=2, timeout="50ms", routing="tail_chopping", retries=9))
    supervisor = Path(f"/proc/{tree.supervisor()}/status")
    tree.ctl("map", "p", input="a\nb\nc\n", code=None)

    def slept_through():
        before = supervisor.read_text().partition("voluntary")[2]
        time.sleep(0.3)
        return supervisor.read_text().partition("voluntary")[2] == before

    wait_for(slept_through)


def test_casts_in_memory_that_a_shutdown_cuts_off_are_written_down(tree):
    tree.up(pool(stop_timeout="10ms", mailbox=20_000, durable="false", dead_letters="dead.jsonl"))
    messages = [f"{n} {'x' * 1000}\twait=never" for n in range(20_000)]
    tree.ctl("cast", "p", input="\n".join(messages))
    assert tree.stop() == 0
    letters = map(json.loads, tree.read("dead.jsonl").splitlines())
    assert sorted(letter["message"] for letter in letters) == sorted(messages)
    assert sum(map(int, re.findall(r"(\d+) messages? to p failed", tree.output()))) == 20_000
