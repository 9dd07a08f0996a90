"""What a message or a log line costs in CPU time, summed over every process that it passes."""

import contextlib
import filecmp
import json
import resource
from collections.abc import Callable
from functools import partial
from pathlib import Path

from watch import processes

from .bench_pools import LINE, one_core
from .bench_supervision import Figures
from .fleet import poll
from .framework import Benchmark, Measure, Target, Trial

MB = 1_000_000
ECHO = "[pool:echo]\ncommand = cat\nsize = 2\nprotocol = lines\nserve = unix:echo.sock\n"
PROSE = 'GET /orders/7919 status=200 took=12ms agent="curl/7.88.1" connection reused'
RECORD = '{"level":"info","path":"/orders/7919","status":200,"took":1.25,"tags":["a","b"]}'


def cpu_so_far() -> float:
    """Microseconds, of the processes that a trial has running and of those that it has reaped."""
    reaped = resource.getrusage(resource.RUSAGE_CHILDREN)
    total = (reaped.ru_utime + reaped.ru_stime) * 1e6
    for pid in processes.descendants():
        for file in Path(f"/proc/{pid}/task").glob("*/schedstat"):
            with contextlib.suppress(OSError):
                total += int(file.read_text().split()[0]) / 1e3
    return total


def cpu_of(work: Callable[[], object]) -> float:
    before = cpu_so_far()
    work()
    return cpu_so_far() - before


def filtering(trial: Trial, command: str, lines: str) -> float:
    """The cost of a command that gives its input back, as it is or in `--json` replies."""
    source, result = trial.write("in", lines), trial.dir / "out"
    cost = cpu_of(partial(trial.run, "sh", "-c", f"({command}) <in >out"))
    if "--json" in command:
        with result.open() as items:
            assert [json.loads(item)["reply"] for item in items] == lines.splitlines()
    else:
        assert filecmp.cmp(source, result, shallow=False)
    return cost


@one_core()
def map_in_turn(trial: Trial) -> Figures:
    count = 500 if trial.quick else 50_000
    trial.coppice(ECHO)
    return {"cpu": filtering(trial, "coppicectl map echo", LINE * count) / count}


@one_core()
def lines_in_turn(is_served: bool, trial: Trial) -> Figures:
    count = 500 if trial.quick else 20_000
    if is_served:
        trial.coppice(ECHO)
    socket = ["echo.sock"] if is_served else []
    return {"cpu": cpu_of(partial(trial.run, "lines_in_turn", count, *socket)) / count}


def large(command: str, megabytes: int, trial: Trial) -> Figures:
    count = 1 if trial.quick else 150 // megabytes
    if "coppicectl" in command:
        trial.coppice(ECHO)
    line = (PROSE * (megabytes * MB // len(PROSE))) + "\n"
    return {"cpu": filtering(trial, command, line * count) / (count * megabytes)}


def logging(log_format: str, line: str, trial: Trial) -> Figures:
    count = 1000 if trial.quick else 1_000_000
    trial.write("in", f"{line}\n" * (count - 1) + "the end\n")
    keys = f"log = log\nlog_max_size = 1GB\nlog_format = {log_format}\nmin_uptime = 0\n"
    talk = "while [ ! -e go ]; do sleep 0.1; done; exec cat in never"
    trial.run("mkfifo", "never")
    trial.coppice(f"[worker:talker]\ncommand = sh -c '{talk}'\n{keys}")

    def has_ended() -> bool:
        with contextlib.suppress(OSError), (trial.dir / "log").open("rb") as log:
            log.seek(-20, 2)
            return b"the end" in log.read()
        return False

    def work() -> None:
        trial.write("go", "")
        poll(has_ended, "the last line", every=0.05)

    cost = cpu_of(work)
    assert (trial.dir / "log").read_bytes().count(b"\n") == count
    return {"cpu": cost / count * 1e3}


BENCHMARKS = [
    Benchmark(
        "in-turn",
        [Measure("cpu", "64 bytes through `cat` at window = 1, on one core, microseconds of CPU")],
        {
            "bare pipes": partial(lines_in_turn, False),
            "map": map_in_turn,
            "serve": partial(lines_in_turn, True),
        },
    ),
    Benchmark(
        "large",
        [
            Measure(
                "cpu",
                "Large messages through `cat`, microseconds of CPU for each MB",
                [
                    Target("bare pipes", at_most=2, subject="15 MB"),
                    Target("1 MB", at_most=1.1, subject="15 MB"),
                    Target("1 MB, --json", at_most=1.1, subject="15 MB, --json"),
                ],
            )
        ],
        {
            "bare pipes": partial(large, "cat | cat | cat | cat | cat", 15),
            "1 MB": partial(large, "coppicectl map echo", 1),
            "15 MB": partial(large, "coppicectl map echo", 15),
            "1 MB, --json": partial(large, "coppicectl map --json echo", 1),
            "15 MB, --json": partial(large, "coppicectl map --json echo", 15),
        },
    ),
    Benchmark(
        "log-formats",
        [
            Measure(
                "cpu",
                "A line of 80 bytes to a log file, nanoseconds of CPU",
                [
                    Target("prefixed", at_most=2, subject="json"),
                    Target("prefixed", at_most=2, subject="json, of objects"),
                ],
            )
        ],
        {
            "raw": partial(logging, "raw", PROSE),
            "prefixed": partial(logging, "prefixed", PROSE),
            "json": partial(logging, "json", PROSE),
            "json, of objects": partial(logging, "json", RECORD),
        },
    ),
]
