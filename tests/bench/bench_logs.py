"""Searching a worker's rotated files."""

import time
from functools import partial

from .framework import Benchmark, Measure, Target, Trial

FILES = 16
SEARCHES = {
    "text": "connection refused",
    "expression": r"(status=5[0-9]+|panic:) .*[0-9]{4}ms",
    "class": "[0-9]{7}",
}
FOUND = "status=503 connection refused took=3000001ms"
CONFIG = f"""
[worker:web]
command = sleep 600
min_uptime = 0
log = web.log
log_format = timestamped
log_keep = {FILES}
"""


def fill(trial: Trial) -> list[str]:
    """Writes 1 GB, with one line to be found in each MB. Returns the names, oldest first."""
    head = "2026-03-01T09:30:00.250Z web | "
    usual = (
        f"{head}GET /orders/{n * 7919 % 100003} status=200 took={n % 900}ms connection reused\n"
        for n in range(12000)
    )
    block = "".join(usual)[: 1 << 20].rpartition("\n")[0] + f"\n{head}{FOUND}\n"
    names = [f"web.log.{number}" for number in range(FILES - 1, 0, -1)] + ["web.log"]
    for name in names:
        trial.write(name, block * (1 if trial.quick else 64))
    return names


def search(uses_coppice: bool, trial: Trial) -> dict[str, float]:
    names = fill(trial)
    trial.coppice(CONFIG)
    trial.env["LC_ALL"] = "C"  # in which grep is fastest
    figures = {}
    for key, expression in SEARCHES.items():
        start = time.monotonic()
        if uses_coppice:
            found = trial.run("coppicectl", "logs", "web", "--grep", expression)
        else:
            found = trial.run("grep", "-hE", expression, *names)
        figures[key] = (time.monotonic() - start) * 1e3
        assert found.count(FOUND) == found.count("\n") == FILES * (1 if trial.quick else 64)
    return figures


BENCHMARKS = [
    Benchmark(
        "logs-grep",
        [
            Measure(key, f"Search 1 GB of rotated files, by {key}, ms", [Target("grep", 2)])
            for key in SEARCHES
        ],
        {"coppice": partial(search, True), "grep": partial(search, False)},
    )
]
