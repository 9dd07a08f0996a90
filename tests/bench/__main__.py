"""Runs benchmarks. Contenders take turns, so that a change in the machine's load hits them all."""

import argparse
import fnmatch
import importlib
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from watch import processes

from . import report
from .framework import Benchmark, Contender, Trial, Unavailable

Figures = dict[str, dict[str, list[float]]]  # by measure, then by contender


def all_benchmarks() -> list[Benchmark]:
    files = sorted(Path(__file__).parent.glob("bench_*.py"))
    modules = [importlib.import_module(f"bench.{file.stem}") for file in files]
    return [benchmark for module in modules for benchmark in module.BENCHMARKS]


def run_trial(contender: Contender, options: argparse.Namespace) -> Mapping[str, float]:
    with tempfile.TemporaryDirectory(prefix="coppice-bench-", dir=options.scratch) as directory:
        trial = Trial(Path(directory), options.build.resolve(), options.quick)
        try:
            return contender(trial)
        except (AssertionError, subprocess.SubprocessError):
            if trial.output.exists():
                print(trial.output.read_text(errors="replace")[-2000:], file=sys.stderr)
            raise
        finally:
            for process in trial.spawned:
                process.terminate()
            processes.sweep()


def run_benchmark(benchmark: Benchmark, options: argparse.Namespace) -> Figures:
    figures: Figures = {measure.key: {} for measure in benchmark.measures}
    names = [name for name in benchmark.contenders if name not in options.without]
    for _ in range(options.runs or (1 if options.quick else 5)):
        for name in list(names):
            try:
                result = run_trial(benchmark.contenders[name], options)
            except Unavailable as reason:
                print(f"Left out {name}: {reason}.")
                names.remove(name)
                continue
            for key, value in result.items():
                figures[key].setdefault(name, []).append(value)
    return figures


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="benchmarks or globs; by default all")
    add("--list", action="store_true", help="print the benchmarks' names")
    add("--quick", action="store_true", help="one run at small sizes, to see that it works")
    add("--runs", type=int, help="runs of each contender; by default 5")
    add("--without", action="append", default=[], metavar="CONTENDER", help="leave one out")
    add("--json", type=Path, metavar="FILE", help="write every run's figures there too")
    add("--build", type=Path, default=Path("build"), metavar="DIR")
    add("--scratch", default="/dev/shm", metavar="DIR", help="a tmpfs; by default /dev/shm")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    known = {benchmark.name: benchmark for benchmark in all_benchmarks()}
    chosen: list[str] = []
    for pattern in options.names or ["*"]:
        if not (matches := fnmatch.filter(known, pattern)):
            sys.exit(f"bench: no benchmark \"{pattern}\"; there are: {', '.join(known)}")
        chosen += matches
    if options.list:
        print("\n".join(chosen))
        return

    processes.become_subreaper()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"Linux {platform.release()}, {platform.machine()}, {len(os.sched_getaffinity(0))} cores")
    print("Each figure is a median, with the lowest and highest run.")
    if options.quick:
        print("Quick mode: sizes are smaller than the titles say, and the figures mean nothing.")
    results = {}
    for name in chosen:
        print(f"\n== {name} ==", flush=True)
        results[name] = run_benchmark(known[name], options)
        for measure in known[name].measures:
            print("\n".join(report.table(measure, results[name][measure.key])), flush=True)
        if options.json:
            options.json.write_text(json.dumps(results, indent=2) + "\n")


main()
