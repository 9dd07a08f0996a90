"""Readers of Coppice's output that are slow, that leave, or that are many."""

import fcntl
import os
import re
import signal
import struct
import subprocess
import termios
import time

import pytest
from harness import wait_for
from log_tools import numbered, read_to_end


def unread_bytes(fd):
    return struct.unpack("i", fcntl.ioctl(fd, termios.FIONREAD, bytes(4)))[0]


def start_with_a_full_pipe(tree):
    """Returns its read end, once the tree has been told to stop."""
    ours, theirs = os.pipe()
    ini = "[worker:a]\ncommand = dummy count=30000\nready = notify\nlog_overflow = drop\n"
    tree.up(ini, stdout=theirs, stderr=theirs)
    os.close(theirs)
    tree.process.send_signal(signal.SIGINT)
    tree.wait_event("stop a")
    return ours


def test_the_exit_waits_for_a_reader_that_takes_a_byte_at_a_time(tree):
    ours = start_with_a_full_pipe(tree)
    data = b""
    for _ in range(200):  # for twice as long as a stuck log is given, too little to free a page
        data += os.read(ours, 1)
        time.sleep(0.02)
    lines = (data.decode() + read_to_end(ours)).splitlines()
    assert [line for line in lines if not line.startswith("coppice: ")] == numbered("a | a", 30000)
    assert tree.wait_exit() == 0


def test_a_second_interrupt_ends_the_wait_for_a_slow_reader(tree):
    ours = start_with_a_full_pipe(tree)
    tree.process.send_signal(signal.SIGINT)
    wait_for(lambda: os.read(ours, 1) and tree.process.poll() is not None)
    os.close(ours)


def test_a_batch_job_under_a_shell_loop_loses_nothing(tree):
    tree.write(tree.config, "[worker:a]\ncommand = seq 20000\ncritical = true\n")
    loop = 'coppice 2>&1 | { sleep 3; while read -r line; do echo "$line"; done; }'
    lines = tree.run("sh", "-c", loop).stdout.splitlines()
    assert [line for line in lines if line[0] == "a"] == [f"a | {n}" for n in range(1, 20001)]
    assert "gave up" not in "".join(lines)


@pytest.mark.parametrize("says_more", [True, False])
def test_what_a_fifos_reader_leaves_unread_goes_to_stderr(tree, says_more):
    os.mkfifo(tree.dir / "fifo")
    reader = os.open(tree.dir / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    tree.up("[worker:a]\ncommand = dummy count=1000\nlog = fifo\n")
    lines = numbered("a", 1000)
    wait_for(lambda: unread_bytes(reader) == sum(len(line) + 1 for line in lines))
    assert os.read(reader, 4) == b"a 1\n"
    os.close(reader)
    if says_more:
        tree.tell("a", "say=a 1001")
        tree.wait_output("a 1001\n")
    tree.stop()
    assert re.findall(r"^a \d+$", tree.output(), re.M) == numbered("a", 1000 + says_more)[1:]


def test_many_followers_each_get_every_line_and_event(tree):
    tree.up("[worker:a]\ncommand = dummy say=first\n")
    for number in range(20):
        for verb in ["logs", "-f"], ["events", "--json"]:
            with open(tree.dir / f"{verb[0]}{number}", "w") as out:
                tree.spawn("coppicectl", *verb, stdout=out)
    wait_for(lambda: all(tree.read(f"logs{n}") for n in range(20)))
    tree.tell("a", "count=3000")
    wanted = ["a | first", *numbered("a | a", 3000)]
    wait_for(lambda: all(tree.read(f"logs{n}").splitlines() == wanted for n in range(20)))

    def all_hear_a_restart():
        tree.ctl("restart", "a")
        return all('"end"' in tree.read(f"events{n}") for n in range(20))

    wait_for(all_hear_a_restart)


@pytest.mark.parametrize("keys", ["every = 10ms", "min_uptime = 0\nbackoff = 1ms"])
def test_the_next_run_waits_for_a_slow_log(tree, keys):
    ours, theirs = os.pipe()
    tree.write("block", ("x" * 99 + "\n") * 500)
    ini = f"[worker:a]\nshell = echo >>runs; cat block\nlog_format = raw\n{keys}\n"
    tree.start("[supervisor]\nmax_restarts = 10000\n" + ini, stdout=theirs)
    os.close(theirs)
    data = bytearray()
    while len(data) < 600000:
        data += os.read(ours, 4096)
        time.sleep(0.02)  # under half of the pace at which the runs would write
        assert len(tree.read("runs")) * 50000 - len(data) < 450000
    assert tree.status()["a"]["log_dropped_lines"] == 0
    tree.process.terminate()
    assert set((data.decode() + read_to_end(ours)).splitlines()) == {"x" * 99}
    assert tree.wait_exit() == 0


def test_a_job_that_waits_for_a_stuck_log_says_so(tree):
    ours, theirs = os.pipe()
    tree.start("[worker:a]\ncommand = seq 10000\nevery = 10ms\n", stdout=theirs)
    os.close(theirs)
    wait_for(lambda: "waiting for its log" in tree.status()["a"]["note"])
    tree.process.terminate()
    assert read_to_end(ours).startswith("a | 1\n")
    assert tree.wait_exit() == 0 and "dropped" not in tree.output()
