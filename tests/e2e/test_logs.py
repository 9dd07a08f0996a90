"""Lines, formats, files and rotation, while every log keeps up."""

import datetime
import json
import os
import pty
import re
import signal
import socket
import stat
import subprocess
import tty
from pathlib import Path

import pytest
from harness import needs_root, wait_for
from log_tools import job, numbered, read_to_end, supervisor_pid

LONGEST_LINE = 1 << 20


def generations(tree, name):
    """The texts of a rotated log, oldest first."""
    older = sorted(tree.dir.glob(name + ".*"), key=lambda path: -int(path.suffix[1:]))
    return [path.read_text() for path in [*older, tree.dir / name]]


@pytest.mark.parametrize(
    "paths",
    [["all.log"] * 4, ["all.log", "sub/../all.log", "alias", "here/all.log"]],
    ids=["one spelling", "four spellings"],
)
def test_workers_share_a_rotated_log(tree, paths):
    (tree.dir / "sub").mkdir()
    (tree.dir / "alias").symlink_to("all.log")
    (tree.dir / "here").symlink_to(".")
    keys = "command = dummy count=40000\nready = notify\nlog_max_size = 64KB\nlog_keep = 100\n"
    tree.up("".join(f"[worker:{n}]\n{keys}log = {path}\n" for n, path in zip("abcd", paths)))
    assert tree.stop() == 0

    texts = generations(tree, "all.log")
    assert all(text.endswith("\n") for text in texts)
    assert all(65536 - 8 < len(text) <= 65536 for text in texts[:-1])
    lines = "".join(texts).splitlines()
    assert len(lines) == 160000
    for name in "abcd":
        assert [line for line in lines if line[0] == name] == numbered(name, 40000)
    assert (tree.dir / "alias").is_symlink()


@pytest.mark.parametrize("keep", [0, 2])
def test_rotation_keeps_the_newest_files_and_their_mode(tree, keep):
    tree.write("a.log", "", mode=0o640)
    job(tree, ["command = seq 5000", "log = a.log", "log_max_size = 1KB", f"log_keep = {keep}"])
    texts = generations(tree, "a.log")
    assert len(texts) == keep + 1
    numbers = list(map(int, "".join(texts).split()))
    assert numbers == list(range(numbers[0], 5001))
    assert {stat.S_IMODE(path.stat().st_mode) for path in tree.dir.glob("a.log*")} == {0o640}


def test_a_log_that_cannot_be_rotated_grows(tree):
    (tree.dir / "a.log.1").mkdir()
    keys = ["command = seq 5000", "log = a.log", "log_max_size = 1KB", "log_keep = 1"]
    assert job(tree, keys).stderr.count("cannot rotate") == 1
    assert tree.read("a.log").split() == [str(n) for n in range(1, 5001)]


def test_a_deleted_log_comes_back_with_its_directory(tree):
    tree.up("[worker:a]\ncommand = dummy say=first\nlog = logs/a.log\n")
    pid = tree.pid("a")
    wait_for(lambda: tree.read("logs/a.log") == "first\n")
    (tree.dir / "logs/a.log").unlink()
    (tree.dir / "logs").rmdir()
    tree.tell("a", "say=second")
    wait_for(lambda: tree.read("logs/a.log") == "second\n")
    assert tree.pid("a") == pid


def test_sigusr1_reopens_a_moved_log(tree):
    tree.up("[worker:a]\ncommand = dummy say=first\nlog = a.log\n")
    wait_for(lambda: tree.read("a.log") == "first\n")
    (tree.dir / "a.log").rename(tree.dir / "old")
    tree.process.send_signal(signal.SIGUSR1)
    wait_for((tree.dir / "a.log").exists)
    tree.tell("a", "say=second")
    wait_for(lambda: tree.read("a.log") == "second\n")
    assert tree.read("old") == "first\n"


def terminal():
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    return ours, theirs


@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/stderr", "docker.log"])
@pytest.mark.parametrize("kind", ["pipe", "socket", "terminal", "file"])
def test_a_log_may_be_coppices_own_output(tree, kind, path):
    (tree.dir / "docker.log").symlink_to("/dev/stdout")
    if kind == "file":
        theirs = os.open(tree.dir / "out", os.O_WRONLY | os.O_CREAT)
        ours = os.open(tree.dir / "out", os.O_RDONLY)
    elif kind == "socket":
        ours, theirs = (end.detach() for end in socket.socketpair())
    else:
        ours, theirs = os.pipe() if kind == "pipe" else terminal()
    os.write(theirs, b"earlier\n")
    keys = f"command = dummy count=20000 exit=0\ncritical = true\nlog = {path}\nlog_max_size = 1KB"
    tree.launch(f"[worker:a]\n{keys}\n", **{"stderr" if "stderr" in path else "stdout": theirs})
    os.close(theirs)
    if kind == "file":
        tree.wait_exit()
    lines = [line for line in read_to_end(ours).splitlines() if not line.startswith("coppice: ")]
    assert tree.wait_exit() == 0
    assert lines == ["earlier", *numbered("a", 20000)]
    assert not list(tree.dir.glob("*.1"))


def test_lines_written_in_halves_are_whole_and_named(tree):
    tree.up("""
        [worker:a]
        command = dummy part=a-left touch=a await=b say=/a-right
        [worker:b]
        command = dummy await=a part=b-left touch=b say=/b-right
        """)
    tree.wait_output("\na | a-left/a-right\n")
    tree.wait_output("\nb | b-left/b-right\n")


def test_the_streams_keep_their_order_and_a_last_line_needs_no_newline(tree):
    result = job(tree, ["command = dummy say=1 complain=2 say= part=3 exit=0"])
    assert result.stdout == "job | 1\njob | 2\njob | \njob | 3\n"


def test_stderr_may_go_elsewhere(tree):
    result = job(tree, ["command = dummy say=1 complain=2 exit=0", "stderr_log = err.log"])
    assert (result.stdout, tree.read("err.log")) == ("job | 1\n", "2\n")


def test_raw_is_byte_for_byte(tree):
    data = (bytes(range(256)) * 40 + b"\r\n") * 300
    tree.write("data", data)
    job(tree, ["command = cat data", "log = a.log"])
    assert (tree.dir / "a.log").read_bytes() == data


def test_only_an_overlong_line_is_split_and_between_characters(tree):
    longest, overlong = "x" * LONGEST_LINE, "€" * LONGEST_LINE
    tree.write("data", f"{longest}\n{overlong}\nend\n".encode())
    job(tree, ["command = cat data", "log = a.log"])
    first, *pieces, last = (tree.dir / "a.log").read_bytes().decode().splitlines()
    assert (first, "".join(pieces), last) == (longest, overlong, "end")
    assert [len(piece.encode()) for piece in pieces] == [LONGEST_LINE - 1] * 3 + [3]


def is_recent(text):
    then = datetime.datetime.strptime(text, "%Y-%m-%dT%H:%M:%S.%f%z")
    return abs(datetime.datetime.now(datetime.timezone.utc) - then).total_seconds() < 600


def test_timestamped(tree):
    tree.env["TZ"] = "XYZ-9"
    result = job(tree, ["command = echo hello", "log_format = timestamped"])
    time, rest = result.stdout.split(" ", 1)
    assert is_recent(time) and rest == "job | hello\n"


def test_json_names_the_stream_and_survives_any_bytes(tree):
    tree.write("data", b'"q" \\ \0 \x1b \xff \xc5\xbc\n')
    result = job(tree, ["shell = cat data; echo oops >&2", "log_format = json"])
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert all(is_recent(record["time"]) and record["name"] == "job" for record in records)
    assert {record["stream"]: record["message"] for record in records} == {
        "stdout": '"q" \\ \0 \x1b \ufffd ż',
        "stderr": "oops",
    }


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_aligned_names_and_no_control_codes(tree, no_color):
    tree.env.update(NO_COLOR=no_color, TERM="xterm")
    tree.write("data", b"\x1b[31mred\x01\x1b[2J\n")
    ours, theirs = terminal()
    ini = "[worker:a]\ncommand = cat data\ncritical = true\n[worker:longer]\ncommand = dummy\n"
    tree.launch(ini, stdout=theirs)
    os.close(theirs)
    shown = read_to_end(ours)
    assert tree.wait_exit() == 0
    assert re.sub("\x1b\\[\\d+m", "", shown) == "a      | red\\x01\n"
    assert shown.startswith("\x1b[") == ("\x1b[31mred" in shown) == (not no_color)


def test_log_none_writes_nothing_but_why_still_knows(tree):
    tree.up("[worker:a]\ncommand = dummy say=secret exit=3\nrestart = temporary\nlog = none\n")
    wait_for(lambda: "secret" in tree.ctl("why", "a").stdout, "its last line")
    tree.stop()
    assert "secret" not in tree.output()


def test_a_crash_is_narrated(tree):
    tree.write(tree.config, """
        [supervisor]
        max_restarts = 2
        backoff = 10ms..20ms
        [worker:a]
        command = dummy say=boom exit=3
        """)
    shown = tree.run("coppice", code=1, stderr=subprocess.STDOUT).stdout
    assert re.findall("boom|a exited with code 3", shown) == ["boom", "a exited with code 3"] * 3
    assert shown.count("coppice: a started (pid") == 3
    assert "gave up: more than 2 restarts" in shown.splitlines()[-1]


def test_a_pause_before_a_restart_is_narrated(tree):
    tree.launch("[worker:a]\ncommand = dummy exit=3\nbackoff = 1h")
    tree.wait_output("coppice: a starts again in")


def test_a_prompt_can_be_the_ready_line(tree):
    tree.start("[worker:a]\ncommand = dummy say=loading\nready = log:^go>\n")
    tree.wait_output("a | loading")
    assert tree.states() == {"a": "starting"}
    tree.tell("a", "part=go> ")
    tree.wait_state("a")


@needs_root
def test_another_user_can_open_dev_stdout(tree):
    tree.share()
    result = job(tree, ["shell = echo 1 >/dev/stdout; echo 2 >/dev/stderr", "user = nobody"])
    assert result.stdout == "job | 1\njob | 2\n"


def test_many_files_need_few_threads(tree):
    ini = "[worker:w{0}]\nshell = echo {0}; exec sleep 600\nlog = {0}.log\n"
    tree.up("".join(map(ini.format, range(100))))
    wait_for(lambda: all(tree.read(f"{n}.log") == f"{n}\n" for n in range(100)))
    threads = f"/proc/{supervisor_pid(tree)}/task"
    wait_for(lambda: len(os.listdir(threads)) <= 4, "spare threads to end")


def test_a_reload_changes_the_format_live_and_lets_go_of_old_files(tree):
    ini = "[worker:a]\ncommand = dummy\nlog = {}.log\nlog_format = {}\n"
    tree.up(ini.format(0, "raw"))
    pid = tree.pid("a")
    tree.write(tree.config, ini.format(0, "prefixed"))
    tree.ctl("reload")
    tree.tell("a", "say=hello")
    wait_for(lambda: tree.read("0.log") == "a | hello\n")
    assert tree.pid("a") == pid

    def open_logs():
        descriptors = Path(f"/proc/{supervisor_pid(tree)}/fd").iterdir()
        paths = map(os.path.realpath, descriptors)
        return [os.path.basename(path) for path in paths if path.endswith(".log")]

    for number in range(1, 6):
        tree.write(tree.config, ini.format(number, "raw"))
        tree.ctl("reload")
    wait_for(lambda: open_logs() == ["5.log"])
    tree.write(tree.config, "[worker:b]\ncommand = dummy\n")
    tree.ctl("reload")
    wait_for(lambda: open_logs() == [])
