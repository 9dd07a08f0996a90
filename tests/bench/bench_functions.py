"""A Python `function` beside the standard library's pool, which is what its users would leave."""

import filecmp
import sys
from functools import partial

from .bench_pools import LINE
from .bench_supervision import Figures
from .fleet import duration
from .framework import Benchmark, Measure, Target, Trial

WORKERS = 2
BATCH = 1024
WORK = "def shout(text):\n    return text.upper()\n"
# It times itself, so that neither side pays for starting its workers.
IMAP = f"""
import multiprocessing, sys, time, work
with multiprocessing.Pool({WORKERS}) as pool, open("in") as lines, open("out", "w") as out:
    start = time.monotonic()
    for reply in pool.imap(work.shout, lines, int(sys.argv[1])):
        out.write(reply)
    out.flush()
    print(time.monotonic() - start)
"""


def prepare(trial: Trial, batch: int) -> int:
    count = 2000 if trial.quick else 50_000 if batch == 1 else 2_000_000
    trial.write("work.py", WORK)
    trial.write("in", LINE * count)
    trial.write("expected", LINE.upper() * count)
    return count


def rate(trial: Trial, count: int, seconds: float) -> Figures:
    assert filecmp.cmp(trial.dir / "expected", trial.dir / "out", shallow=False)
    return {"rate": count / seconds / 1e3}


def function(batch: int, trial: Trial) -> Figures:
    count = prepare(trial, batch)
    keys = f"command = {sys.executable}\nsize = {WORKERS}\nwindow = {batch}\n"
    trial.coppice(f"[pool:shout]\nfunction = work.py:shout\n{keys}")
    # The shell stays, so the end is heard from its pipe at once, and not found by polling.
    milliseconds = duration(trial, "sh", "-c", "(coppicectl map shout <in >out) && true")
    return rate(trial, count, milliseconds / 1e3)


def imap(batch: int, trial: Trial) -> Figures:
    count = prepare(trial, batch)
    return rate(trial, count, float(trial.run(sys.executable, "-c", IMAP, batch)))


BENCHMARKS = [
    Benchmark(
        name,
        [
            Measure(
                "rate",
                f"64 bytes through a Python function in two processes, {how}, thousands a second",
                [Target("Pool.imap", at_least=ratio)],
            )
        ],
        {"coppice": partial(function, batch), "Pool.imap": partial(imap, batch)},
    )
    for name, how, batch, ratio in [
        ("function", "at default settings", 1, 1),
        ("function-tuned", f"{BATCH:,} at a time", BATCH, 2),
    ]
]
