"""Pools: how jobs scale, what a routing gains, and what one message costs."""

import contextlib
import filecmp
import os
import random
import signal
import time
from collections.abc import Iterator
from functools import partial
from statistics import median

from watch import processes

from .bench_supervision import RESTART, Figures
from .fleet import START_RECORD, duration, now, poll
from .framework import Benchmark, Measure, Target, Trial

LINE = "x" * 64 + "\n"
IN_FLIGHT = 1024
ECHO_POOL = f"[pool:echo]\ncommand = cat\nsize = 2\nprotocol = lines\nwindow = {IN_FLIGHT}\n"
FLOOD_SECONDS = 60  # an upper bound: the floods end with their trial


def map_seconds(trial: Trial, pool: str, lines: str, options: str = "") -> float:
    """The whole of `coppicectl map`, through routees that repeat what they are sent."""
    source = trial.write("in", lines)
    taken = duration(trial, "sh", "-c", f"exec coppicectl map {options} {pool} <in >out")
    assert filecmp.cmp(source, trial.dir / "out", shallow=False)
    return taken / 1e3


def naps(trial: Trial, size: int, routing: str, milliseconds: list[int]) -> Figures:
    keys = f"command = napper\nprotocol = lines\nsize = {size}\nrouting = {routing}"
    trial.coppice(f"[pool:naps]\n{keys}\n")
    divisor = 40 if trial.quick else 1
    seconds = map_seconds(trial, "naps", "".join(f"{ms // divisor}\n" for ms in milliseconds))
    return {"rate": len(milliseconds) / seconds}


def even_jobs(size: int, trial: Trial) -> Figures:
    return naps(trial, size, "round_robin", [200] * 80)


def uneven_jobs(routing: str, trial: Trial) -> Figures:
    """One job in ten, at random, takes twenty times as long."""
    dice = random.Random(1)
    return naps(trial, 8, routing, [200 if dice.random() < 0.1 else 10 for _ in range(400)])


def coppice_stream(trial: Trial) -> Figures:
    count = 10_000 if trial.quick else 3_000_000
    trial.coppice(ECHO_POOL)
    seconds = map_seconds(trial, "echo", LINE * count, f"--in-flight {IN_FLIGHT}")
    return {"rate": count / seconds / 1e3}


def zeromq(trial: Trial, count: int, in_flight: int) -> list[float]:
    trial.spawn("zeromq", "proxy")
    poll((trial.dir / "back.sock").exists, "the proxy", every=0.01)
    for _ in range(2):
        trial.spawn("zeromq", "worker")
    time.sleep(0.2)  # nothing tells when both have connected
    return [float(word) for word in trial.run("zeromq", "client", count, in_flight).split()]


def zeromq_stream(trial: Trial) -> Figures:
    return {"rate": zeromq(trial, 10_000 if trial.quick else 500_000, IN_FLIGHT)[0] / 1e3}


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """What is started meanwhile inherits it."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def coppice_round_trip(trial: Trial) -> Figures:
    with one_core():
        trial.coppice(ECHO_POOL)
        output = trial.run("round_trip", "echo", 200 if trial.quick else 20_000)
    return {"time": float(output.split()[1])}


def zeromq_round_trip(trial: Trial) -> Figures:
    with one_core():
        return {"time": zeromq(trial, 200 if trial.quick else 20_000, 1)[1]}


def restart_beside(trial: Trial, ini: str, commands: list[str]) -> Figures:
    journal = trial.write("starts", "")
    trial.env["BENCH_STARTS"] = str(journal)

    def start(number: int) -> tuple[int, float]:
        end = (number + 1) * START_RECORD.size
        poll(lambda: journal.stat().st_size >= end, "the worker to start", every=0.05)
        pid, nanoseconds = START_RECORD.unpack(journal.read_bytes()[end - START_RECORD.size : end])
        return pid, nanoseconds / 1e6

    trial.coppice("[worker:victim]\ncommand = idler\nbackoff = 0\n" + ini)
    loads = [trial.spawn("timeout", FLOOD_SECONDS, "sh", "-c", command) for command in commands]
    time.sleep(0.3)
    times = []
    for number in range(2 if trial.quick else 41):
        pid, _ = start(number)
        processes.check_descendant(pid)
        began = now()
        os.kill(pid, signal.SIGKILL)
        times.append(start(number + 1)[1] - began)
    assert all(load.poll() is None for load in loads)
    return {"restart": median(times)}


YES = f"yes {LINE.strip()}"


def restart_in_floods(trial: Trial) -> Figures:
    chatter = f"[worker:chatter]\ncommand = {YES}\nlog = chatter.log\nlog_keep = 1\n"
    flood = f"{YES} | coppicectl map --in-flight {IN_FLIGHT} echo >/dev/null"
    return restart_beside(trial, chatter + ECHO_POOL, [flood])


def restart_in_outside_load(trial: Trial) -> Figures:
    """As many processes moving the same lines, but not through Coppice."""
    pipelines = [f"{YES} | cat >/dev/null", f"{YES} | cat | cat | cat >/dev/null"]
    return restart_beside(trial, "", pipelines)


BENCHMARKS = [
    Benchmark(
        "pool-size",
        [
            Measure(
                "rate",
                "80 jobs of 200 ms, jobs a second",
                [Target("1 routee", at_least=9, subject="10 routees")],
            )
        ],
        {"1 routee": partial(even_jobs, 1), "10 routees": partial(even_jobs, 10)},
    ),
    Benchmark(
        "routing",
        [
            Measure(
                "rate",
                "Jobs of 10 and 200 ms on 8 routees, jobs a second",
                [Target("round_robin", at_least=1, subject="smallest_mailbox")],
            )
        ],
        {
            routing: partial(uneven_jobs, routing)
            for routing in ("round_robin", "smallest_mailbox", "balancing")
        },
    ),
    Benchmark(
        "messages",
        [
            Measure(
                "rate",
                "64 bytes through two echo workers, 1,024 in flight, thousands a second",
                [Target("zeromq", at_least=10)],
            )
        ],
        {"coppice": coppice_stream, "zeromq": zeromq_stream},
    ),
    Benchmark(
        "round-trip",
        [
            Measure(
                "time",
                "One message's round trip on one core, p50 microseconds",
                [Target("zeromq", at_most=0.3)],
            )
        ],
        {"coppice": coppice_round_trip, "zeromq": zeromq_round_trip},
    ),
    Benchmark(
        "floods",
        [
            Measure(
                "restart",
                f"{RESTART}, during a log flood and a message flood",
                [Target("outside load", at_most=3)],
            )
        ],
        {"coppice": restart_in_floods, "outside load": restart_in_outside_load},
    ),
]
