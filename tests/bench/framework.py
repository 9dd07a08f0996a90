"""What a benchmark is made of."""

import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from watch.environment import clean_environment
from watch.waiting import wait_for

TIMEOUT = 300.0  # seconds for any one step


class Unavailable(Exception):
    """A contender cannot run on this machine. It is left out, and the report says why."""


class Trial:
    """One run of one contender, in an empty directory. All that it starts is ended afterwards.

    The PATH in `env` has the build directory and its bench/. With `quick`, use sizes that only
    show that the benchmark works.
    """

    def __init__(self, directory: Path, build: Path, quick: bool) -> None:
        self.dir = directory
        self.build = build
        self.quick = quick
        self.output = directory / "output"
        self.spawned: list[subprocess.Popen[bytes]] = []
        programs = build, build / "bench", build / "bench/node_modules/.bin"
        self.env = clean_environment(directory, directory, programs)

    def program(self, name: str) -> str:
        path = shutil.which(name, path=self.env["PATH"])
        if not path:
            raise Unavailable(f"{name} is not installed")
        return path

    def write(self, name: str, text: str) -> Path:
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def spawn(self, program: str, *arguments: object) -> subprocess.Popen[bytes]:
        """Starts a program, with its output in the file `output`."""
        with self.output.open("ab") as output:
            process = subprocess.Popen(
                [self.program(program), *map(str, arguments)],
                cwd=self.dir,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.spawned.append(process)
        return process

    def run(self, program: str, *arguments: object) -> str:
        """Runs a program, which must succeed, and returns its stdout."""
        argv = [self.program(program), *map(str, arguments)]
        with subprocess.Popen(
            argv,
            cwd=self.dir,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            # With a timeout of its own, Python polls for the exit, which adds up to a millisecond.
            signal.signal(signal.SIGALRM, lambda *_: process.kill())
            signal.alarm(round(TIMEOUT))
            output = process.communicate()[0]
            signal.alarm(0)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, argv)
        return output

    def coppice(self, ini: str) -> subprocess.Popen[bytes]:
        """Starts a tree, and waits until all of it is ready."""
        process = self.spawn("coppice", self.write("coppice.ini", ini))
        wait_for(Path(self.env["COPPICE_SOCKET"]).exists, "the control socket")
        self.run("coppicectl", "wait", "all")
        return process


@dataclass(frozen=True)
class Target:
    """Bounds on the ratio of `subject` to `peer`, or with no peer on the subject's own figure."""

    peer: str | None = None
    at_most: float | None = None
    at_least: float | None = None
    subject: str = "coppice"


@dataclass(frozen=True)
class Measure:
    key: str
    title: str  # with its unit
    targets: Sequence[Target] = ()


# Runs once, and gives a figure under the key of each measure that applies to it.
Contender = Callable[[Trial], Mapping[str, float]]


@dataclass(frozen=True)
class Benchmark:
    name: str
    measures: Sequence[Measure]
    contenders: Mapping[str, Contender]
