"""Messages and their connections go through `coppicectl upgrade` as they are."""

import socket

import pytest
from carried import WAITING, Served, echoes, pids
from casts import Caster, ran
from harness import BUILD, wait_for
from library_workers import every_mode, puppet
from pools import Background, dead_letters, echoed, map_lines, pool, routees, wait_load

NUMBERS = [str(number) for number in range(50)]


def upgrade(tree):
    """Twice, so that what the first restored must be saved again. No pid may change."""
    before = pids(tree)
    tree.ctl("upgrade")
    tree.ctl("upgrade")
    assert pids(tree) == before


@pytest.mark.parametrize("protocol", WAITING)
def test_held_queued_and_blocked_calls_are_answered(tree, protocol):
    tree.up(echoes(tree, protocol, window=2, mailbox=4))
    assert map_lines(tree, "p", NUMBERS) == NUMBERS
    messages = ["wait=go", *NUMBERS]
    job = Background(tree, "map", "p", messages=messages)
    wait_for(lambda: "wait=go" in ran(tree))
    with Caster(tree) as caller:
        for number in range(10):
            caller.send(f"m{number}", is_cast=False, id=number)
        wait_for(lambda: routees(tree)["blocked"] > 0)
        before = routees(tree)

        upgrade(tree)

        assert routees(tree) == before
        tree.write("go", "")
        assert sorted(caller.answer() for _ in range(10)) == [(0, f"m{n}", n) for n in range(10)]
    assert job.finish() == messages
    assert len(ran(tree)) == routees(tree)["messages"]["replied"] == 111


def test_a_timeout_runs_on_through_upgrades(tree):
    tree.up(echoes(tree, "lines", timeout="1s"))
    job = Background(tree, "call", "p", "wait=never")
    wait_for(lambda: tree.ctl("upgrade") and job.process.poll() is not None, "the timeout")
    assert "no reply within its timeout of 1s" in job.errors


def test_serve_keeps_half_a_line_and_replies_that_wait_their_turn(tree):
    tree.up(echoes(tree, "lines", size=2, routing="balancing", serve="unix:p.sock"))
    with Served(tree) as client:
        client.send("wait=go\nb\n\nd\nhalf a")
        wait_for(lambda: routees(tree)["messages"]["replied"] == 3)
        upgrade(tree)
        client.send(" line\n")
        tree.write("go", "")
        assert [client.reply() for _ in range(5)] == ["wait=go", "b", "", "d", "half a line"]


def test_large_messages_are_carried_in_the_middle_either_way(tree):
    script = "until [ -e go ]; do sleep .02; done; head -c 1000000; : > half; " \
             "until [ -e on ]; do sleep .02; done; exec cat"
    tree.up(pool(shell=script))
    body = "".join(map(str, range(500_000)))
    with Caster(tree) as caller:
        caller.send(body, is_cast=False)
        wait_load(tree, held=1)
        upgrade(tree)
        tree.write("go", "")
        wait_for((tree.dir / "half").exists)
        upgrade(tree)
        tree.write("on", "")
        wait_load(tree, held=0)
        upgrade(tree)
        assert caller.answer() == (0, body, 1)


@pytest.mark.parametrize("durable", ["true", "false"])
def test_casts_run_once_in_order_and_before_a_later_call(tree, durable):
    tree.up(echoes(tree, "lines", routing="consistent_hash", durable=durable))
    messages = ["wait=go", *NUMBERS]
    with Caster(tree) as caster:
        for message in messages:
            assert caster.send(message).answer()[0] == 0
    with Caster(tree) as caller:
        caller.send("last", is_cast=False)
        wait_for(lambda: ran(tree))
        upgrade(tree)
        tree.write("go", "")
        assert caller.answer() == (0, "last", 1)
    assert ran(tree) == [*messages, "last"]

    tree.stop()
    wait_load(tree.up(), held=0, queued=0)
    assert dead_letters(tree) == [] and len(ran(tree)) == 52


def test_a_cast_that_was_carried_is_still_marked_for_a_crash(tree):
    tree.up(echoes(tree, "lines"))
    for message in "a", "wait=go", "b":
        tree.ctl("cast", "p", message)
    wait_for(lambda: "wait=go" in ran(tree))
    upgrade(tree)
    tree.crash()
    wait_for(lambda: "b" in ran(tree), "the last cast")
    assert ran(tree) == ["a", "wait=go", "b"]
    assert [letter["message"] for letter in dead_letters(tree)] == ["wait=go"]


@pytest.mark.parametrize("routing", ["broadcast", "scatter_gather", "tail_chopping"])
def test_a_message_with_several_copies(tree, routing):
    tree.up(pool(size=3, routing=routing, env="RAN=ran"))
    with Caster(tree) as caller:
        caller.send("wait=go%", is_cast=False)
        wait_load(tree, held=3)
        upgrade(tree)
        tree.write("go2", "")
        wait_load(tree, held=2)
        upgrade(tree)
        tree.write("go1", "")
        tree.write("go3", "")
        assert caller.answer() == (0, "p.2 wait=go%", 1)
    wait_load(tree, held=0)
    assert len(ran(tree)) == 3 and routees(tree)["messages"]["replied"] == 1


def test_a_job_that_came_through_a_router_that_is_gone(tree):
    tree.up(pool() + "[router:r]\nroutees = p\nrouting = round_robin\n")
    job = Background(tree, "call", "r", "wait=go")
    wait_load(tree, held=1)
    tree.write(tree.config, pool())
    tree.ctl("reload")
    upgrade(tree)
    tree.write("go", "")
    assert echoed(job.finish()) == ["wait=go"]


def test_a_poisoned_pool_finishes_its_queue_and_stops(tree):
    tree.up(pool())
    job = Background(tree, "map", "p", messages=["wait=go", "b"])
    wait_load(tree, held=1, queued=1)
    poison = Background(tree, "poison", "p")
    wait_for(lambda: "stops once" in tree.status()["p"]["note"])
    upgrade(tree)
    assert "stopping" in tree.ctl("call", "p", "late", code=1).stderr
    tree.write("go", "")
    assert echoed(job.finish()) == ["wait=go", "b"]
    poison.finish()
    assert tree.status()["p"]["state"] == "stopped"


def test_a_pool_keeps_the_size_that_it_grew_to(tree):
    tree.up(pool(size="1..3", routing="balancing"))
    job = Background(tree, "map", "p", messages=["wait=go"] * 6)
    wait_load(tree, size=3, held=3)
    upgrade(tree)
    tree.write("go", "")
    assert echoed(job.finish()) == ["wait=go"] * 6


@every_mode
def test_a_library_workers_own_request_is_answered(tree, mode):
    tree.up(puppet("caller", mode) + echoes(tree, "lines"))
    job = Background(tree, "call", "caller", "call p wait=go")
    wait_load(tree, held=1)
    upgrade(tree)
    tree.write("go", "")
    assert job.finish() == ["wait=go"]


def test_a_failed_upgrade_leaves_all_working(tree):
    program = tree.write("bin/coppice", (BUILD / "coppice").read_bytes(), mode=0o755)
    tree.up(echoes(tree, "tagged", serve="unix:p.sock"), argv=[program, tree.config])
    tree.write("bin/new", "#!/bin/sh\nexit 3\n", mode=0o755).rename(program)
    with Served(tree) as client, Served(tree) as leaver:
        client.send("wait=go\nhalf a")
        wait_load(tree, held=1)
        tree.ctl("cast", "p", "before")
        tree.ctl("upgrade", code=1)
        tree.ctl("cast", "p", "after")
        tree.write("go", "")
        client.send(" line\n")
        assert [client.reply(), client.reply()] == ["wait=go", "half a line"]
        leaver.socket.shutdown(socket.SHUT_WR)
        with pytest.raises(ConnectionError):
            leaver.reply()
    wait_load(tree, held=0, queued=0)
    assert sorted(ran(tree)) == ["after", "before", "half a line", "wait=go"]
