"""Coppice is killed at random while casts flow."""

import collections
import contextlib
import itertools
import os
import random
import threading

import pytest
from casts import Caster, kill_coppice, ran
from harness import wait_for
from pools import dead_letters, pool, wait_load

SEED = int(os.environ.get("SEED", 1))
KILLS, SENDERS, MOST_BURSTS = 8, 3, 100


def send(caster, dice, numbers, acknowledged):
    """Bursts of casts, a few of which kill their routee, until Coppice has gone."""
    with caster, contextlib.suppress(ConnectionError):
        for _ in range(MOST_BURSTS):
            burst = {}
            for number in itertools.islice(numbers, dice.randint(1, 30)):
                burst[number] = f"{number}\tdie" if dice.random() < 0.002 else str(number)
                caster.send(burst[number], id=number)
            for _ in burst:
                fault, _, number = caster.answer()
                if not fault:
                    acknowledged.append(burst[number])


@pytest.mark.parametrize(
    "keys",
    [
        dict(routing="balancing"),
        dict(routing="consistent_hash", window=16),
        dict(routing="round_robin", window=4, retries=1),
    ],
    ids=lambda keys: keys["routing"],
)
@pytest.mark.parametrize("victims", ["keeper", "supervisor", "both"])
def test_each_acknowledged_cast_runs_or_is_a_dead_letter(tree, victims, keys):
    dice = random.Random(SEED)
    tree.write(tree.config, pool(size=3, env="RAN=ran", **keys))
    acknowledged = []
    numbers = itertools.count(1)
    tree.start()
    for _ in range(KILLS):
        goal = len(acknowledged) + dice.randint(1, 600)
        senders = [
            threading.Thread(
                target=send,
                args=(Caster(tree), random.Random(dice.random()), numbers, acknowledged),
            )
            for _ in range(SENDERS)
        ]
        for sender in senders:
            sender.start()
        wait_for(lambda: len(acknowledged) >= goal, "casts to be acknowledged")
        kill_coppice(tree, victims)
        for sender in senders:
            sender.join()
        if victims != "supervisor":
            tree.start()

    dead_letters(tree)  # answered only once the file is open
    wait_load(tree, held=0, queued=0, blocked=0)
    runs = collections.Counter(ran(tree))
    letters = collections.Counter(letter["message"] for letter in dead_letters(tree))
    assert [body for body in acknowledged if not runs[body] and not letters[body]] == []
    assert max(runs.values()) <= 1 + keys.get("retries", 0)
    assert max(letters.values(), default=1) == 1
    # Only what routees held may fail: at each kill, and beside each message that kills one.
    deaths = 3 * KILLS + sum(count for body, count in runs.items() if body.endswith("die"))
    assert len(letters) <= deaths * keys.get("window", 1)
