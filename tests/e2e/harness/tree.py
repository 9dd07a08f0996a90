"""One Coppice in a private directory, and the means to drive and watch it."""

import collections
import contextlib
import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import textwrap
from pathlib import Path

from watch import processes
from watch.environment import clean_environment
from watch.waiting import DEADLINE, wait_for

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("COPPICE_BUILD", ROOT / "build")).resolve()

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")
SANITIZER_EXIT = 97
# The keeper would start another, and the test might pass.
SUPERVISOR_CRASH = re.compile(r"the supervisor (was killed by SIG(?!KILL)|exited with code ).*")

Entry = collections.namedtuple("Entry", "event name pid time")


class Tree:
    """`dir` holds `config` and is where everything runs. `env` is the environment of all that is
    started from then on; its PATH has the built programs and the fixtures. `process` is Coppice.
    """

    def __init__(self):
        # Directly under /tmp, because a socket's path has room for only 107 bytes.
        self._top = Path(tempfile.mkdtemp(prefix="coppice-test-", dir="/tmp")).resolve()
        self.dir = self._top / "tree"
        self._records = self._top / "records"
        runtime = self._top / "run"
        self.home = self._top / "home"
        for directory in self.dir, self._records, runtime, self.home:
            directory.mkdir(mode=0o700)
        self.config = self.dir / "coppice.ini"
        self.socket = runtime / "control.sock"
        self._journal = self._records / "journal"
        self._output = self._records / "output"
        self._journal.touch()
        self._output.touch()
        self.process = None
        self._spawned = []
        self._mark = 0

        programs = [self._top / "bin", BUILD, BUILD / "tests/fixtures"]
        sanitizer = f"log_path={self._records}/sanitizer:exitcode={SANITIZER_EXIT}"
        self.env = clean_environment(self.home, runtime, programs)
        self.env.update(
            DUMMY_DIR=str(self._records),
            PYTHONDONTWRITEBYTECODE="1",
            ASAN_OPTIONS=sanitizer,
            TSAN_OPTIONS=sanitizer,
            UBSAN_OPTIONS=sanitizer + ":print_stacktrace=1",
        )
        if late := os.environ.get("LATE"):
            self.preload("late", LATE=late)

    def preload(self, library, **variables):
        """Puts one of tests/fixtures/preload/ into all that is started from now on."""
        self.env.update(variables, LD_PRELOAD=str(BUILD / f"tests/fixtures/preload/{library}.so"))
        self.env["ASAN_OPTIONS"] += ":verify_asan_link_order=0"
        return self

    # Files

    def write(self, name, text, mode=0o644):
        """Writes bytes as they are, or text without its indentation and first line break."""
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(text, str):
            text = textwrap.dedent(text).removeprefix("\n").encode()
        # By its descriptor, since a worker that waits for the file may remove it at once.
        with open(path, "wb") as file:
            os.fchmod(file.fileno(), mode)
            file.write(text)
        return path

    def read(self, name):
        """A file's text, which is empty while the file is missing."""
        try:
            return (self.dir / name).read_text(errors="replace")
        except FileNotFoundError:
            return ""

    def share(self):
        """Lets workers with another `user` run `dummy` and write to the directory."""
        shutil.copytree(BUILD / "tests/fixtures", self._top / "bin")
        for path in self._top, self._top / "bin", *(self._top / "bin").iterdir():
            path.chmod(0o755)
        for path in self.dir, self._records, self.home:
            path.chmod(0o777)
        self._journal.chmod(0o666)

    # Programs

    def spawn(self, *argv, **options):
        """Starts a program, which is ended with the test. Options are those of Popen."""
        defaults = dict(cwd=self.dir, env=self.env, stdin=subprocess.DEVNULL)
        with open(self._output, "ab") as output:
            defaults.update(stdout=output, stderr=output, start_new_session=True)
            process = subprocess.Popen(list(map(str, argv)), **defaults | options)
        self._spawned.append(process)
        return process

    def run(self, *argv, code=0, **options):
        """Runs a program to its end. It must exit with `code`, unless that is None."""
        __tracebackhide__ = True
        defaults = dict(cwd=self.dir, env=self.env, timeout=DEADLINE, start_new_session=True)
        defaults.update(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        defaults.update(text=not isinstance(options.get("input"), bytes))
        if "input" not in options:
            defaults.update(stdin=subprocess.DEVNULL)
        result = subprocess.run(list(map(str, argv)), **defaults | options)
        if result.returncode == SANITIZER_EXIT or code not in (None, result.returncode):
            raise AssertionError(
                f"{' '.join(result.args)} exited {result.returncode}, not {code}\n"
                f"{result.stdout}{result.stderr}"
            )
        return result

    def ctl(self, *arguments, **options):
        """Runs coppicectl, as `run` does."""
        __tracebackhide__ = True
        return self.run("coppicectl", *arguments, **options)

    # Coppice

    def launch(self, ini=None, argv=None, **options):
        """Starts Coppice on `ini`, or else on the config as it is, and waits for nothing."""
        if ini is not None:
            self.write(self.config, ini)
        self.process = self.spawn(*argv or ("coppice", self.config), **options)
        return self

    def listens(self):
        """Whether the Coppice last launched has the socket. One that is dying may still have it."""
        assert self.process.poll() is None, f"coppice exited {self.process.returncode}"
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            if probe.connect_ex(str(self.socket)):
                return False
            credentials = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return processes.descends(struct.unpack("3i", credentials)[0], self.process.pid)

    def start(self, ini=None, **options):
        """Launches Coppice and waits until it listens."""
        self.launch(ini, **options)
        wait_for(self.listens, "the control socket")
        return self

    def up(self, ini=None, **options):
        """Starts Coppice and waits until nothing is on its way up or down."""
        self.start(ini, **options).settle()
        return self

    def wait_exit(self):
        """Coppice's exit code, once it has one."""
        wait_for(lambda: self.process.poll() is not None, "coppice to exit")
        return self.process.returncode

    def stop(self, number=signal.SIGTERM):
        """Signals Coppice and returns its exit code."""
        self.process.send_signal(number)
        return self.wait_exit()

    def supervisor(self):
        """The pid of the process that runs the loop, which is not the keeper above it."""
        return wait_for(lambda: processes.supervisor_of(self.process.pid), "a supervisor")

    def wait_keeper(self):
        """Waits until the keeper has taken in all that it was sent, which no reply promises."""
        proc = f"/proc/{self.process.pid}"

        def is_idle():
            return ") S " in self.read(f"{proc}/stat") and "nanosleep" not in self.read(f"{proc}/wchan")

        wait_for(is_idle, "the keeper to catch up")
        return self

    def crash(self):
        """Kills the supervisor, and waits until another answers."""
        old = self.supervisor()
        processes.kill(old)
        wait_for(lambda: not processes.alive(old), "the supervisor to die")
        self.status()
        return self

    def output(self):
        """All that Coppice and other spawned programs have written to stdout and stderr."""
        return self.read(self._output)

    def wait_output(self, text):
        __tracebackhide__ = True
        wait_for(lambda: text in self.output(), f"{text!r} in the output")

    def status(self):
        """The groups and processes of `status --json`, by name."""
        result = self.ctl("status", "--json", code=None)
        assert result.returncode in (0, 3), result.stderr
        report = json.loads(result.stdout)
        return {row["name"]: row for row in report["groups"] + report["processes"]}

    def states(self):
        """The state of each process, by name."""
        return {name: row["state"] for name, row in self.status().items() if "pid" in row}

    def pid(self, name):
        return self.status()[name]["pid"]

    def wait_state(self, name, state="running"):
        __tracebackhide__ = True
        wait_for(lambda: self.status().get(name, {}).get("state") == state, f"{name}: {state}")

    def settle(self, busy=("waiting", "starting", "stopping", "backoff")):
        """Waits until no process is in a `busy` state, and returns the states."""
        __tracebackhide__ = True
        states = {}

        def quiet():
            states.update(self.states())
            return not set(states.values()) & set(busy)

        wait_for(quiet, "the tree to settle")
        return states

    # Dummies

    def journal(self, event=None, name=None):
        """What the dummies have recorded, in order. Times are those of time.monotonic()."""
        rows = (line.split("\t") for line in self.read(self._journal).split("\n")[:-1])
        entries = (Entry(what, who, int(pid), float(time)) for what, who, pid, time in rows)
        return [e for e in entries if event in (None, e.event) and name in (None, e.name)]

    def mark(self):
        """Makes `events` and `wait_event` pass over all that has happened so far."""
        self._mark = len(self.journal())
        return self

    def events(self, *kinds):
        """Such as ["stop b", "start b"]: those of the given kinds, by default start and stop."""
        entries = self.journal()[self._mark :]
        return [f"{e.event} {e.name}" for e in entries if e.event in (kinds or ("start", "stop"))]

    def wait_event(self, event, times=1):
        """Waits for an event such as "ready a"."""
        __tracebackhide__ = True
        kind = event.rpartition(" ")[0]
        wait_for(lambda: self.events(kind).count(event) >= times, f"{times} of {event!r}")

    def dummy_pid(self, name):
        """The pid of the dummy that last started under this name."""
        return wait_for(lambda: self.journal("start", name), f"{name} to start")[-1].pid

    def tell(self, name, *steps):
        """Has a running dummy take further steps, such as "exit=1"."""
        pid = self.dummy_pid(name)
        order = self._records / f"order.{pid}"
        wait_for(lambda: not order.exists(), f"{name} to take its last order")
        self.write(self._records / "order", "\n".join(steps).encode()).rename(order)
        processes.kill(pid, signal.SIGRTMIN)

    def end(self, name, code=1):
        """Marks the journal, has a dummy exit, and waits until Coppice has noticed."""
        pid = self.dummy_pid(name)
        self.mark()
        self.tell(name, f"exit={code}")
        wait_for(lambda: self.pid(name) != pid, f"the end of {name} to be noticed")
        return self

    def kill(self, name, number=signal.SIGKILL):
        """Signals any worker's main process from outside, and returns its pid."""
        pid = self.pid(name)
        processes.kill(pid, number)
        return pid

    # The end of a test

    def evidence(self):
        """Titled texts that help to explain a failure."""
        journal = "\n".join(f"{e.time:.3f} {e.event} {e.name} ({e.pid})" for e in self.journal())
        texts = {"output": self.output(), "journal": journal}
        if self.process and self.process.poll() is None:
            with contextlib.suppress(OSError, AssertionError, subprocess.TimeoutExpired):
                texts["status"] = self.ctl("status", code=None, timeout=5).stdout
        return [(title, text[-4000:]) for title, text in texts.items() if text]

    def _end(self, process):
        """Ends a spawned program, and returns what was wrong with that, if anything."""
        was_running = process.poll() is None
        process.terminate()
        try:
            process.wait(DEADLINE)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            return f"{process.args} ignored SIGTERM"
        if process.returncode == SANITIZER_EXIT:
            return f"a sanitizer ended {process.args}"
        if process is self.process and was_running and process.returncode != 0:
            return f"coppice exited {process.returncode} after SIGTERM"
        if -process.returncode in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS):
            return f"{process.args} crashed with signal {-process.returncode}"
        return None

    def close(self):
        """Stops everything. Fails on a bad exit or a sanitizer's report."""
        faults = [fault for fault in map(self._end, reversed(self._spawned)) if fault]
        reports = [self.read(path) for path in self._records.glob("sanitizer.*")]
        output = self.output()
        if found := SANITIZER_REPORT.search(output):
            reports.append(output[found.start() :][:4000])
        faults += filter(SANITIZER_REPORT.search, reports)
        faults += (crash[0] for crash in SUPERVISOR_CRASH.finditer(output))
        shutil.rmtree(self._top, ignore_errors=True)
        if faults:
            raise AssertionError("\n".join([*faults, "The output ended:", output[-2000:]]))
