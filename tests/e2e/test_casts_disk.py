"""Durable casts on a disk that is full, and in files that somebody else disturbs."""

import contextlib
import json
import resource
from pathlib import Path

import pytest
from casts import kill_coppice, ran, state_file, up, wait_ran
from harness import needs_root, wait_for
from pools import dead_letters, lines, pool, routees, wait_load

JOBS = [f"job {number}" for number in range(20)]
GATED = "until test -e open; do sleep 0.01; done; exec cat"


class SmallDisk:
    """A file system for the state directory, in a mount namespace of its own."""

    def __init__(self, tree):
        self.tree = tree
        (tree.dir / "disk").mkdir()
        mount = "mount -t tmpfs -o size=24m,mode=700 none disk"
        if tree.run("unshare", "--mount", "sh", "-c", mount, code=None).returncode:
            pytest.skip("needs a mount namespace")
        hold = f"{mount} && touch mounted && exec sleep 600"
        self.holder = tree.spawn("unshare", "--mount", "sh", "-c", hold)
        wait_for((tree.dir / "mounted").exists, "the disk")
        tree.env["COPPICE_STATE_DIR"] = str(tree.dir / "disk/state")

    def up(self, ini=None):
        enter = ["nsenter", "--mount", "--wd", "--target", self.holder.pid]
        self.tree.up(ini, argv=[*enter, "coppice", self.tree.config])

    def fill(self):
        filler = Path(f"/proc/{self.holder.pid}/root{self.tree.dir}/disk/filler")
        with pytest.raises(OSError, match="No space"), open(filler, "ab", buffering=0) as file:
            for _ in range(32):
                file.write(bytes(1 << 20))


@pytest.fixture
def disk(tree):
    disk = SmallDisk(tree)
    yield disk
    disk.holder.kill()


def restart_on_a_full_disk(tree, disk):
    tree.stop()
    disk.fill()
    disk.up()
    dead_letters(tree)  # answered only once the file is open


@needs_root
def test_stored_casts_run_after_a_start_on_a_full_disk(tree, disk):
    disk.up(pool(env="RAN=ran", stop_timeout="10ms"))
    tree.ctl("cast", "p", input=lines(["wait=open", *JOBS]))
    wait_ran(tree, ["wait=open"])
    restart_on_a_full_disk(tree, disk)
    wait_ran(tree, ["wait=open", *JOBS])


@needs_root
@pytest.mark.parametrize("count, size", [(100_000, 50), (100, 100_000)])
def test_purge_frees_a_full_disk(tree, disk, count, size):
    disk.up(pool(shell=GATED, stop_timeout="10ms"))
    tree.ctl("cast", "p", input=lines(["x" * size] * count))
    restart_on_a_full_disk(tree, disk)
    wait_load(tree, held=1)
    waiting = count - 1 - len(dead_letters(tree))
    assert tree.ctl("purge", "p").stdout == f"{waiting} casts deleted\n"
    tree.ctl("cast", "p", input=lines(["x" * 1000] * 1000))


@needs_root
def test_dead_letters_can_be_deleted_from_a_full_disk(tree, disk):
    disk.up(pool(command="sed -u 's/\\t.*/!\\tno/'", protocol="tagged", window=64))
    tree.ctl("cast", "p", input=lines(["x" * 100] * 3000))
    wait_for(lambda: routees(tree)["messages"]["failed"] == 3000, "all to fail")
    restart_on_a_full_disk(tree, disk)
    assert tree.ctl("dead-letters", "--purge", "p").stdout == "3000 dead letters deleted\n"


@contextlib.contextmanager
def files_limited(tree, size):
    """Meanwhile the supervisor can write nothing past that offset."""
    supervisor = tree.supervisor()
    usual = resource.prlimit(supervisor, resource.RLIMIT_FSIZE)
    resource.prlimit(supervisor, resource.RLIMIT_FSIZE, (size, usual[1]))
    yield
    if tree.supervisor() == supervisor:
        resource.prlimit(supervisor, resource.RLIMIT_FSIZE, usual)


def test_once_the_disk_has_room_again_a_crash_fails_only_what_was_held(tree):
    up(tree, size=2, routing="balancing")
    jobs = ["wait=open", "wait=never", "wait=nor this", "next"]
    tree.ctl("cast", "p", input=lines(jobs))
    wait_load(tree, held=2, queued=2)
    dead_letters(tree)  # by then all four have been read ahead
    with files_limited(tree, 1):
        tree.write("open", "")
        wait_for(lambda: jobs[2] in ran(tree), "the third to begin")
    tree.ctl("cast", "p", "last")
    kill_coppice(tree, "both")
    tree.up()
    wait_for(lambda: "last" in ran(tree), "the rest to run")
    wait_load(tree, held=0, queued=0)
    assert sorted(letter["message"] for letter in dead_letters(tree)) == jobs[1:3]


@pytest.mark.parametrize("ending", ["kill", "room"])
def test_a_dead_letter_is_in_its_file_once_however_late_it_is_stored(tree, ending):
    up(tree, dead_letters="dead.jsonl").ctl("cast", "p", input=lines(["wait=open", "die"]))
    dead_letters(tree)  # by then both have been read ahead
    with files_limited(tree, 4000):  # less than a page of SQLite's
        tree.write("open", "")
        wait_for(lambda: dead_letters(tree), "the cast to fail")
        if ending == "kill":
            kill_coppice(tree, "both")
            tree.up()
    tree.ctl("cast", "p", "last\tdie")
    wait_for(lambda: "last" in tree.read("dead.jsonl"), "the file to have the next one")
    written = [json.loads(line)["message"] for line in tree.read("dead.jsonl").splitlines()]
    assert written == ["die", "last\tdie"]


@pytest.mark.parametrize("upgrades", [False, True])
@pytest.mark.parametrize(
    "harm, words",
    [
        (Path.unlink, "it was deleted or moved"),
        (lambda path: path.rename(path.with_name("old")), "it was deleted or moved"),
        (lambda path: path.parent.rename(path.parent.with_name(".old")), "it was deleted or moved"),
        (lambda path: path.write_bytes(b""), "it was emptied"),
    ],
    ids=["deleted", "moved", "directory", "emptied"],
)
def test_no_cast_is_acknowledged_into_a_file_that_is_gone(tree, harm, words, upgrades):
    up(tree, stop_timeout="10ms").ctl("cast", "p", input=lines(["wait=open", *JOBS]))
    wait_ran(tree, ["wait=open"])
    dead_letters(tree)  # the file is at rest afterwards
    harm(state_file(tree))
    if upgrades:
        tree.ctl("upgrade")
    assert words in tree.ctl("cast", "p", "late", code=1).stderr


def test_a_file_that_is_put_back_has_lost_nothing(tree):
    up(tree).ctl("cast", "p", input=lines(["wait=open", *JOBS]))
    path = state_file(tree)
    away = path.rename(path.with_name("away"))
    tree.ctl("cast", "p", "refused", code=1)
    away.rename(path)
    tree.ctl("cast", "p", "last")
    tree.write("open", "")
    wait_ran(tree, ["wait=open", *JOBS, "last"])


def test_casts_are_saved_from_a_log_that_was_deleted(tree):
    up(tree).ctl("cast", "p", input=lines(["wait=open", *JOBS]))
    wait_ran(tree, ["wait=open"])
    state_file(tree).with_suffix(".db-wal").unlink()
    assert "its -wal file was deleted" in tree.ctl("cast", "p", "late", code=1).stderr
    kill_coppice(tree, "both")
    tree.up()
    wait_ran(tree, ["wait=open", *JOBS])


def test_ends_and_letters_that_cannot_be_written_yet_cross_an_upgrade(tree):
    up(tree, window=2, dead_letters="dead.jsonl")
    tree.ctl("cast", "p", input=lines(["wait=open", "half"]))
    wait_load(tree, held=2)
    path = state_file(tree)
    away = path.rename(path.with_name("away"))
    tree.write("open", "")
    wait_load(tree, held=0)
    tree.ctl("upgrade")
    away.rename(path)
    wait_for(lambda: tree.read("dead.jsonl"), "the letter to be stored")
    kill_coppice(tree, "both")
    tree.up().ctl("cast", "p", "last")
    wait_ran(tree, ["wait=open", "half", "last"])
    (letter,) = dead_letters(tree)
    assert (letter["message"], "exit 1" in letter["reason"]) == ("half", True)


def test_a_second_outage_is_reported_too(tree):
    up(tree).ctl("cast", "p", "first")
    path = state_file(tree)
    for outages in 1, 2:
        away = path.rename(path.with_name("away"))
        tree.ctl("cast", "p", "refused", code=1)
        wait_for(lambda: tree.output().count("cannot be kept") == outages, "the notice")
        away.rename(path)
        wait_for(
            lambda: tree.ctl("cast", "p", "x") and tree.output().count("kept again") == outages,
            "the end of the outage",
        )
