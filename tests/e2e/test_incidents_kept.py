"""`why` and `history` remember incidents through a crash, an upgrade and the end of Coppice."""

import json
import os

import pytest
from dashboard import Dashboard
from harness import wait_for

NOTIFY = "command = dummy\nready = notify\n"
ROOT = "[supervisor]\nstate_dir = state\nbackoff = 0\n"
PAIR = f"{ROOT}[worker:a]\n{NOTIFY}[worker:b]\n{NOTIFY}requires = a\n"
FILE = "state/incidents"


def fail(tree, words="KeyError: 'id'"):
    tree.tell("a", f"say={words}")
    tree.end("a", 3).settle()


def ends(tree, name="a"):
    return json.loads(tree.ctl("why", "--json", name).stdout)["ends"]


def last_lines(tree):
    return [end["lines"][-1] for end in ends(tree) if end["abnormal"]]


def test_the_next_run_tells_of_an_incident_with_its_chain_and_lines(tree):
    fail(tree.up(PAIR))
    before = ends(tree, "b")
    tree.stop()
    tree.up()

    [after] = ends(tree, "b")
    assert after["earlier_run"] and "earlier_run" not in before[0]
    assert after["origin"] == before[0]["origin"] and after["pid"] == before[0]["pid"]
    told = tree.ctl("why", "b").stdout
    assert "in an earlier run of Coppice" in told
    assert "because a exited with code 3" in told and "| KeyError: 'id'" in told
    assert "KeyError: 'id'" in tree.ctl("why").stdout
    assert tree.status()["a"]["restarts"] == 0


def test_the_page_can_tell_runs_apart(tree):
    for _ in range(2):
        fail(tree.up(PAIR))
        tree.stop()
    history = Dashboard().beside(tree.up()).items("/api/history?name=a")
    assert [end["how"] for end in history] == ["exit 3"] * 2
    assert history[0]["run"] < history[1]["run"] and "lines" not in history[0]


def test_what_ended_the_tree_is_kept(tree):
    script = "test -e mended && exec dummy; echo no database; exit 9"
    ini = f"{ROOT}[worker:a]\nshell = {script}\nrestart = temporary\ncritical = true\n"
    assert tree.launch(ini).wait_exit() == 9
    tree.write("mended", "")
    assert last_lines(tree.up()) == ["no database"]


def test_last_lines_outlast_a_crash_of_the_supervisor(tree):
    fail(tree.up(f"{ROOT}[worker:a]\n{NOTIFY}restart = temporary\n"))
    wait_for(lambda: "KeyError" in tree.read(FILE))
    [end] = ends(tree.crash())
    assert end["lines"][-1] == "KeyError: 'id'" and "earlier_run" not in end
    assert "KeyError: 'id'" in tree.status()["a"]["note"]


def test_an_upgrade_neither_loses_nor_repeats_an_end(tree):
    tree.up(PAIR)
    for number in range(3):
        fail(tree, f"failure {number}")
        tree.ctl("upgrade")
    expected = ["failure 2", "failure 1", "failure 0"]
    assert last_lines(tree) == expected
    tree.stop()
    assert last_lines(tree.up()) == expected


def test_a_tree_with_no_incident_writes_nothing(tree):
    tree.up(f"{PAIR}[worker:job]\ncommand = true\nready = exit\n")
    tree.ctl("restart", "a", "job")
    tree.ctl("upgrade")
    tree.crash().stop()
    assert not (tree.dir / "state").exists()


def test_a_crash_loop_writes_little_and_displaces_nobody(tree):
    loop = "[worker:loop]\nshell = seq -f %0100.0f 15; exit 1\nautostart = false\n"
    fail(tree.up(PAIR + loop))
    tree.ctl("start", "--no-wait", "loop")
    wait_for(lambda: tree.status()["loop"]["restarts"] > 300, timeout=100)
    tree.stop()
    assert (tree.dir / FILE).stat().st_size < 128 << 10
    assert last_lines(tree.up()) == ["KeyError: 'id'"] and len(ends(tree, "loop")) == 5


def test_the_oldest_go_past_the_limit(tree):
    fail(tree.up(PAIR))
    tree.stop()
    heading, *lines = tree.read(FILE).splitlines()
    others = [json.loads(lines[0]) | {"name": f"w{n}", "lines": ["x" * 2000]} for n in range(1000)]
    tree.write(FILE, "\n".join([heading, *map(json.dumps, others)]))
    fail(tree.up())
    tree.stop()
    names = [json.loads(line)["name"] for line in tree.read(FILE).splitlines()[1:]]
    assert {"a", "w999"} <= set(names) and "w0" not in names
    # The last end may have been added after the file was written anew.
    assert len("\n".join(tree.read(FILE).splitlines()[1:-1])) <= 1 << 20


DAMAGE = {
    "cut short": lambda text: text + text[20:90],
    "zeros": lambda text: b"\0" * 12 + text[12:] + b"\0" * 4096,
    "odd items": lambda text: text + text.replace(b'"lines":[', b'"lines":[1,') + b"[]\n{}\n",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_costs_only_the_lines_that_it_touches(tree, damage):
    fail(tree.up(PAIR), "first")
    tree.stop()
    tree.write(FILE, DAMAGE[damage]((tree.dir / FILE).read_bytes()))
    fail(tree.up(), "second")
    tree.stop()
    assert last_lines(tree.up()) == ["second", "first"]


@pytest.mark.parametrize(
    "obstruct, cause",
    [
        (lambda path: path.write_text('{"format":2}\n'), "a newer Coppice wrote it"),
        (os.mkdir, "Is a directory"),
    ],
    ids=["newer", "directory"],
)
def test_a_file_that_cannot_be_used_is_left_alone_until_it_can(tree, obstruct, cause):
    (tree.dir / "state").mkdir(mode=0o700)
    obstruct(tree.dir / FILE)
    fail(tree.up(PAIR), "first")
    tree.wait_output(cause)
    fail(tree, "second")
    assert last_lines(tree) == ["second", "first"]

    (tree.dir / FILE).rename(tree.dir / "obstacle")
    assert tree.stop() == 0
    assert tree.output().count("incidents are not being kept") == 1
    assert last_lines(tree.up()) == ["second", "first"]
