"""Times and weighs a manager and its idlers from outside. Times are in milliseconds."""

import contextlib
import os
import re
import signal
import struct
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from watch import processes

from .framework import TIMEOUT, Trial
from .managers import Manager

START_RECORD = struct.Struct("qq")  # as idler.c writes it


def now() -> float:
    return time.monotonic() * 1e3


def poll(condition: Callable[[], bool], what: str, every: float) -> None:
    """Sleeps first, to leave the cores to what is being measured."""
    deadline = time.monotonic() + TIMEOUT
    while time.monotonic() < deadline:
        time.sleep(every)
        if condition():
            return
    raise AssertionError(f"waited {TIMEOUT:g} s for {what}")


def duration(trial: Trial, program: object, *arguments: object) -> float:
    began = now()
    trial.run(str(program), *arguments)
    return now() - began


def total(field: str, files: list[Path]) -> int:
    """The sum of a field over files in /proc."""
    return sum(int(n) for file in files for n in re.findall(rf"{field}:\s+(\d+)", file.read_text()))


def reaped_all() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return True
    return False


class Fleet:
    def __init__(self, manager: Manager) -> None:
        self.manager = manager
        self.trial = manager.trial
        self.journal = self.trial.write("starts", "")
        self.trial.env["BENCH_STARTS"] = str(self.journal)

    def starts(self, count: int) -> list[tuple[int, float]]:
        """The pid and time of each worker's start, once there are that many."""
        size = count * START_RECORD.size
        poll(lambda: self.journal.stat().st_size >= size, f"{count} starts", every=0.02)
        return [(pid, ns / 1e6) for pid, ns in START_RECORD.iter_unpack(self.journal.read_bytes())]

    def start(self) -> float:
        """Until the last worker's main."""
        began = now()
        self.manager.start()
        return max(at for _, at in self.starts(len(self.manager.names))) - began

    def settle(self) -> None:
        self.manager.wait_started()
        time.sleep(0.2 if self.trial.quick else 2)

    def restart(self, kills: int) -> float:
        """The median from SIGKILL to the replacement's main, over workers all through the list."""
        started = self.starts(len(self.manager.names))
        times: list[float] = []
        for pid, _ in started[:: len(started) // kills][:kills]:
            processes.check_descendant(pid)
            began = now()
            os.kill(pid, signal.SIGKILL)
            times.append(self.starts(len(started) + len(times) + 1)[-1][1] - began)
        return median(times)

    def recovery(self, kills: int) -> float:
        """The median from SIGKILL for the supervisor and a worker to the replacement's main."""
        started = self.starts(len(self.manager.names))
        times: list[float] = []
        for pid, _ in started[:: len(started) // kills][:kills]:
            supervisor = processes.supervisor_of(self.manager.process.pid)
            assert supervisor
            for victim in supervisor, pid:
                processes.check_descendant(victim)
            began = now()
            for victim in supervisor, pid:
                os.kill(victim, signal.SIGKILL)
            times.append(self.starts(len(started) + len(times) + 1)[-1][1] - began)
            self.settle()
        return median(times)

    def own_processes(self) -> list[Path]:
        workers = {pid for pid, _ in self.starts(0)}
        return [Path(f"/proc/{pid}") for pid in processes.descendants() if pid not in workers]

    def pss_mib(self) -> float:
        return total("Pss", [own / "smaps_rollup" for own in self.own_processes()]) / 1024

    def wake_ups(self, seconds: float) -> float:
        """Context switches a second, in all of the manager's threads."""
        threads = [file for own in self.own_processes() for file in own.glob("task/*/status")]
        before = total("ctxt_switches", threads)
        time.sleep(seconds)
        return (total("ctxt_switches", threads) - before) / seconds

    def log_rate(self, logs: Path, size: int) -> float:
        """MB a second, from the worker's main until the files in `logs` hold `size` bytes."""
        sizes: dict[int, int] = {}  # by inode, since rotation renames files

        def written() -> bool:
            for file in logs.iterdir():
                with contextlib.suppress(FileNotFoundError):
                    status = file.stat()
                    sizes[status.st_ino] = status.st_size
            return sum(sizes.values()) >= size

        self.manager.start()
        poll(written, "the log to be written", every=0.003)
        ended = now()
        return size / 1e3 / (ended - self.starts(1)[0][1])

    def stop(self) -> float:
        """Until the manager and all of its workers are gone."""
        began = now()
        self.manager.stop()
        poll(reaped_all, "everything to stop", every=0.002)
        return now() - began
