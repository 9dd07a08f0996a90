"""Coppice's supervisord and supervisorctl beside the originals, on the same file."""

from functools import partial
from statistics import median

from .bench_supervision import Figures, sized
from .fleet import Fleet, duration
from .framework import Benchmark, Contender, Measure, Target, Trial
from .managers import StandIn, Supervisord


def status(kind: type[Supervisord], trial: Trial) -> Figures:
    fleet = Fleet(kind(trial, sized(trial, 1000)))
    fleet.start()
    fleet.settle()
    command = fleet.manager.status_command()
    figures = {"status": median(duration(trial, *command) for _ in range(1 if trial.quick else 5))}
    fleet.stop()
    return figures


def memory(kind: type[Supervisord], trial: Trial) -> Figures:
    fleet = Fleet(kind(trial, 10))
    fleet.start()
    fleet.settle()
    duration(trial, *fleet.manager.status_command())
    figures = {"pss": fleet.pss_mib()}
    fleet.stop()
    return figures


KINDS = {"coppice": StandIn, "supervisord": Supervisord}
STATUS: dict[str, Contender] = {name: partial(status, kind) for name, kind in KINDS.items()}
MEMORY: dict[str, Contender] = {name: partial(memory, kind) for name, kind in KINDS.items()}

BENCHMARKS = [
    Benchmark(
        "supervisorctl",
        [
            Measure(
                "status",
                "supervisorctl status of 1,000 programs, ms",
                [Target("supervisord", at_most=1 / 20)],
            )
        ],
        STATUS,
    ),
    Benchmark(
        "supervisord",
        [
            Measure(
                "pss",
                "supervisord's PSS with ten programs, after an XML-RPC call, MiB",
                [Target("supervisord", at_most=1 / 4)],
            )
        ],
        MEMORY,
    ),
]
