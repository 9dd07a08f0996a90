"""Output that has no newline yet, and output that draws on its terminal."""

import json
import os
import pty
import re
import select
import tty

import pytest
from harness import DEADLINE, wait_for
from log_tools import read_to_end

TWO = "[worker:a]\ncommand = dummy\n{}\n[worker:b]\ncommand = dummy\n{}\n"


def test_dots_show_as_they_come_and_make_one_line(tree):
    with open(tree.dir / "out", "w") as out:
        shell = "until [ -e go ]; do printf .; sleep .2; done; echo done; exec sleep 600"
        tree.up(f"[worker:a]\nshell = {shell}\n", stdout=out)
    wait_for(lambda: tree.read("out").startswith("a | ......."))
    assert re.fullmatch(r"\.{7,}\n", tree.ctl("logs", "a").stdout)
    tree.write("go", "")
    wait_for(lambda: tree.read("out").endswith("\n"))
    assert re.fullmatch(r"a \| \.+done\n", tree.read("out"))
    assert "a | " + tree.ctl("logs", "a").stdout == tree.read("out")


@pytest.mark.parametrize("other", ["all.log", "here/all.log"])
def test_another_workers_line_never_joins_a_prompt(tree, other):
    (tree.dir / "here").symlink_to(".")
    keys = "log = {}\nlog_format = prefixed"
    tree.up(TWO.format(keys.format("all.log"), keys.format(other)))
    tree.tell("a", "part=name?")
    wait_for(lambda: tree.read("all.log") == "a | name?")
    tree.tell("b", "say=hello")
    wait_for(lambda: tree.read("all.log") == "a | name?\nb | hello\n")
    tree.tell("a", "say=bob")
    wait_for(lambda: tree.read("all.log") == "a | name?\nb | hello\na | bob\n")
    assert tree.ctl("logs").stdout == "b | hello\na | name?bob\n"


def test_coppices_own_message_never_joins_a_prompt(tree):
    tree.up("[worker:a]\ncommand = dummy part=name?\n")
    tree.wait_output("a | name?")
    tree.stop()
    assert re.search(r"^a \| name\?\ncoppice: ", tree.output(), re.M)
    assert tree.output().count("a | ") == 1


def test_json_records_and_lines_cut_by_a_full_buffer_stay_whole(tree):
    tree.write("block", "x" * 4096)
    tree.up("""
        [worker:block]
        shell = cat block; touch wrote; until [ -e go ]; do sleep .05; done; echo y; exec sleep 600
        [worker:record]
        command = dummy
        log_format = json
        [worker:prompt]
        command = dummy
        """)
    wait_for((tree.dir / "wrote").exists)
    tree.tell("record", "part=left")
    wait_for(lambda: tree.ctl("logs", "record").stdout == "left\n")
    tree.tell("prompt", "part=name?")
    tree.wait_output("prompt | name?")
    tree.write("go", "")
    tree.tell("record", "say=/right")
    tree.wait_output(f"\nblock | {'x' * 4096}y\n")
    tree.wait_output('"message":"left/right"}\n')


def test_a_rotation_does_not_come_in_the_middle_of_a_line(tree):
    tree.up("[worker:a]\ncommand = dummy\nlog = a.log\nlog_max_size = 1KB\n")
    tree.tell("a", "part=" + "x" * 1000)
    wait_for(lambda: tree.read("a.log") == "x" * 1000)
    tree.tell("a", "say=" + "y" * 100, "say=next")
    wait_for(lambda: tree.read("a.log") == "next\n")
    assert tree.read("a.log.1") == "x" * 1000 + "y" * 100 + "\n"


def test_a_follower_sees_a_prompt_once(tree):
    tree.up(TWO.format("", ""))
    tree.tell("a", "part=name?")
    with open(tree.dir / "seen", "w") as seen:
        tree.spawn("coppicectl", "logs", "-f", stdout=seen)
    wait_for(lambda: tree.read("seen") == "a | name?")
    tree.tell("a", "say=bob")
    wait_for(lambda: tree.read("seen") == "a | name?bob\n")


def test_progress_reads_as_its_last_frame_and_the_file_keeps_the_bytes(tree):
    frames = "".join(f"\rstep {n} of 30000" for n in range(30001))
    data = f"{frames}\n\x1b[2J\x1b[3J\x1b[HStarting\nwait\r\x1b[Kbad\n".encode()
    tree.write("data", data)
    tree.up("[worker:a]\nshell = cat data; exit 1\nlog = a.log\nrestart = temporary\n")
    tree.wait_state("a", "failed")
    assert tree.ctl("logs", "a").stdout == "step 30000 of 30000\nStarting\nbad\n"
    assert json.loads(tree.ctl("logs", "-n1", "--json").stdout)["text"] == "bad"
    assert tree.status()["a"]["note"].endswith(": bad")
    assert "| Starting\n    | bad\n" in tree.ctl("why", "a").stdout
    wait_for(lambda: (tree.dir / "a.log").read_bytes() == data)


def test_a_terminal_redraws_progress_behind_its_name(tree):
    tree.env.update(TERM="xterm")
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    tree.up("[worker:a]\ncommand = dummy part=10%\n", stdout=theirs)
    os.close(theirs)
    shown = ""
    while "10%" not in shown:
        assert select.select([ours], [], [], DEADLINE)[0]
        shown += os.read(ours, 100).decode()
    tree.tell("a", "say=\r50%\r100%")
    wait_for(lambda: tree.ctl("logs", "a").stdout == "100%\n")
    tree.stop()
    shown += read_to_end(ours)
    assert re.sub("\x1b\\[\\d+m", "", shown) == "a | 10%\r\x1b[Ka | 100%\n"


def test_unfinished_lines_share_one_bound(tree):
    size = 1000000
    tree.write("data", "x" * size)
    tree.up("""
        [pool:p]
        size = 24
        shell = cat data; exec sleep 600
        log = all.log
        log_format = json
        """)

    def written():
        lines = tree.read("all.log").split("\n")[:-1]
        return sum(len(json.loads(line)["message"]) for line in lines)

    # JSON never shows a piece of a line, so these were ended to make room.
    wait_for(lambda: written() >= 24 * size - (16 << 20))
    assert written() < 24 * size
    tree.stop()
    assert 20 * size < written() <= 24 * size


def test_nothing_joins_a_line_that_a_crash_left_open(tree):
    keys = "log = all.log\nlog_format = prefixed"
    tree.up(TWO.format(keys, keys))
    tree.tell("a", "part=name?")
    wait_for(lambda: tree.read("all.log") == "a | name?")
    tree.crash()
    tree.tell("b", "say=hello")
    wait_for(lambda: "hello" in tree.read("all.log"))
    assert tree.read("all.log") == "a | name?\nb | hello\n"
