"""`watch` in a large tree: how soon a save runs, and what waiting for one costs."""

import contextlib
import os
import select
import statistics
import time
from pathlib import Path

from watch import processes

from .bench_supervision import Figures
from .fleet import now, poll, total
from .framework import TIMEOUT, Benchmark, Measure, Target, Trial

FILES_IN_A_DIRECTORY = 10


def fill(trial: Trial) -> list[Path]:
    """Returns the directories."""
    count = (500 if trial.quick else 50_000) // FILES_IN_A_DIRECTORY
    directories = [trial.dir / f"src/{number // 100}/{number % 100}" for number in range(count)]
    for directory in directories:
        directory.mkdir(parents=True)
        for number in range(FILES_IN_A_DIRECTORY):
            (directory / f"{number}.py").touch()
    return directories


def count_watches(pid: int) -> int:
    count = 0
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += path.read_text().count("inotify wd:")
    return count


def time_save(path: Path, starts: int) -> float:
    """Until the new process has written to the pipe `starts`."""
    began = now()
    path.write_text("saved\n")
    assert select.select([starts], [], [], TIMEOUT)[0], "no restart"
    taken = now() - began
    os.read(starts, 100)
    time.sleep(0.1)
    return taken


def switches(pids: tuple[int, ...]) -> float:
    threads = [path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/status")]
    return total("voluntary_ctxt_switches", threads)


def saves(trial: Trial) -> Figures:
    directories = fill(trial)
    os.mkfifo(trial.dir / "starts")
    with open(trial.dir / "starts", "r+b", buffering=0) as starts:
        began = now()
        keeper = trial.coppice(
            "[worker:a]\nshell = echo >starts; exec sleep 600\nwatch = src/**/*.py\nmin_uptime = 0\n"
        )
        supervisor = processes.supervisor_of(keeper.pid)
        assert supervisor
        poll(lambda: count_watches(supervisor) > len(directories), "the search", every=0.02)
        search = now() - began
        time.sleep(0.5)
        starts.read(100)
        chosen = directories[:: len(directories) // (3 if trial.quick else 20)]
        times = [time_save(directory / "0.py", starts.fileno()) for directory in chosen]
    time.sleep(1.5)
    span, before = 0.2 if trial.quick else 5, switches((keeper.pid, supervisor))
    time.sleep(span)
    wake_ups = (switches((keeper.pid, supervisor)) - before) / span
    trial.run("coppicectl", "shutdown")
    return {"save": statistics.median(times), "search": search, "wake_ups": wake_ups}


BENCHMARKS = [
    Benchmark(
        "saves",
        [
            Measure(
                "save",
                "A save to the new process, among 50,000 watched files, p50 ms",
                [Target(at_most=100)],
            ),
            Measure("search", "Coppice's start until all 5,000 directories are watched, ms"),
            Measure("wake_ups", "Wake-ups a second while nothing changes", [Target(at_most=0)]),
        ],
        {"coppice": saves},
    )
]
