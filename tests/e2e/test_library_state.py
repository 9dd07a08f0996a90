"""Keyed state, through the counter example."""

import collections
import contextlib
import random
import re
import sqlite3
import subprocess

import pytest
from harness import ROOT, kill, wait_for
from library_workers import (
    LIBRARY_BUILD,
    call,
    every_threading,
    example,
    failure,
    section,
    wait_replaced,
)


def counters(command=example("counter"), **keys):
    keys = dict(size=3, routing="consistent_hash", state="counts.db", window=64, backoff=0) | keys
    return section("pool:counter", command, canary=0, **keys)


@contextlib.contextmanager
def database(tree):
    with contextlib.closing(sqlite3.connect(tree.dir / "counts.db", isolation_level=None)) as db:
        yield db


def stored(tree):
    with database(tree) as db:
        return {key: int(data) for key, data in db.execute("SELECT key, data FROM documents")}


@every_threading
def test_counts_outlast_the_tree_whichever_way_the_key_is_given(tree, threading):
    tree.up(counters(threading=threading))
    assert call(tree, "counter", "get", "--key", "k") == "0"
    assert call(tree, "counter", "add", "--key", "k") == "1"
    assert tree.ctl("map", "counter", input="k\tadd\nj\tadd\nk\tget\n").stdout == "2\n1\n2\n"
    assert "--key" in failure(tree, "counter", "add")
    assert stored(tree) == {"k": 2, "j": 1}
    assert tree.stop() == 0
    tree.up()
    assert call(tree, "counter", "add", "--key", "k") == "3"


def test_routees_that_share_a_key_lose_no_update(tree):
    tree.up(counters(size=2, window=4))
    adds = ["k\tadd"] * 500
    askers = [tree.spawn(example("ask"), f"counter.{number}", *adds) for number in (1, 2)]
    assert [asker.wait(60) for asker in askers] == [0, 0]
    replies = [int(line) for line in tree.output().splitlines() if line.isdigit()]
    assert sorted(replies) == list(range(1, 1001))
    assert call(tree, "counter", "k\tget") == "1000"


@every_threading
def test_every_acknowledged_add_survives_kills_and_resizes(tree, threading):
    """Each round sends a burst, and upsets the pool while that drains."""
    chance = random.Random(threading)
    tree.up(counters(threading=threading))
    keys = []
    with open(tree.dir / "replies", "wb") as replies, open(tree.dir / "errors", "wb") as errors:
        pipes = dict(stdin=subprocess.PIPE, stdout=replies, stderr=errors)
        mapper = tree.spawn("coppicectl", "map", "counter", **pipes)
    for upset in "kill", 5, "kill", 2, "kill", "roll", 4, "kill", 1, 3:
        victim = tree.status()["counter.1"]["pid"]
        batch = [f"k{chance.randrange(50)}" for _ in range(2500)]
        keys += batch
        mapper.stdin.write("".join(f"{key}\tadd\n" for key in batch).encode())
        mapper.stdin.flush()
        if upset == "roll":
            tree.ctl("restart", "--rolling", "counter")
        elif upset == "kill":
            kill(victim)
            wait_replaced(tree, "counter.1", victim)
        else:
            tree.ctl("scale", "counter", upset)
    mapper.stdin.close()
    assert mapper.wait(120) in (0, 1)

    acknowledged, in_doubt = collections.defaultdict(list), collections.Counter()
    for key, reply in zip(keys, tree.read("replies").splitlines(), strict=True):
        if reply:
            acknowledged[key].append(int(reply))
        else:
            in_doubt[key] += 1
    assert in_doubt.total() <= 4 * 64
    counts = stored(tree)
    for key, count in counts.items():
        seen = acknowledged.pop(key)
        # A lost update or a stale read would give some count twice.
        assert seen == sorted(set(seen))
        assert seen[-1] <= count <= len(seen) + in_doubt[key]
    assert not acknowledged
    gets = "".join(f"{key}\tget\n" for key in counts)
    assert tree.ctl("map", "counter", input=gets).stdout.split() == list(map(str, counts.values()))


@pytest.mark.parametrize("leaving", ["scale counter 1", "stop counter.2"])
def test_maintenance_passes_to_a_routee_that_never_had_a_message(tree, leaving):
    tree.up(counters(LIBRARY_BUILD / "tests/library/puppet", size=2))
    call(tree, "counter.2", "k")
    tree.ctl(*leaving.split())
    before = stored(tree).get("k", 0)
    wait_for(lambda: stored(tree).get("k", 0) > before + 1, "more rounds of maintenance")


def test_the_manuals_backup_finishes_under_updates_and_can_be_restored(tree):
    (backup,) = re.findall(r'sqlite3 counts.db "(VACUUM.*)"', (ROOT / "docs/library.md").read_text())
    tree.up(counters())
    with open(tree.dir / "replies", "wb") as replies:
        mapper = tree.spawn("coppicectl", "map", "counter", stdin=subprocess.PIPE, stdout=replies)
    for _ in range(10):
        mapper.stdin.write("".join(f"k{number}\tadd\n" for number in range(3000)).encode())
    with database(tree) as db, contextlib.chdir(tree.dir):
        db.execute(backup)
    mapper.stdin.close()
    assert mapper.wait(60) == 0
    assert tree.stop() == 0
    # If the routees close it at the same instant, each leaves the log to the others.
    for path in tree.dir.glob("counts.db*"):
        path.unlink()
    (tree.dir / "counts.copy").replace(tree.dir / "counts.db")
    saved = stored(tree)["k0"]
    tree.up()
    assert call(tree, "counter", "k0\tadd") == str(saved + 1)


def load_format_1(tree):
    with database(tree) as db:
        db.executescript((ROOT / "tests/fixtures/state-format-1.sql").read_text())


def test_a_file_of_format_1_opens(tree):
    load_format_1(tree)
    tree.up(counters(size=1))
    assert tree.ctl("map", "counter", input="apples\tadd\npêches\tget\n").stdout == "42\n1\n"
    with database(tree) as db:
        query = "SELECT service, version FROM versions WHERE key = 'apples' ORDER BY 1, 2"
        kept = [("counter", version) for version in range(39, 43)]
        assert db.execute(query).fetchall() == [*kept, ("sessions", 7)]
        assert db.execute("SELECT * FROM maintained").fetchall() == [("sessions", "apples")]
        assert db.execute("SELECT * FROM expiries").fetchall() == []
        assert db.execute("PRAGMA user_version").fetchone() == (1,)


@pytest.mark.parametrize("fault, words", [("newer", "has format 2"), ("rubbish", "is damaged")])
def test_status_explains_a_file_that_cannot_be_used(tree, fault, words):
    if fault == "newer":
        load_format_1(tree)
        with database(tree) as db:
            db.execute("PRAGMA user_version = 2")
    else:
        tree.write("counts.db", "these are my notes\n" * 100)
    before = (tree.dir / "counts.db").read_bytes()
    tree.start(counters(size=1, restart="temporary"))
    tree.wait_state("counter.1", "failed")
    assert f"counts.db {words}" in tree.ctl("why", "counter.1").stdout
    assert (tree.dir / "counts.db").read_bytes() == before
