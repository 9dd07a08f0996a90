"""Starting, replacing, stopping, reporting on and logging for idle workers."""

from collections.abc import Callable
from functools import partial

from .fleet import Fleet, duration
from .framework import Benchmark, Contender, Measure, Target, Trial
from .managers import (
    MANAGERS,
    Coppice,
    CoppiceChain,
    CoppiceWithLogs,
    DinitWithLogs,
    Floor,
    Manager,
)

Figures = dict[str, float]

RESTART = "SIGKILL to the replacement's main, p50 ms"
LINEAR = 1.5  # how much dearer a worker may be in a tree ten times the size


def sized(trial: Trial, count: int) -> int:
    return max(count // 100, 4) if trial.quick else count


def restart_time(trial: Trial, fleet: Fleet) -> float:
    return fleet.restart(kills=2 if trial.quick else 21)


def thousand(kind: type[Manager], trial: Trial) -> Figures:
    fleet = Fleet(kind(trial, sized(trial, 1000)))
    figures = {"start": fleet.start()}
    fleet.settle()
    figures["pss"] = fleet.pss_mib()
    figures["wake_ups"] = fleet.wake_ups(0.2 if trial.quick else 6)
    if command := fleet.manager.status_command():
        figures["status"] = duration(trial, *command)
    figures["restart"] = restart_time(trial, fleet)
    fleet.settle()
    figures["stop"] = fleet.stop()
    return figures


def restart(kind: type[Manager], trial: Trial, count: int = 50) -> Figures:
    fleet = Fleet(kind(trial, sized(trial, count)))
    fleet.start()
    fleet.settle()
    figures = {"restart": restart_time(trial, fleet)}
    fleet.stop()
    return figures


def handover(trial: Trial) -> Figures:
    fleet = Fleet(CoppiceWithLogs(trial, sized(trial, 1000)))
    fleet.start()
    fleet.settle()
    figures = {"crash": fleet.recovery(kills=2 if trial.quick else 5)}
    figures["upgrade"] = duration(trial, "coppicectl", "upgrade")
    fleet.stop()
    return figures


def metrics(trial: Trial) -> Figures:
    fleet = Fleet(Coppice(trial, sized(trial, 3000)))
    fleet.start()
    fleet.settle()
    figures = {verb: duration(trial, "coppicectl", verb) for verb in ("status", "metrics")}
    fleet.stop()
    return figures


def one(kind: type[Manager], trial: Trial) -> Figures:
    fleet = Fleet(kind(trial, 1))
    fleet.start()
    fleet.settle()
    figures = {"pss": fleet.pss_mib()}
    fleet.stop()
    return figures


def log(kind: type[Manager], trial: Trial) -> Figures:
    lines = sized(trial, 2_500_000)
    logs = trial.dir / "logs"
    logs.mkdir()
    trial.env["BENCH_LINES"] = str(lines)
    fleet = Fleet(kind(trial, 1, logs))
    figures = {"rate": fleet.log_rate(logs, lines * 100)}
    fleet.stop()
    return figures


def growth(kind: type[Manager], count: int, trial: Trial) -> Figures:
    count = sized(trial, count)
    fleet = Fleet(kind(trial, count))
    times = {"load": duration(trial, "coppice", "check"), "start": fleet.start()}
    fleet.settle()
    with (trial.dir / "coppice.ini").open("a") as config:
        config.write("stop_timeout = 20s\n")
    times["reload"] = duration(trial, "coppicectl", "reload")
    times["stop"] = fleet.stop()
    return {key: milliseconds * 1e3 / count for key, milliseconds in times.items()}


def every_manager(scenario: Callable[[type[Manager], Trial], Figures]) -> dict[str, Contender]:
    return {name: partial(scenario, kind) for name, kind in MANAGERS.items()}


def leads(floor: float) -> list[Target]:
    return [Target("floor", at_most=floor), Target("dinit", at_most=1)]


SHAPES = {"flat": Coppice, "chain": CoppiceChain}
GROWS_LINEARLY = [Target(f"{shape} 500", LINEAR, subject=f"{shape} 5,000") for shape in SHAPES]

BENCHMARKS = [
    Benchmark(
        "restart",
        [
            Measure(
                "restart",
                f"{RESTART}, 50 workers unless stated",
                [Target("runit", at_most=1), Target("coppice", 1.3, subject="coppice 5,000")],
            )
        ],
        every_manager(restart)
        | {
            "coppice 5,000": partial(restart, Coppice, count=5000),
            "floor 5,000": partial(restart, Floor, count=5000),
        },
    ),
    Benchmark(
        "thousand",
        [
            Measure("restart", f"{RESTART}, 1,000 workers", [Target("floor", at_most=1.25)]),
            Measure("start", "Start 1,000 workers, ms", [Target("floor", at_most=1.5)]),
            Measure("stop", "Stop 1,000 workers, ms", [Target("floor", at_most=2)]),
            Measure("status", "Status of 1,000 workers, ms", [Target("runit", at_most=0.5)]),
            Measure("pss", "The manager's PSS with 1,000 workers, MiB", [Target(at_most=4)]),
            Measure("wake_ups", "Wake-ups a second when idle", [Target(at_most=0)]),
        ],
        every_manager(thousand),
    ),
    Benchmark(
        "dinit",
        [
            Measure("start", "Start 1,000 workers with logs, ms", leads(floor=1.2)),
            Measure("restart", f"{RESTART}, 1,000 workers with logs", leads(floor=1.1)),
            Measure("stop", "Stop 1,000 workers with logs, ms", leads(floor=1.25)),
            Measure("status", "Status of 1,000 workers with logs, ms", [Target("dinit", 0.5)]),
            Measure("pss", "PSS with 1,000 workers with logs, MiB", [Target("dinit", 0.75)]),
            Measure("wake_ups", "Wake-ups a second when idle"),
        ],
        {
            "coppice": partial(thousand, CoppiceWithLogs),
            "floor": partial(thousand, Floor),
            "dinit": partial(thousand, DinitWithLogs),
        },
    ),
    Benchmark(
        "metrics",
        [Measure(verb, f"coppicectl {verb}, 3,000 workers, ms") for verb in ("status", "metrics")],
        {"coppice": metrics},
    ),
    Benchmark(
        "handover",
        [
            Measure(
                "crash",
                "SIGKILL for the supervisor to a worker's replacement, 1,000 with logs, p50 ms",
                [Target(at_most=50)],
            ),
            Measure("upgrade", "coppicectl upgrade, 1,000 workers with logs, ms"),
        ],
        {"coppice": handover},
    ),
    Benchmark(
        "one",
        [Measure("pss", "The manager's PSS with one worker, MiB", [Target(at_most=1)])],
        every_manager(one),
    ),
    Benchmark(
        "log",
        [Measure("rate", "A worker's log to a file, MB/s", [Target("floor", at_least=0.9)])],
        every_manager(log),
    ),
    Benchmark(
        "growth",
        [
            Measure(key, f"{key.capitalize()}, microseconds a worker", GROWS_LINEARLY)
            for key in ("load", "start", "reload", "stop")
        ],
        {
            f"{shape} {count:,}": partial(growth, kind, count)
            for shape, kind in SHAPES.items()
            for count in (500, 5000)
        },
    ),
]
