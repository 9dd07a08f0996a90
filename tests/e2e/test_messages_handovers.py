"""Seeded traffic of every kind, while the supervisor is upgraded or killed again and again."""

import collections
import contextlib
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from carried import PROTOCOLS, Served, echoes, pids
from casts import Caster, ran
from harness import wait_for
from pools import dead_letters, lines, routees, wait_load

SEED = int(os.environ.get("SEED", 1))
HANDOVERS = int(os.environ.get("HANDOVERS", 6))
MOST_BURSTS = 400 * HANDOVERS
ROUTINGS = ["round_robin", "balancing", "consistent_hash", "smallest_mailbox", "random"]


class Traffic:
    """Four senders. Each sends bursts of messages that are all different, and checks each reply."""

    def __init__(self, tree, may_fail):
        self.tree, self.may_fail = tree, may_fail
        self.is_over = threading.Event()
        self.answered, self.acknowledged = [], []

    def bursts(self, kind, dice):
        for _ in range(MOST_BURSTS):
            if self.is_over.is_set():
                return
            sizes = [dice.choice([0] * 30 + [3000]) for _ in range(dice.randint(1, 40))]
            yield [f"{kind}{dice.getrandbits(64)}" + "." * size for size in sizes]

    def frames(self, dice, is_cast=False):
        with Caster(self.tree) as client:
            for burst in self.bursts("cast" if is_cast else "call", dice):
                for number, message in enumerate(burst):
                    client.send(message, is_cast, number)
                for _ in burst:
                    fault, body, number = client.answer()
                    assert (fault, body) == (0, "" if is_cast else burst[number])
                    (self.acknowledged if is_cast else self.answered).append(burst[number])
                # Or the casts would pile up on disk.
                if is_cast:
                    self.answered.append(message := f"call{dice.getrandbits(64)}")
                    assert client.send(message, is_cast=False).answer()[:2] == (0, message)

    def casts(self, dice):
        self.frames(dice, is_cast=True)

    def serve(self, dice):
        with Served(self.tree) as client:
            for burst in self.bursts("serve", dice):
                text = lines(burst)
                cut = dice.randrange(len(text))
                client.send(text[:cut])
                whole = text[:cut].count("\n")
                replies = [client.reply() for _ in range(whole)]
                client.send(text[cut:])
                assert replies + [client.reply() for _ in burst[whole:]] == burst
                self.answered += burst

    def map(self, dice):
        for burst in self.bursts("map", dice):
            result = self.tree.ctl("map", "p", input=lines(burst), code=None)
            replies = result.stdout.splitlines()
            if result.returncode and self.may_fail:
                assert all(reply in ("", message) for reply, message in zip(replies, burst))
            else:
                assert (result.returncode, replies) == (0, burst), result.stderr
                self.answered += burst

    def keep_sending(self, sender, dice):
        for _ in range(10 * HANDOVERS):
            with contextlib.suppress(*[ConnectionError] * self.may_fail):
                return sender(dice)

    def run_through(self, handover):
        dice = random.Random(SEED)
        with ThreadPoolExecutor() as threads:
            senders = [
                threads.submit(self.keep_sending, sender, random.Random(dice.random()))
                for sender in (self.frames, self.casts, self.serve, self.map)
            ]
            try:
                for _ in range(HANDOVERS):
                    goal = len(self.answered) + dice.randint(1, 300)
                    wait_for(lambda: len(self.answered) >= goal or any(s.done() for s in senders))
                    handover()
            finally:
                self.is_over.set()
            for sender in senders:
                sender.result()
        # It is answered once the casts on disk are known.
        dead_letters(self.tree)
        wait_load(self.tree, held=0, queued=0)


def start(tree, protocol, **keys):
    routing = ROUTINGS[(SEED + PROTOCOLS.index(protocol)) % len(ROUTINGS)]
    keys |= dict(size=3, window=4, mailbox=8, routing=routing, serve="unix:p.sock")
    return tree.up(echoes(tree, protocol, **keys))


@pytest.mark.parametrize(
    "protocol, durable", [*((protocol, "true") for protocol in PROTOCOLS), ("lines", "false")]
)
def test_upgrades_lose_double_and_misdeliver_nothing(tree, protocol, durable):
    before = pids(start(tree, protocol, durable=durable))
    traffic = Traffic(tree, may_fail=False)
    traffic.run_through(lambda: tree.ctl("upgrade"))

    sent = traffic.answered + traffic.acknowledged
    counters = routees(tree)["messages"]
    assert counters["accepted"] == counters["replied"] == len(sent)
    assert protocol == "library" or sorted(ran(tree)) == sorted(sent)
    assert pids(tree) == before and dead_letters(tree) == []


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_crashes_give_each_caller_its_own_reply_or_an_error(tree, protocol):
    traffic = Traffic(start(tree, protocol, stop_timeout="200ms"), may_fail=True)
    traffic.run_through(tree.crash)

    runs = collections.Counter(ran(tree))
    letters = {letter["message"] for letter in dead_letters(tree)}
    assert max(runs.values(), default=1) == 1
    assert protocol == "library" or set(traffic.acknowledged) <= runs.keys() | letters
    assert set(tree.settle().values()) == {"running"}
