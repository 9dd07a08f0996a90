"""Durable casts: how fast they are taken and run, and what a backlog costs."""

import json
from functools import partial
from pathlib import Path

from watch import processes

from .bench_library import on_disk
from .bench_pools import LINE
from .bench_supervision import Figures
from .fleet import duration, now, poll, total
from .framework import Benchmark, Measure, Target, Trial

BATCH = 8192  # as many as `coppicectl cast` has in flight


def count_for(trial: Trial) -> int:
    return 10_000 if trial.quick else 1_000_000


def replied(trial: Trial) -> int:
    return int(json.loads(trial.run("coppicectl", "routees", "--json", "p"))["messages"]["replied"])


def cast(trial: Trial, count: int) -> float:
    """Thousands a second, over the whole of `coppicectl cast`."""
    trial.write("in", LINE * count)
    return count / duration(trial, "sh", "-c", "exec coppicectl cast p <in")


def coppice_backlog(trial: Trial) -> Figures:
    """The routee never replies, so every cast waits."""
    with on_disk(trial) as trial.env["COPPICE_STATE_DIR"]:
        keeper = trial.coppice("[pool:p]\ncommand = sleep 600\nprotocol = lines\nstop_timeout = 0\n")
        rate = cast(trial, count_for(trial))
        own = keeper.pid, processes.supervisor_of(keeper.pid)
        peak = total("VmHWM", [Path(f"/proc/{pid}/status") for pid in own]) / 1024
        trial.run("coppicectl", "shutdown")
    return {"rate": rate, "memory": peak}


def bare_loop(trial: Trial) -> Figures:
    with on_disk(trial) as directory:
        rate = trial.run("sqlite_inserts", f"{directory}/bare.db", count_for(trial), BATCH)
    return {"rate": float(rate) / 1e3}


def run_through(window: int, is_durable: bool, trial: Trial) -> Figures:
    count = count_for(trial) // 5
    keys = f"window = {window}\ndurable = {str(is_durable).lower()}\n"
    with on_disk(trial) as trial.env["COPPICE_STATE_DIR"]:
        trial.coppice(f"[pool:p]\ncommand = cat\nprotocol = lines\nsize = 2\n{keys}")
        began = now()
        cast(trial, count)
        poll(lambda: replied(trial) == count, "the casts to run", every=0.02)
        rate = count / (now() - began)
        trial.run("coppicectl", "shutdown")
    return {"rate": rate}


BENCHMARKS = [
    Benchmark(
        "casts",
        [
            Measure(
                "rate",
                "A million durable casts of 64 bytes, thousands acknowledged a second",
                [Target("sqlite", at_least=0.5)],
            ),
            Measure("memory", "Peak resident memory while they wait, MiB", [Target(at_most=16)]),
        ],
        {"coppice": coppice_backlog, "sqlite": bare_loop},
    ),
    Benchmark(
        "casts-run",
        [Measure("rate", "200,000 casts sent and run by two echo workers, thousands a second")],
        {
            f"window {window}, {place}": partial(run_through, window, place == "on disk")
            for window in (1, 256)
            for place in ("on disk", "in memory")
        },
    ),
]
