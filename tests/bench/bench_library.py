"""libcoppice: calls between actors, threading modes, and keyed state."""

import re
import tempfile
import time
from functools import partial
from pathlib import Path

from .framework import TIMEOUT, Benchmark, Measure, Target, Trial

Figures = dict[str, float]

KEYS = 10_000
IDLE_KEYS = 200_000
KEPT_VERSIONS = 4  # the library's default
# The mean size of the pool's latest commits, by its window, for the bare loops to match.
batch_sizes: dict[int, int] = {}


def sized(trial: Trial, count: int) -> int:
    return count // 100 if trial.quick else count


def calls(where: str, count: int, trial: Trial) -> Figures:
    return {"call": float(trial.run("library_calls", where, sized(trial, count)))}


def load(trial: Trial, count: int, in_flight: int, keys: int = 0) -> list[float]:
    """The rate, and the median round trip."""
    printed = trial.run("library_load", "service", sized(trial, count), in_flight, keys)
    return [float(word) for word in printed.split()]


def service_proc(trial: Trial) -> Path:
    return Path("/proc", trial.run("coppicectl", "pid", "service").strip())


def cpu_ns(proc: Path) -> int:
    return sum(int(stat.read_text().split()[0]) for stat in proc.glob("task/*/schedstat"))


def mode(threading: str, idle: str, trial: Trial) -> Figures:
    invokes = threading == "invoker"
    trial.coppice(
        f"""[worker:service]
        command = library_worker {threading}
        protocol = library
        ready = notify
        window = 1024
        threading = {"shared" if invokes else threading}
        idle = {idle}
        """
    )
    # With more busy threads than cores, a round trip can take a whole time slice.
    polls = idle in ("yield", "spin")
    figures = {
        "latency": load(trial, 300 if polls else 5000, 1)[1],
        "rate": load(trial, 100_000 if polls else 500_000, 1024)[0],
    }
    proc, seconds = service_proc(trial), 0.05 if trial.quick else 0.5
    before = cpu_ns(proc)
    time.sleep(seconds)
    return figures | {"cpu": (cpu_ns(proc) - before) / seconds / 1e7}


def counter(section: str, directory: str, window: int, mode: str = "") -> str:
    return f"""{section}
        command = library_worker {mode}
        protocol = library
        ready = notify
        window = {window}
        state = {directory}/state.db
        """


def on_disk(trial: Trial) -> tempfile.TemporaryDirectory[str]:
    """A trial's own directory is in memory, where nothing is durable."""
    return tempfile.TemporaryDirectory(prefix="state-", dir=trial.build / "bench")


def million_keys(trial: Trial) -> Figures:
    with on_disk(trial) as directory:
        daemon = trial.coppice(counter("[worker:service]", directory, 1024))
        rate = load(trial, 1_000_000, 2048, keys=1_000_000)[0]
        status = (service_proc(trial) / "status").read_text()
        daemon.terminate()
        daemon.wait(TIMEOUT)
    return {"memory": int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024, "rate": rate}


def idle_keys(mode: str, trial: Trial) -> Figures:
    with on_disk(trial) as directory:
        daemon = trial.coppice(counter("[worker:service]", directory, 1024, mode))
        load(trial, IDLE_KEYS, 2048, keys=IDLE_KEYS)
        proc, seconds = service_proc(trial), 0.05 if trial.quick else 4
        before = cpu_ns(proc)
        time.sleep(seconds)
        cpu = (cpu_ns(proc) - before) / seconds / 1e7
        daemon.terminate()
        daemon.wait(TIMEOUT)
    return {"cpu": cpu}


def updates(window: int) -> int:
    return min(3000 * window, 300_000)


def pool(window: int, trial: Trial) -> Figures:
    section = "[pool:service]\nsize = 2\nrouting = consistent_hash"
    with on_disk(trial) as directory:
        daemon = trial.coppice(counter(section, directory, window))
        rate = load(trial, updates(window), 4 * window, KEYS)[0]
        daemon.terminate()
        daemon.wait(TIMEOUT)
    counts = re.findall(r"commits (\d+) (\d+)", trial.output.read_text())
    batch = sum(int(done) for done, _ in counts) / sum(int(commits) for _, commits in counts)
    batch_sizes[window] = round(batch)
    return {"rate": rate, "batch": batch}


def bare(window: int, versions: int, trial: Trial) -> Figures:
    if window not in batch_sizes:
        pool(window, trial)
    batch, count = batch_sizes[window], sized(trial, updates(window))
    with on_disk(trial) as directory:
        rate = trial.run("library_sqlite", f"{directory}/bare.db", count, batch, KEYS, versions)
    return {"rate": float(rate), "batch": batch}


def durable(window: int) -> Benchmark:
    title = f"Durable updates a second to {KEYS:,} keys, two routees with window = {window}"
    floors = {"sqlite": 1, "sqlite, 4 versions": KEPT_VERSIONS}
    return Benchmark(
        f"durable-{window}",
        [
            Measure("rate", title, [Target(floor, at_least=0.5) for floor in floors]),
            Measure("batch", "Updates in a commit"),
        ],
        {"coppice": partial(pool, window)}
        | {floor: partial(bare, window, versions) for floor, versions in floors.items()},
    )


BENCHMARKS = [
    Benchmark(
        "actors",
        [
            Measure(
                "call",
                "A send and its reply between two actors, ns",
                [
                    Target(at_most=20, subject="same mailbox"),
                    Target("same mailbox", subject="other thread"),
                ],
            )
        ],
        {
            "same mailbox": partial(calls, "same", 20_000_000),
            "other mailbox": partial(calls, "other", 1_000_000),
            "other thread": partial(calls, "thread", 20_000),
        },
    ),
    Benchmark(
        "modes",
        [
            Measure("latency", "Round trip from a client to an echo worker, p50 microseconds"),
            Measure("rate", "64-byte calls a second, 1,024 in flight"),
            Measure("cpu", "The idle worker's CPU, % of a core"),
        ],
        {
            f"{threading}, {idle}": partial(mode, threading, idle)
            for threading in ("shared", "shared_network", "dedicated", "invoker")
            for idle in ("block", "backoff", "yield", "spin")
        },
    ),
    Benchmark(
        "keys",
        [
            Measure("memory", "A worker's peak RSS with a million keys, MiB", [Target(at_most=64)]),
            Measure("rate", "New keys a second"),
        ],
        {"coppice": million_keys},
    ),
    Benchmark(
        "idle-keys",
        [
            Measure(
                "cpu",
                f"A worker's CPU with {IDLE_KEYS:,} idle keys, % of a core",
                [Target(at_most=0.1, subject="expiring")],
            )
        ],
        {"expiring": partial(idle_keys, "expire"), "maintained": partial(idle_keys, "maintain")},
    ),
    durable(16),
    durable(256),
]
