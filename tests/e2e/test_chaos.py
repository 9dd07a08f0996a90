"""A short run of `make chaos`, and the proof that each of its checks can fail."""

import copy
import pickle
import sys

from harness import BUILD, ROOT

sys.path.append(str(ROOT / "tests/chaos"))
import checks
from evidence import Evidence


def answered(evidence, pool, is_cast=False):
    """The first such message that all went well for."""
    return next(
        sent
        for sent in evidence.messages.values()
        if (sent.pool, sent.is_cast, sent.fault) == (pool, is_cast, None)
        and not evidence.dead_letters[sent.body]
    )


def log_of(evidence):
    """The numbers of a run's lines in the shared file."""
    runs = (numbers for (place, _), numbers in evidence.lines.items() if place == "in files")
    return max(runs, key=len)


def answer(sent, fault, text):
    sent.answers[:] = [(fault, text)]


def forget_run(evidence, is_cast):
    del evidence.ran[answered(evidence, "once", is_cast).body]


def miscount(evidence, change):
    evidence.stored[answered(evidence, "counter").body.partition("\t")[0]] += change


def leak(evidence, descriptors=0, kib=0):
    first = evidence.censuses[0]
    evidence.censuses = [copy.copy(first) for _ in range(20)]
    for number, census in enumerate(evidence.censuses):
        census.descriptors += number * descriptors
        census.memory_kib = 1000 + number * kib


FORGERIES = {
    "no_hang_or_crash": [lambda e: e.mishaps.append("a sender timed out")],
    "no_orphan": [
        lambda e: e.censuses[-1].processes.update({-2: "guest"}),
        lambda e: e.leftovers.append("dummy"),
    ],
    "no_duplicate": [
        lambda e: e.censuses[-1].processes.update({-2: "itchy"}),
        lambda e: e.overlaps.append("itchy"),
    ],
    "each_message_ends_once": [
        lambda e: answered(e, "again").answers.clear(),
        lambda e: answered(e, "again").answers.append((None, "once more")),
        lambda e: e.ran.update([answered(e, "once").body]),
        lambda e: answer(answered(e, "once"), None, "once.1 another's reply"),
        lambda e: answer(answered(e, "once"), "stopped", "though it ran"),
        lambda e: answer(answered(e, "once"), "crashed", "with no dead letter"),
        lambda e: forget_run(e, is_cast=False),
        lambda e: forget_run(e, is_cast=True),
    ],
    "each_add_is_stored": [
        lambda e: e.stored.clear(),
        lambda e: miscount(e, 10**6),
        lambda e: e.messages.update({-1: answered(e, "counter")}),
    ],
    "each_line_is_kept_or_counted": [
        lambda e: log_of(e).pop(1),
        lambda e: log_of(e).append(log_of(e)[-1]),
        lambda e: log_of(e).reverse(),
        lambda e: e.see_line("in files", "line 1 2 ...\n"),
        lambda e: e.dropped.update(flood=10**6),
    ],
    "flat_descriptors": [lambda e: leak(e, descriptors=1)],
    "flat_memory": [lambda e: leak(e, kib=64)],
}


def play(tree, act):
    options = "--act", act, "--seed", 5, "--seconds", 4, "--save", "evidence"
    build = {"COPPICE_BUILD": str(BUILD)}
    tree.run(sys.executable, ROOT / "tests/chaos", *options, env=tree.env | build, timeout=110)
    return (tree.dir / "evidence").read_bytes()


def test_a_tree_survives_chaos_with_upgrades(tree):
    assert pickle.loads(play(tree, "upgrades")).upgrades > 0


def test_a_tree_survives_chaos_with_crashes(tree):
    assert pickle.loads(play(tree, "crashes")).crashes


def test_a_crash_excuses_one_stretch_of_the_lines_from_before_it():
    def passes(*lost):
        evidence = Evidence(runs=[("tail", 100)], crashes=[[50]])
        evidence.lines["in files", 0] = [n for n in range(1, 101) if n not in lost]
        return not any(checks.each_line_is_kept_or_counted(evidence))

    assert passes() and passes(*range(40, 51))
    assert not passes(20, 40) and not passes(60) and not passes(*range(40, 60))


def test_a_tree_survives_chaos_and_forged_evidence_does_not(tree):
    saved = play(tree, "steady")
    assert list(FORGERIES) == [check.__name__ for check in checks.CHECKS]
    for name, forgeries in FORGERIES.items():
        for number, forge in enumerate(forgeries):
            evidence = pickle.loads(saved)
            forge(evidence)
            assert {check for check, _ in checks.judge(evidence)} == {name}, (name, number)
