"""Output across a change of supervisor."""

import os
import select
import sys

from harness import DEADLINE, wait_for
from log_tools import numbered, read_to_end

# Numbered lines as fast as they are taken, in writes that end anywhere, until the file `enough`.
FLOOD = """
import os, sys, time
number, held = 0, b""
while not os.path.exists("enough") and number < 5000000:
    held += b"".join(b"%s %d\\n" % (sys.argv[1].encode(), number + n) for n in range(1, 201))
    number += 200
    held = held[os.write(1, held[:-3]) :]
    time.sleep(0.001)
os.write(1, held)
open(sys.argv[1] + ".count", "w").write(str(number))
time.sleep(600)
"""


def finish(tree, name):
    """Ends the flood, and returns the lines that it wrote."""
    tree.write("enough", "")
    return numbered(name, int(wait_for(lambda: tree.read(f"{name}.count"))))


def test_upgrades_under_a_flood_lose_no_line_of_a_rotated_log(tree):
    tree.write("flood.py", FLOOD)
    worker = "[worker:{0}]\ncommand = {1} flood.py {0}\nlog = all.log\n"
    keys = "log_max_size = 256KB\nlog_keep = 1000\n"
    tree.up("".join(worker.format(name, sys.executable) + keys for name in "ab"))
    for _ in range(100):
        tree.ctl("upgrade")
    wanted = {name: finish(tree, name) for name in "ab"}
    tree.stop()
    older = sorted(tree.dir.glob("all.log.*"), key=lambda path: -int(path.suffix[1:]))
    texts = [path.read_text() for path in [*older, tree.dir / "all.log"]]
    assert older and all(text.endswith("\n") and len(text) <= 256 << 10 for text in texts)
    lines = "".join(texts).splitlines()
    assert len(lines) == len(wanted["a"]) + len(wanted["b"])
    for name in "ab":
        assert [line for line in lines if line[0] == name] == wanted[name]


def test_an_upgrade_neither_waits_for_a_slow_reader_nor_fails_it(tree):
    ours, theirs = os.pipe()
    tree.up("[worker:a]\ncommand = dummy count=200000\n", stdout=theirs, stderr=theirs)
    os.close(theirs)
    data = b""
    for _ in range(20):
        wait_for(lambda: tree.status()["a"]["log_waiting"])
        tree.ctl("upgrade")
        data += os.read(ours, 10000)
    while b"a 200000\n" not in data:
        assert select.select([ours], [], [], DEADLINE)[0]
        data += os.read(ours, 1 << 20)
    tree.stop()
    lines = (data.decode() + read_to_end(ours)).splitlines()
    assert [line for line in lines if not line.startswith("coppice: ")] == numbered("a | a", 200000)
    assert sum("has taken over" in line for line in lines) == 20


def test_what_is_remembered_crosses_an_upgrade(tree):
    tree.up("""
        [worker:prompt]
        command = dummy say=hello part=name?
        log = prompt.log
        log_format = prefixed
        [worker:dead]
        shell = echo 'Error: gone'; echo '    at f (a.js:1:1)'; exit 1
        restart = temporary
        """)
    wait_for(lambda: tree.read("prompt.log").endswith("name?"))
    tree.wait_state("dead", "failed")
    before = tree.ctl("logs", "--json").stdout
    tree.ctl("upgrade")
    assert tree.ctl("logs", "--json").stdout == before
    assert tree.status()["dead"]["note"] == "exit 1: Error: gone"
    tree.tell("prompt", "say=bob")
    wait_for(lambda: tree.read("prompt.log") == "prompt | hello\nprompt | name?bob\n")
    assert tree.ctl("logs", "prompt").stdout == "hello\nname?bob\n"


def test_the_count_of_dropped_lines_crosses_an_upgrade(tree):
    ours, theirs = os.pipe()
    ini = "[worker:a]\ncommand = dummy count=500000 exit=0\nready = exit\nlog_overflow = drop\n"
    tree.up(ini, stdout=theirs)
    os.close(theirs)
    dropped = tree.status()["a"]["log_dropped_lines"]
    tree.ctl("upgrade")
    assert tree.status()["a"]["log_dropped_lines"] == dropped > 0
    tree.process.terminate()
    assert read_to_end(ours).splitlines() == numbered("a | a", 500000 - dropped)
    assert tree.wait_exit() == 0
    assert f"a: dropped {dropped} lines" in tree.output()


def test_a_fifos_reader_sees_no_end_until_the_tree_stops(tree):
    readers = {}
    for name in "running", "done":
        os.mkfifo(tree.dir / name)
        readers[name] = os.open(tree.dir / name, os.O_RDONLY | os.O_NONBLOCK)
    tree.up("""
        [worker:a]
        command = dummy say=first
        log = running
        [worker:b]
        command = echo first
        every = 1d
        log = done
        """)
    for reader in readers.values():
        assert select.select([reader], [], [], DEADLINE)[0]
        assert os.read(reader, 100) == b"first\n"
    tree.status()  # by its answer, the descriptors are with the keeper
    cats = {}
    for name, reader in readers.items():
        os.set_blocking(reader, True)
        cats[name] = tree.spawn("cat", stdin=reader)
        os.close(reader)
    tree.ctl("upgrade")
    tree.tell("a", "say=second")
    tree.wait_output("\nsecond\n")
    assert cats["done"].poll() is None
    tree.crash().tell("a", "say=third")
    tree.wait_output("\nthird\n")
    assert cats["running"].poll() is None
    tree.stop()
    assert [cat.wait(DEADLINE) for cat in cats.values()] == [0, 0]
