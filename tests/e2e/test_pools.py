"""Routings, and pools that change while they work."""

import collections

import pytest
from harness import BUILD, ROOT, alive, wait_for
from pools import Background, dead_letters, echoed, map_lines, pool, repliers, routees, wait_load

EXAMPLES = ROOT / "workers/examples"
NUMBERS = [str(number) for number in range(300)]


def test_real_files_are_hashed_as_by_sha256sum(tree):
    tree.up(pool(command=EXAMPLES / "sha256.py", size=2, routing="smallest_mailbox"))
    files = sorted(ROOT.glob("supervisor/**/*.[ch]")) + [BUILD / "coppice"]
    assert len(files) > 50
    assert map_lines(tree, "p", files) == tree.run("sha256sum", *files).stdout.splitlines()


def test_the_example_config_and_routees(tree):
    tree.up(f"[worker:shout]\ncommand = {BUILD}/examples/shout\nprotocol = tagged\n")
    assert tree.ctl("call", "shout", "hello", "there").stdout == "HELLO THERE\n"
    tree.wait_output("ready to shout")
    tree.stop()

    tree.start(argv=("coppice", ROOT / "etc/pools.ini"))
    assert tree.ctl("call", "naps", "0").stdout == "naps.1 slept for 0\n"
    assert "exit 1" in tree.ctl("call", "naps", "soon", code=1).stderr
    assert "No such file" in tree.ctl("call", "hashes", "nothing", code=1).stderr


def test_every_routing_answers_each_message_in_order(tree):
    routings = "round_robin smallest_mailbox balancing random consistent_hash".split()
    copying = "broadcast scatter_gather tail_chopping".split()
    tree.up("".join(pool(name, routing=name, size=3, mailbox=8) for name in routings + copying))
    for name in routings + copying:
        replies = map_lines(tree, name, NUMBERS)
        assert echoed(replies) == NUMBERS
        shares = collections.Counter(repliers(replies))
        assert name in copying or len(shares) == 3
        assert name != "round_robin" or set(shares.values()) == {100}
    assert [routee["replied"] for routee in routees(tree, "broadcast")["routees"]] == [300] * 3


@pytest.mark.parametrize("routing", ["scatter_gather", "tail_chopping"])
def test_a_stuck_routee_is_outrun(tree, routing):
    tree.up(pool(size=3, routing=routing, stop_timeout="50ms"))
    tree.write("open.2", "")
    for _ in range(3):
        assert tree.ctl("call", "p", "wait=open.%").stdout.startswith("p.2 ")


def test_keys_stay_put_and_in_order_while_the_pool_is_resized(tree):
    tree.up(pool(size=3, routing="consistent_hash", window=4, env="RAN=ran"))
    before = repliers(map_lines(tree, "p", [f"{key}\tx" for key in NUMBERS]))
    assert tree.ctl("call", "p", "--key", "17", "other").stdout.startswith(before[17])
    tree.ctl("scale", "p", 4)
    after = repliers(map_lines(tree, "p", [f"{key}\ty" for key in NUMBERS]))
    assert {new for old, new in zip(before, after) if old != new} == {"p.4"}

    tree.write("ran", "")
    messages = [f"{n % 20}\t{n}\twait=open" for n in range(2000)]
    job = Background(tree, "map", "p", messages=messages)
    wait_load(tree, held=16)
    tree.ctl("scale", "p", 6)
    tree.ctl("scale", "--no-wait", "p", 2)
    tree.write("open", "")
    assert echoed(job.finish()) == messages
    ran = [line.split("\t") for line in tree.read("ran").splitlines()]
    for key in range(20):
        assert [int(row[1]) for row in ran if row[0] == str(key)] == list(range(key, 2000, 20))


def test_scaling_while_busy(tree):
    tree.up(pool(size=2))
    first = [tree.pid("p.1"), tree.pid("p.2")]
    messages = [f"{n}\twait=open" for n in range(40)]
    job = Background(tree, "map", "p", messages=messages)
    wait_load(tree, held=2, queued=38)
    tree.ctl("scale", "p", 4)
    wait_load(tree, held=4)
    third, highest = tree.pid("p.3"), tree.pid("p.4")

    shrink = Background(tree, "scale", "p", 3)
    tree.wait_state("p.4", "stopping")
    assert alive(highest)
    tree.write("open", "")
    shrink.finish()
    replies = job.finish()
    assert echoed(replies) == messages
    assert repliers(replies).count("p.4") == 1
    assert [routee["pid"] for routee in routees(tree)["routees"]] == [*first, third]
    assert not alive(highest)


def test_a_pool_grows_under_pressure_and_shrinks_when_quiet(tree):
    tree.up(pool(size="1..4", grow_after="10ms", shrink_after="100ms"))
    job = Background(tree, "map", "p", messages=["wait=open"] * 20)
    wait_load(tree, size=4, busy=4, queued=16)
    assert "4 of 4 busy, 16 queued" in tree.ctl("status").stdout
    tree.write("open", "")
    assert len(job.finish()) == 20
    wait_load(tree, size=1)
    assert "from 1 to 4" in tree.ctl("scale", "p", 5, code=1).stderr


def test_a_router_passes_over_routees_that_are_down(tree):
    tree.up("""
        [worker:w1]
        command = routee
        protocol = lines
        [worker:w2]
        command = sed "s/^/w2 /"
        protocol = lines
        [router:r]
        routees = w*
    """)
    assert sorted(repliers(map_lines(tree, "r", "abcd"))) == ["w1", "w1", "w2", "w2"]
    everyone = tree.ctl("broadcast", "r", "hi").stdout.splitlines()
    assert sorted(everyone) == ["w1\tw1 hi", "w2\tw2 hi"]
    tree.ctl("stop", "w1")
    assert repliers(map_lines(tree, "r", "abcd")) == ["w2"] * 4
    tree.ctl("stop", "w2")
    assert "every routee of r is stopped" in tree.ctl("call", "r", "x", code=1).stderr


def test_names_that_take_no_messages_fail_at_once(tree):
    plain = pool("plain", routing="none", command="dummy")
    tree.up(pool("thumbs", size=2) + pool("off", autostart="false") + plain)
    for verb in ["call", "thumb", "x"], ["map", "thumb"], ["routees", "thumb"]:
        assert 'did you mean "thumbs"' in tree.ctl(*verb, code=4).stderr
    assert "off is stopped" in tree.ctl("cast", "off", "x", code=1).stderr
    assert "`routing`" in tree.ctl("call", "plain", "x", code=1).stderr
    assert "line break" in tree.ctl("call", "thumbs", "a\nb", code=1).stderr
    assert tree.ctl("call", "thumbs.2", "x").stdout == "thumbs.2 x\n"
    assert dead_letters(tree) == []


@pytest.mark.parametrize("strategy", ["one_for_one", "one_for_all", "escalate"])
def test_a_crash_under_any_strategy_costs_one_message(tree, strategy):
    tree.up(pool(size=3, strategy=strategy, routing="consistent_hash"))
    messages = NUMBERS[:50] + ["die"] + NUMBERS[50:]
    assert echoed(map_lines(tree, "p", messages, code=1)) == NUMBERS[:50] + [""] + NUMBERS[50:]


def test_a_message_waits_for_a_routee_that_is_not_ready(tree):
    tree.start(pool(ready="exec:test -e open"))
    job = Background(tree, "call", "p", "x")
    wait_load(tree, queued=1)
    tree.write("open", "")
    assert job.finish() == ["p.1 x"]


def test_poison_finishes_the_queue_however_long_that_takes(tree):
    tree.up(pool(stop_timeout="1ms", env="RAN=ran"))
    tree.ctl("cast", "p", input="wait=open\n" * 5)
    poison = Background(tree, "poison", "p")
    wait_for(lambda: "stops once" in tree.ctl("status").stdout)
    assert "p is stopping" in tree.ctl("call", "p", "late", code=1).stderr
    tree.write("open", "")
    poison.finish()
    assert tree.read("ran") == "wait=open\n" * 5
    assert tree.states() == {"p.1": "stopped"}
    tree.ctl("start", "p")
    assert tree.ctl("call", "p", "x").stdout == "p.1 x\n"


def test_stopping_drains_the_queue(tree):
    tree.up(pool(size=2))
    job = Background(tree, "map", "p", messages=["wait=open"] * 20)
    wait_load(tree, held=2, queued=18)
    tree.process.terminate()
    tree.wait_state("p.1", "stopping")
    tree.write("open", "")
    assert echoed(job.finish()) == ["wait=open"] * 20
    assert tree.wait_exit() == 0


def test_stopping_fails_what_is_left_and_those_who_wait(tree):
    tree.up(pool(mailbox=3, stop_timeout="50ms"))
    job = Background(tree, "map", "p", messages=["wait=never"] * 10)
    wait_load(tree, held=1, queued=3, blocked=1)
    tree.ctl("stop", "p")
    assert job.finish(code=1) == [""] * 10
    assert len(job.errors.splitlines()) == 10
    assert sorted(letter["fault"] for letter in dead_letters(tree)) == ["crashed"] + ["stopped"] * 3


def test_a_reload_keeps_the_mailboxes(tree):
    tree.up(pool(size=2) + "[router:old]\nroutees = p\n")
    messages = [f"{n}\twait=open" for n in range(30)]
    job = Background(tree, "map", "p", messages=messages)
    wait_load(tree, held=2, queued=28)
    tree.write(tree.config, pool(size=3, routing="balancing") + "[router:new]\nroutees = p\n")
    tree.ctl("reload")
    wait_load(tree, held=3, queued=27, routing="balancing")
    tree.write("open", "")
    assert echoed(job.finish()) == messages
    tree.ctl("call", "old", "x", code=4)
    assert len(tree.ctl("broadcast", "new", "x").stdout.splitlines()) == 3


def test_a_reload_may_change_the_protocol_or_remove_the_pool(tree):
    tree.up(pool(command="cat"))
    tree.write(tree.config, pool(command=BUILD / "examples/echo", protocol="library"))
    tree.ctl("reload")
    assert tree.ctl("call", "p", "a\nb").stdout == "a\nb\n"

    tree.write(tree.config, pool())
    tree.ctl("reload")
    job = Background(tree, "map", "p", messages=["wait=open"] * 5)
    wait_load(tree, held=1, queued=4)
    tree.write(tree.config, "[worker:other]\ncommand = dummy\n")
    tree.ctl("reload", "--no-wait")
    tree.wait_state("p.1", "stopping")
    tree.write("open", "")
    assert job.finish() == ["p.1 wait=open"] * 5


def test_no_message_fails_in_restarts_and_reloads(tree):
    tree.up(pool(size=2, window=8, routing="consistent_hash"))
    script = "while [ ! -e enough ]; do seq 1000; done | tee sent | coppicectl map p >replies"
    flood = tree.spawn("timeout", 100, "sh", "-c", script)
    wait_for(lambda: tree.read("replies"))
    tree.ctl("restart", "p")
    tree.ctl("restart", "--rolling", "p.1")
    tree.write(tree.config, pool(size=1, window=8, env="NEW=1"))
    tree.ctl("reload")
    tree.write("enough", "")
    assert flood.wait() == 0
    assert echoed(tree.read("replies").splitlines()) == tree.read("sent").splitlines()


@pytest.mark.parametrize("kind", ["pool", "worker"])
def test_on_demand(tree, kind):
    keys = "command = routee\nprotocol = lines\non_demand = true\nidle_timeout = 100ms\n"
    tree.up(f"[{kind}:p]\n{keys}")
    for _ in range(2):
        tree.wait_state("p", "idle")
        assert tree.ctl("call", "p", "x").stdout.endswith(" x\n")
