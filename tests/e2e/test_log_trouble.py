"""Logs that are slow, unwritable, or where another user can put links."""

import fcntl
import os
import pwd
import re
import resource
import select
import time

from pathlib import Path

import pytest
from harness import DEADLINE, needs_root, wait_for
from log_tools import job, numbered, read_to_end, supervisor_pid


@pytest.fixture
def unread():
    """The ends of a pipe."""
    ends = os.pipe()
    yield ends
    for end in ends:
        os.close(end)


def read_until(fd, ending):
    data = bytearray()
    while not data.endswith(ending.encode()):
        assert select.select([fd], [], [], DEADLINE)[0], f"no {ending!r}"
        data += os.read(fd, 65536)
    return data.decode()


def waits(tree, name):
    return tree.status()[name]["log_waiting"]


def dropped(tree, name):
    return tree.status()[name]["log_dropped_lines"]


def test_supervision_goes_on_while_nobody_reads_stdout(tree, unread):
    tree.up(
        """
        [worker:flood]
        command = seq 1000000000
        backoff = 0
        [worker:late]
        command = dummy count=20000 say=listening
        ready = log:listening
        autostart = false
        [worker:talker]
        command = dummy on-stop count=500000
        stop_timeout = 10m
        [worker:filed]
        command = dummy
        log = filed.log
        """,
        stdout=unread[1],
    )
    wait_for(lambda: waits(tree, "flood"))
    assert "waiting for its log" in tree.ctl("status", "flood").stdout
    assert not fcntl.fcntl(unread[1], fcntl.F_GETFL) & os.O_NONBLOCK
    descriptors = f"/proc/{supervisor_pid(tree)}/fd"

    def count_pipes():
        with os.scandir(descriptors) as entries:
            return sum(Path(entry).is_fifo() for entry in entries)

    before = count_pipes()

    def restart_until_the_backlog_is_full():
        killed = tree.kill("flood")
        wait_for(lambda: tree.pid("flood") not in (killed, None))
        return dropped(tree, "flood")

    wait_for(restart_until_the_backlog_is_full)
    wait_for(lambda: count_pipes() <= before, "dead launches' pipes to close")

    tree.ctl("start", "late")
    tree.tell("filed", "say=unaffected")
    wait_for(lambda: tree.read("filed.log") == "unaffected\n")
    assert tree.stop() == 0
    assert "exit talker" in tree.events("exit")

    # Each of the talker's lines is accounted for, since the flood had filled the queue.
    reports = re.findall(r"talker: dropped (\d+) lines", tree.output())
    diverted = re.findall(r"^talker \| ", tree.output(), re.M)
    assert sum(map(int, reports)) + len(diverted) == 500000
    assert re.search(r"gave up waiting for stdout; its last \d+ lines go to", tree.output())


def test_what_a_log_does_not_take_at_the_exit_goes_to_stderr(tree):
    ours, theirs = os.pipe()
    ini = "[worker:a]\ncommand = dummy count=60000\nready = notify\nlog_overflow = drop\n"
    tree.up(ini, stdout=theirs)
    os.close(theirs)
    assert tree.stop() == 0
    lines = read_to_end(ours).split("\n")
    assert lines.pop() == ""
    assert lines == numbered("a | a", len(lines))
    tree.wait_output("gave up waiting for stdout")
    rest = re.findall(r"^a \| .*", tree.output(), re.M)
    assert lines + rest == numbered("a | a", 60000)


def test_a_slow_reader_gets_all_of_a_batch_jobs_output(tree):
    ours, theirs = os.pipe()
    tree.launch("[worker:a]\ncommand = seq 100000\ncritical = true\n", stdout=theirs)
    os.close(theirs)
    data = bytearray()
    with open(ours, "rb", buffering=0) as reader:
        while piece := reader.read(16384):
            data += piece
            if tree.process.poll() is None and "exited with code 0" not in tree.output():
                read_before_the_end = len(data)
            time.sleep(0.005)  # the reader's pace, and no wait for anything
    assert data.decode().splitlines() == [f"a | {n}" for n in range(1, 100001)]
    # The worker waited, so that little was left for the limited time at the exit.
    assert len(data) - read_before_the_end < 512 << 10


@pytest.mark.parametrize("is_blocking", [True, False])
def test_wait_loses_nothing(tree, unread, is_blocking):
    os.set_blocking(unread[1], is_blocking)
    tree.up("[worker:a]\ncommand = dummy count=300000\n", stdout=unread[1])
    wait_for(lambda: waits(tree, "a"))
    assert tree.events("ready") == []
    assert read_until(unread[0], "a 300000\n").splitlines() == numbered("a | a", 300000)
    assert not waits(tree, "a") and dropped(tree, "a") == 0


def test_drop_never_holds_the_worker_and_counts(tree, unread):
    ini = "[worker:a]\ncommand = dummy count=500000 exit=0\nready = exit\nlog_overflow = drop\n"
    tree.up(ini, stdout=unread[1])
    kept = 500000 - dropped(tree, "a")
    assert 0 < kept < 500000
    assert read_until(unread[0], f"a {kept}\n").splitlines() == numbered("a | a", kept)
    tree.wait_output(f"a: dropped {500000 - kept} lines")


def test_a_closed_stdout_sends_lines_to_stderr(tree):
    ours, theirs = os.pipe()
    os.close(ours)
    result = job(tree, ["command = echo hello"], stdout=theirs)
    os.close(theirs)
    assert "cannot write to stdout" in result.stderr and "job | hello\n" in result.stderr


def test_a_fifo_is_written_once_it_has_a_reader(tree):
    os.mkfifo(tree.dir / "fifo")
    tree.up("[worker:a]\ncommand = dummy say=early\nlog = fifo\nlog_max_size = 1KB\n")
    tree.wait_output("nothing is reading from it")
    tree.wait_output("\nearly\n")
    reader = os.open(tree.dir / "fifo", os.O_RDWR)
    tree.tell("a", "count=200000")
    wait_for(lambda: waits(tree, "a"))
    assert read_until(reader, "a 200000\n").splitlines() == numbered("a", 200000)
    os.close(reader)
    assert (tree.dir / "fifo").is_fifo()


def test_a_full_disk_sends_whole_lines_to_stderr_until_there_is_room(tree, unread):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))

    ini = "[worker:a]\ncommand = dummy count=5000\nlog = a.log\n"
    tree.up(ini, stderr=unread[1], preexec_fn=limit_file_size)
    diverted = read_until(unread[0], "a 5000\n").splitlines()
    assert sum("cannot write to" in line for line in diverted) == 1
    diverted = [line for line in diverted if not line.startswith("coppice: ")]
    assert tree.read("a.log").splitlines() + diverted == numbered("a", 5000)

    os.truncate(tree.dir / "a.log", 0)
    tree.tell("a", "say=room")
    assert "writing to" in read_until(unread[0], "again\n")
    assert tree.read("a.log") == "room\n"


def test_a_failed_log_waits_for_a_slow_stderr(tree, unread):
    tree.up("[worker:a]\ncommand = dummy count=300000\nlog = /dev/full\n", stderr=unread[1])
    wait_for(lambda: waits(tree, "a"))
    lines = read_until(unread[0], "a 300000\n").splitlines()
    assert [line for line in lines if not line.startswith("coppice: ")] == numbered("a", 300000)


def test_two_stuck_writes_delay_no_third_log(tree, unread):
    ours, theirs = os.pipe()
    tree.up(
        """
        [worker:out]
        command = seq 1000000000
        [worker:err]
        command = seq 1000000000
        log = /dev/stderr
        [worker:filed]
        command = dummy
        log = filed.log
        """,
        stdout=unread[1],
        stderr=theirs,
    )
    wait_for(lambda: waits(tree, "out") and waits(tree, "err"))
    tree.tell("filed", "say=unaffected")
    wait_for(lambda: tree.read("filed.log") == "unaffected\n")
    assert tree.stop() == 0
    os.close(ours)
    os.close(theirs)


def give_away(path):
    nobody = pwd.getpwnam("nobody")
    os.chown(path, nobody.pw_uid, nobody.pw_gid, follow_symlinks=False)


def their_link(tree, name, target):
    """A link in a directory of another user's, as if that user had made it."""
    link = tree.dir / "theirs" / name
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(tree.dir / target)
    give_away(link.parent)
    give_away(link)


@needs_root
@pytest.mark.parametrize(
    "target, log",
    [
        ("private/file", "theirs/link"),
        ("private/new", "theirs/link"),
        ("private", "theirs/link/file"),
        ("private", "theirs/link/new"),
        ("private", "theirs/link/new/deeper"),
    ],
)
def test_another_users_symlink_cannot_lead_to_roots_files(tree, target, log):
    tree.write("private/file", "intact\n")
    their_link(tree, "link", target)
    result = job(tree, ["command = echo hello", f"log = {log}"])
    assert "another user's symbolic link" in result.stderr and "\nhello\n" in result.stderr
    assert os.listdir(tree.dir / "private") == ["file"]
    assert tree.read("private/file") == "intact\n"


@needs_root
def test_a_symlink_planted_while_the_log_is_open_is_refused_too(tree):
    tree.write("private/file", "intact\n")
    tree.up("[worker:a]\ncommand = dummy say=first\nlog = theirs/a.log\n")
    wait_for(lambda: tree.read("theirs/a.log") == "first\n")
    (tree.dir / "theirs/a.log").unlink()
    their_link(tree, "a.log", "private/file")
    tree.tell("a", "say=second")
    tree.wait_output("\nsecond\n")
    assert tree.read("private/file") == "intact\n"


@needs_root
def test_another_users_symlink_may_lead_to_their_own_directory(tree):
    their_link(tree, "current", "theirs/release")
    (tree.dir / "theirs/release").mkdir()
    give_away(tree.dir / "theirs/release")
    job(tree, ["command = seq 1000", "log = theirs/current/a.log", "log_max_size = 2KB"])
    text = tree.read("theirs/release/a.log.1") + tree.read("theirs/release/a.log")
    assert text.split() == [str(n) for n in range(1, 1001)]


def test_a_hard_link_in_a_shared_directory_is_refused(tree):
    target = tree.write("private/file", "intact\n")
    (tree.dir / "shared").mkdir()
    (tree.dir / "shared").chmod(0o1777)
    os.link(target, tree.dir / "shared/a.log")
    result = job(tree, ["command = echo hello", "log = shared/a.log"])
    assert "hard link" in result.stderr and "\nhello\n" in result.stderr
    assert target.read_text() == "intact\n"


def test_a_tagged_routees_other_output_waits_too(tree, unread):
    ini = "[pool:p]\ncommand = dummy count=300000\nrouting = round_robin\nprotocol = tagged\n"
    tree.up(ini, stdout=unread[1])
    wait_for(lambda: waits(tree, "p.1"))
    assert read_until(unread[0], " 300000\n").splitlines() == numbered("p.1 | p.1", 300000)
