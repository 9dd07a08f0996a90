"""Durable casts: what they outlast, and in what order they run."""

import json
import signal
import sqlite3

import pytest
from casts import Caster, kill_coppice, ran, state_file, up, wait_ran
from harness import wait_for
from pools import Background, dead_letters, lines, pool, routees, wait_load

JOBS = [f"job {number}" for number in range(20)]


def queue_behind_one(tree, **keys):
    """One cast that is held until the file `open` exists, and JOBS behind it."""
    up(tree, **keys)
    tree.ctl("cast", "p", input=lines(["wait=open", *JOBS]))
    wait_ran(tree, ["wait=open"])
    wait_load(tree, held=1, queued=len(JOBS))


def letters(tree, *names):
    return [(letter["message"], letter["fault"]) for letter in dead_letters(tree, *names)]


def test_a_tree_that_never_casts_makes_no_files(tree):
    up(tree)
    assert tree.ctl("call", "p", "x").stdout == "p.1 x\n"
    assert dead_letters(tree) == [] and tree.ctl("purge", "p").stdout == "0 casts deleted\n"
    assert tree.stop() == 0
    assert not (tree.home / "state").exists()


@pytest.mark.parametrize("routing", ["round_robin", "consistent_hash", "broadcast", "tail_chopping"])
@pytest.mark.parametrize("down, back", [("stop p", "start p"), ("scale p 0", "scale p 1")])
def test_casts_wait_for_a_pool_that_is_down(tree, down, back, routing):
    queue_behind_one(tree, routing=routing, min_uptime=0)
    stopping = Background(tree, *down.split())
    tree.wait_state("p.1", "stopping")
    tree.write("open", "")
    stopping.finish()
    wait_load(tree, held=0, queued=len(JOBS))
    assert ran(tree) == ["wait=open"]
    tree.ctl(*back.split())
    wait_ran(tree, ["wait=open", *JOBS])
    wait_load(tree, held=0, queued=0)
    counts = routees(tree)["messages"]
    assert (counts["accepted"], counts["replied"], dead_letters(tree)) == (21, 21, [])


def test_a_roll_does_not_wait_for_the_backlog(tree):
    queue_behind_one(tree, min_uptime=0)
    tree.ctl("cast", "p", "wait=end")
    roll = Background(tree, "restart", "--rolling", "p")
    wait_for(lambda: len(ran(tree)) > 1, "the new process to take over")
    tree.write("open", "")
    roll.finish()
    wait_ran(tree, ["wait=open", *JOBS, "wait=end"])
    tree.write("end", "")


@pytest.mark.parametrize("name", ["r", "w", "p.1"])
def test_casts_to_a_router_a_worker_or_a_routee_outlast_coppice_too(tree, name):
    worker = "[worker:w]\ncommand = routee\nprotocol = lines\nenv = RAN=ran\n"
    tree.up(pool(env="RAN=ran") + worker + "[router:r]\nroutees = w\n")
    tree.ctl("cast", name, input=lines(["wait=open", *JOBS]))
    wait_ran(tree, ["wait=open"])
    kill_coppice(tree, "keeper")
    tree.up()
    wait_ran(tree, ["wait=open", *JOBS])
    assert letters(tree, name) == [("wait=open", "crashed")]


def test_a_failure_is_listed_with_its_traceback(tree):
    tree.write("jobs.py", "def fail(message): raise ValueError(message)")
    tree.up("[pool:p]\nfunction = jobs.py:fail\n").ctl("cast", "p", "odd")
    wait_for(lambda: dead_letters(tree), "the cast to fail")
    assert "  refused: ValueError: odd\n    Traceback" in tree.ctl("dead-letters").stdout


def test_casts_outlast_a_shutdown(tree):
    queue_behind_one(tree)
    tree.ctl("shutdown", "--no-wait")
    tree.wait_state("p.1", "stopping")
    tree.write("open", "")
    assert tree.wait_exit() == 0 and ran(tree) == ["wait=open"]
    assert state_file(tree).stat().st_mode & 0o777 == 0o600
    tree.up()
    wait_ran(tree, ["wait=open", *JOBS])
    assert dead_letters(tree) == []


@pytest.mark.parametrize("retries", [0, 1])
@pytest.mark.parametrize("victims", ["keeper", "both"])
def test_after_sigkill_casts_run_and_the_held_one_follows_retries(tree, victims, retries):
    queue_behind_one(tree, retries=retries)
    kill_coppice(tree, victims)
    tree.up()
    tree.write("open", "")
    wait_ran(tree, ["wait=open"] * (1 + retries) + JOBS)
    assert letters(tree) == ([] if retries else [("wait=open", "crashed")])


def test_after_a_power_cut_only_the_next_few_are_in_doubt(tree):
    queue_behind_one(tree)
    kill_coppice(tree, "both")
    marks = state_file(tree).with_suffix(".marks")
    marks.write_bytes(b"coppice marks 1 another boot".ljust(marks.stat().st_size, b"\0"))
    tree.up()
    wait_ran(tree, ["wait=open", *JOBS[1:]])
    assert letters(tree) == [("wait=open", "crashed"), (JOBS[0], "crashed")]


def test_a_tree_finds_its_casts_after_its_link_has_moved(tree):
    for release in "1", "2":
        tree.write(f"{release}/coppice.ini", pool(env=f"RAN={tree.dir}/ran", directory=tree.dir))
    argv = ["coppice", tree.dir / "current/coppice.ini"]
    (tree.dir / "current").symlink_to("1")
    tree.up(argv=argv)
    tree.ctl("cast", "p", input=lines(["wait=open", *JOBS]))
    wait_ran(tree, ["wait=open"])
    kill_coppice(tree, "keeper")
    (tree.dir / "current").unlink()
    (tree.dir / "current").symlink_to("2")
    tree.up(argv=argv)
    wait_ran(tree, ["wait=open", *JOBS])


def test_a_reload_that_renames_a_pool_makes_dead_letters_and_says_so(tree):
    queue_behind_one(tree, dead_letters="dead.jsonl")
    tree.write(tree.config, pool("q", env="RAN=ran"))
    reload = Background(tree, "reload")
    tree.wait_state("p.1", "stopping")
    tree.write("open", "")
    reload.finish()
    assert "p goes away, so its 20 waiting casts become dead letters" in reload.errors
    assert letters(tree, "p") == [(job, "stopped") for job in JOBS]
    wait_for(lambda: tree.read("dead.jsonl").count("\n") == len(JOBS), "the file to have them")

    assert "--to NAME" in tree.ctl("dead-letters", "--retry", "p", code=1).stderr
    retry = tree.ctl("dead-letters", "--retry", "p", "--to", "q")
    assert retry.stdout == "20 dead letters queued again\n"
    wait_ran(tree, ["wait=open", *JOBS])
    tree.ctl("dead-letters", "p", code=4)


def test_a_pool_that_went_while_coppice_was_down_leaves_dead_letters(tree):
    queue_behind_one(tree)
    kill_coppice(tree, "both")
    tree.up(pool("q"))
    assert [message for message, _ in letters(tree)] == ["wait=open", *JOBS]
    tree.wait_output("21 messages to p failed")


def test_dead_letters_outlast_coppice_whole_and_can_be_retried_or_deleted(tree):
    large = "x" * 100_000
    up(tree, command="sh -c 'test -e fixed && exec cat >>ran; read x'", timeout="1s")
    tree.ctl("call", "p", input=large, code=1)
    tree.ctl("cast", "--key", "k", "p", "small")
    wait_for(lambda: len(dead_letters(tree)) == 2, "both to fail")
    tree.stop()
    tree.up(pool(shell="exec stdbuf -oL tee -a ran", window=2))
    first, second = dead_letters(tree)
    assert (first["message"], first["truncated"]) == (large, False)
    assert (second["message"], second["key"], second["fault"]) == ("small", "k", "crashed")
    assert len(tree.ctl("dead-letters").stdout) < 2000

    tree.ctl("dead-letters", "--retry", code=2)
    assert json.loads(tree.ctl("dead-letters", "--retry", "--json", "p").stdout)["count"] == 2
    wait_ran(tree, [large, "small"])
    assert dead_letters(tree) == []


def test_a_retry_takes_each_letter_once_and_only_those_named(tree):
    refuser = dict(command="sed -u 's/\\t.*/!\\tno/'", protocol="tagged", window=64)
    tree.up(pool("p", **refuser) + pool("q", **refuser))
    tree.ctl("cast", "p", input="x\n" * 2500)
    tree.ctl("broadcast", "q", "y", code=1)
    wait_for(lambda: routees(tree)["messages"]["failed"] == 2500, "all to fail")
    assert tree.ctl("dead-letters", "--retry", "p").stdout == "2500 dead letters queued again\n"
    wait_for(lambda: routees(tree)["messages"]["failed"] == 5000, "all to fail again")
    assert "broadcast" in tree.ctl("dead-letters", "--retry", "q", code=1).stderr
    assert tree.ctl("dead-letters", "--purge", "p").stdout == "2500 dead letters deleted\n"
    assert letters(tree) == [("y", "refused")]


@pytest.mark.parametrize("keys", [{}, {"mailbox": 1, "size": 1}, {"durable": "false"}])
def test_purge_deletes_waiting_casts_and_nothing_else(tree, keys):
    queue_behind_one(tree, **keys)
    call = Background(tree, "call", "p", "a call")
    wait_for(lambda: sum(map(routees(tree).get, ["queued", "blocked"])) == 21, "the call")
    assert tree.ctl("purge", "p").stdout == "20 casts deleted\n"
    tree.write("open", "")
    assert call.finish() == ["p.1 a call"]
    counts = routees(tree)["messages"]
    assert (counts["accepted"], counts["replied"], counts["cancelled"]) == (22, 2, 20)
    tree.stop()
    tree.up().ctl("cast", "p", "last")
    wait_ran(tree, ["wait=open", "a call", "last"])


def test_poison_finishes_the_backlog(tree):
    queue_behind_one(tree)
    tree.ctl("poison", "--no-wait", "p")
    assert "p is stopping" in tree.ctl("cast", "p", "late", code=1).stderr
    tree.write("open", "")
    tree.wait_state("p.1", "stopped")
    assert ran(tree) == ["wait=open", *JOBS]


def test_a_backlog_wakes_and_grows_a_pool(tree):
    up(tree, size="1..3", on_demand="true", routing="balancing")
    tree.ctl("cast", "p", input="wait=open\n" * 9)
    wait_load(tree, held=3, queued=6)
    tree.write("open", "")


def test_one_slow_key_does_not_hold_up_the_rest(tree):
    up(tree, size=2, routing="consistent_hash")
    owners = {tree.ctl("call", "p", key).stdout.split()[0]: key for key in "abcdefgh"}
    slow, quick = owners.values()
    tree.ctl("cast", "p", input=f"{slow}\twait=open\n" * 100 + f"{quick}\tdone\n")
    wait_for(lambda: f"{quick}\tdone" in ran(tree), "the other key")
    tree.write("open", "")


def test_a_call_for_a_key_waits_for_the_casts_before_it(tree):
    queue_behind_one(tree, routing="consistent_hash")
    with Caster(tree) as caster:
        caster.send("own cast")
        caster.send("own call", is_cast=False)
        other = Background(tree, "call", "p", "other call")
        wait_load(tree, blocked=2)
        tree.write("open", "")
        assert [caster.answer()[1], caster.answer()[1]] == ["", "p.1 own call"]
    other.finish()
    assert ran(tree)[:21] == ["wait=open", *JOBS]
    assert ran(tree).index("own cast") < ran(tree).index("own call")


def test_past_the_backlog_senders_wait(tree):
    up(tree, backlog_size="1KB")
    jobs = ["wait=open", *(f"job {number}" for number in range(200))]
    sender = Background(tree, "cast", "p", messages=jobs)
    wait_for(lambda: routees(tree)["blocked"] and ran(tree), "the sender to wait")
    assert routees(tree)["queued"] < 40 and sender.process.poll() is None
    tree.write("open", "")
    sender.finish()
    wait_ran(tree, jobs)


def test_without_durable_casts_need_no_disk(tree):
    tree.env["COPPICE_STATE_DIR"] = "/dev/null/state"
    tree.up(pool(durable="false", env="RAN=ran") + pool("q"))
    tree.ctl("cast", "p", "x")
    wait_ran(tree, ["x"])
    assert "cannot use the state_dir /dev/null/state/" in tree.ctl("cast", "q", "x", code=1).stderr
    tree.ctl("call", "q", "die", code=1)
    assert letters(tree) == [("die", "crashed")]


def test_a_full_disk_refuses_casts_with_its_cause_and_drains(tree):
    """A limit on the size of files stands in for the disk's."""
    tree.write(tree.config, pool(shell="until test -e open; do sleep 0.01; done; exec cat"))
    tree.up(argv=["prlimit", "--fsize=300000", "coppice", tree.config])
    accepted = 0
    with Caster(tree) as caster:
        while (answer := caster.send("x" * 3000).answer())[0] == 0:
            accepted += 1
            assert accepted < 200
        assert answer[0] == 10 and "messages.db: File too large" in answer[1] and accepted > 50
        tree.write("open", "")
        wait_for(lambda: routees(tree)["messages"]["replied"] == accepted, "the backlog to run")
        wait_for(lambda: caster.send("x" * 3000).answer()[0] == 0, "casts to be taken again")


def make_newer(path):
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 2")
    database.close()


def spoil_pages(path):
    whole = path.read_bytes()
    path.write_bytes(whole[:8192] + b"\xa5" * (len(whole) - 8192))


@pytest.mark.parametrize(
    "harm, words",
    [
        (make_newer, "has format 2, from a newer Coppice"),
        (spoil_pages, "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "is damaged"),
        (lambda path: path.write_text("not a database at all\n" * 100), "is damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_left_alone_and_stops_nothing_else(tree, harm, words):
    up(tree).ctl("cast", "p", "first")
    wait_ran(tree, ["first"])
    tree.stop()
    harm(state_file(tree))
    before = state_file(tree).read_bytes()
    tree.up().wait_output(words)
    assert words in tree.ctl("cast", "p", "x", code=1).stderr
    assert words in tree.ctl("dead-letters", code=1).stderr
    assert tree.ctl("call", "p", "x").stdout == "p.1 x\n"
    assert tree.stop(signal.SIGTERM) == 0
    assert state_file(tree).read_bytes() == before
